"""Do two tokenizers agree? Where not, and why?"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mldiff import Aligner, Claim, Context, Example, Findings, Loader, Plugin, Source, hookimpl
from mldiff.kinds import CORPUS, IDS, TOKENIZER
from mldiff_plugins.tokens.options import TokensOptions

RECORDING = "recording"
_JSON_LINES = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")


@hookimpl
def mldiff_describe() -> Plugin:
    aligner = Aligner(
        "tokens",
        (TOKENIZER, IDS, RECORDING),
        "Compare two tokenizers, or two lists of token ids: where they differ, and why.",
        TokensOptions,
        _example,
        usage=[
            "mldiff tokens old/tokenizer.json new/tokenizer.json",
            "mldiff tokens hf:openai-community/gpt2 tiktoken:gpt2 --text 'in 2024'",
            "mldiff tokens model/ model.gguf --corpus data.jsonl --field content -o report.html",
            "mldiff tokens tokenizer.json recorded.jsonl",
            "mldiff tokens a.ids b.ids --tokenizer tokenizer.json",
        ],
    )
    loaders = [
        Loader("recording", RECORDING, 'JSON Lines of {"text", "ids"}, as a port wrote them', partial=True),
        Loader("text-corpus", CORPUS, "A text file"),
        Loader("jsonl-corpus", CORPUS, "JSON Lines", _JSON_LINES),
        Loader("csv-corpus", CORPUS, "CSV or TSV with a header", (".csv", ".tsv", ".csv.gz", ".tsv.gz")),
        Loader("parquet-corpus", CORPUS, "Parquet", ".parquet"),
        Loader("folder-corpus", CORPUS, "Each corpus in a folder"),
        Loader("iterable-corpus", CORPUS, "A Python iterable of strings or mappings"),
    ]
    return Plugin(aligners=[aligner], loaders=loaders)


@hookimpl
def mldiff_claim(loader: str, source: Source) -> Claim | None:
    if loader == "recording":
        return _recording_claim(source)
    if loader == "parquet-corpus":
        return Claim.CONTENT if source.head.startswith(b"PAR1\x15") else None
    last_resort = {
        "text-corpus": source.path is not None and source.path.is_file(),
        "folder-corpus": source.path is not None and source.path.is_dir(),
        "iterable-corpus": isinstance(source.value, Iterable),
    }
    return Claim.FALLBACK if last_resort.get(loader) else None


@hookimpl
def mldiff_load(loader: str, source: Source, context: Context) -> Any:
    from mldiff_plugins.tokens.corpora import load

    return load(loader, source, context)


@hookimpl
def mldiff_align(a: Any, b: Any, options: TokensOptions, context: Context) -> Findings:
    from mldiff_plugins.tokens.aligner import align

    return align(a, b, options, context)


def _example(folder: Path) -> Example:
    from mldiff_plugins.tokens.example import write_example

    return write_example(folder)


def _recording_claim(source: Source) -> Claim | None:
    if not source.head:
        return None
    from mldiff.toolkit.lines import head_text

    first, line_end, _ = head_text(source).lstrip().partition("\n")
    keys = set(re.findall(r'[{,]\s*"(text|ids)"\s*:', first)) if first.startswith("{") else set()
    # A long first line may be cut off before its second key.
    is_cut_off = not line_end and not first.rstrip().endswith("}")
    is_likely = source.name.lower().endswith(_JSON_LINES) or bool(re.match(r'\{\s*"text"', first))
    if len(keys) == 2 or (keys and is_cut_off and is_likely):
        return Claim.CONTENT
    # Reading it will name the field that is missing.
    return Claim.FALLBACK if keys and source.name.lower().endswith(_JSON_LINES) else None
