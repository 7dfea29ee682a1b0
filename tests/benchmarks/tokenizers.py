"""Each tokenizer and id list loader, beside the bare library."""

import importlib.util
import pickle

import numpy as np

from tests.benchmarks.corpus import mixed_text
from tests.plugins.tokenizers import models
from tests.support import needs

# For each engine: what makes `side` for mldiff, and what makes a bare `encode`.
HUGGING_FACE = """
import tokenizers
side = tokenizers.Tokenizer.from_file({0!r})
side = side.compile() if hasattr(side, "compile") else side
encode = side.encode
"""
ENGINES = {
    "tokenizer.json": HUGGING_FACE.format("gpt2.json") + "side = 'gpt2.json'",
    "live tokenizers": HUGGING_FACE.format("gpt2.json"),
    "tiktoken": """
import pickle
side = pickle.load(open("tiktoken.pickle", "rb"))
encode = side.encode_ordinary
""",
    "SentencePiece": """
import sentencepiece
side = sentencepiece.SentencePieceProcessor("spiece.model")
encode = side.encode
""",
    "GGUF": """
import llama_cpp
side = llama_cpp.Llama("gpt2.gguf", vocab_only=True, verbose=False)
encode = lambda text: side.tokenize(text.encode())
""",
    "a function": HUGGING_FACE.format("gpt2.json") + "side = lambda text: encode(text).ids",
}
ENCODE = "for text in texts * 2: encode(text)"
COMPARE = "assert mldiff.compare(side, side, corpus=texts).verdict == 'same'"


def run(bench):
    (bench.folder / "gpt2.json").write_bytes(models.file_of(models.GPT2).read_bytes())
    (bench.folder / "spiece.model").write_bytes(needs.hub_file(models.T5, "spiece.model").read_bytes())
    (bench.folder / "tiktoken.pickle").write_bytes(pickle.dumps(models.tiktoken_gpt2()))
    (bench.folder / "lines.txt").write_text(mixed_text(1_000_000), encoding="utf-8")
    if importlib.util.find_spec("llama_cpp"):
        models.gpt2_gguf(bench.folder / "gpt2.gguf")
    _engines(bench)
    _id_lists(bench)


def _engines(bench):
    for name, made in ENGINES.items():
        if name == "GGUF" and not (bench.folder / "gpt2.gguf").exists():
            continue
        made = f"texts = open('lines.txt', encoding='utf-8').readlines()\n{made}\n"
        ours, floor = bench.python(f"import mldiff\n{made}{COMPARE}"), bench.python(made + ENCODE)
        bench.row(f"Load {name} and compare 1 MB of lines with itself", ours, floor=floor, runs=1)


def _id_lists(bench):
    measures = {}
    for count in (100, 1_000_000, 10_000_000):
        ids = np.random.default_rng(0).integers(50_000, size=count)
        for suffix, read in (("json", "json.load(open({!r}))"), ("npy", "numpy.load({!r})")):
            name = f"{count}.{suffix}"
            if bench.wanted(label := f"Two lists of {count:,} ids as {suffix}"):
                path = bench.folder / name
                np.save(path, ids) if suffix == "npy" else path.write_text(str(ids.tolist()))
                floor = bench.python(
                    f"import json, numpy\nassert numpy.array_equal({read.format(name)}, {read.format(name)})"
                )
                tenfold = (
                    {"tenfold_of": measures[suffix]} if count == 10_000_000 and suffix in measures else {}
                )
                measures[suffix] = bench.row(
                    label, bench.mldiff("tokens", name, name), floor=floor, runs=1, **tenfold
                )
