"""The tokenizer of a model folder or a Hub repository."""

from pathlib import Path
from typing import Any

from mldiff import Context, InputError, Source
from mldiff.kinds import TOKENIZER
from mldiff.toolkit.hub import HubName

FOLDER_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model")
_NONE_FOUND = f"has none of {', '.join(FOLDER_FILES)}"


def load(source: Source, context: Context) -> Any:
    if source.path is None:
        return context.load(Source(source.name, path=_on_hub(HubName.of(source))), TOKENIZER)
    for filename in FOLDER_FILES:
        if (source.path / filename).is_file():
            return context.load(source.path / filename, TOKENIZER)
    raise InputError(f"{source.name}: {_NONE_FOUND}")


def _on_hub(name: HubName) -> Path:
    if name.path.lower().endswith((".json", ".model", ".gguf")):
        return name.fetch(name.path)
    for filename in FOLDER_FILES:
        if path := name.find(f"{name.path}/{filename}".lstrip("/")):
            return path
    raise InputError(f"{name.name}: {_NONE_FOUND}")
