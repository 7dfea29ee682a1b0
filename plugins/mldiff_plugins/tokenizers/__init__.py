"""Loaders for tokenizers and for lists of token ids."""

import importlib
from typing import Any

from mldiff import Claim, Context, InputError, Loader, Plugin, Source, hookimpl
from mldiff.kinds import IDS, TOKENIZER

# Each loader's claim is in `claims`, and its `load(source, context)` in the module that is named here.
_LOADERS = {
    Loader("tokenizers", TOKENIZER, "A tokenizer.json, or a live tokenizers object."): "huggingface",
    Loader("tokenizer-folder", TOKENIZER, "The tokenizer in a model folder or in hf:org/name."): "repository",
    Loader("transformers", TOKENIZER, "A live transformers tokenizer."): "transformers",
    Loader("tiktoken", TOKENIZER, "tiktoken:NAME, or a live Encoding."): "tiktoken",
    Loader("sentencepiece", TOKENIZER, "A SentencePiece .model, or a live processor."): "sentencepiece",
    Loader("gguf", TOKENIZER, "A GGUF file, or a live Llama, tokenized by llama.cpp."): "gguf",
    Loader("python", TOKENIZER, "A function from text to ids, or a live Tokenizer."): "functions",
    Loader(
        "ids", IDS, "Token ids: a list, array or tensor, JSON, .npy or pasted text.", partial=True
    ): "idlists",
}
_READ_FILES = ("tokenizers", "sentencepiece", "gguf", "ids")
_MODULES = {loader.name: module for loader, module in _LOADERS.items()}


@hookimpl
def mldiff_describe() -> Plugin:
    return Plugin(loaders=tuple(_LOADERS))


@hookimpl
def mldiff_claim(loader: str, source: Source) -> Claim | None:
    from mldiff_plugins.tokenizers import claims

    return claims.claim(loader, source)


@hookimpl
def mldiff_load(loader: str, source: Source, context: Context) -> Any:
    from mldiff_plugins.tokenizers import claims

    # With --loader, a source may come to a loader that did not claim it. Only a file is worth a try.
    is_file = source.path is not None and source.path.is_file()
    if not ((is_file and loader in _READ_FILES) or claims.claim(loader, source)):
        raise InputError(f"{source.name}: is not something that the loader {loader!r} reads")
    return importlib.import_module(f"{__name__}.{_MODULES[loader]}").load(source, context)
