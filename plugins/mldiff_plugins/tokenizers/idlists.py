"""Lists of token ids: live, as JSON or `.npy`, or as people paste them."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from mldiff import Context, InputError, Source
from mldiff.toolkit.ids import as_ids
from mldiff.toolkit.lines import read_text
from mldiff.toolkit.tokenizer import IdArray
from mldiff_plugins.tokenizers.claims import NPY_MAGIC

_KEYS = ("input_ids", "token_ids", "ids", "tokens")
# The body runs to the first closing bracket, so a second row or list is left over and refused.
_LIST = (
    r"(?:[\w.]{0,20}(?:tensor|array)\(\s*)?"
    r"(?P<open>(?:[\[({]\s*+)*+)(?P<body>[^\[\](){}]*+)(?P<close>(?:[\])}]\s*+)*+)"
)
_WHOLE = re.compile(rf"{_LIST}(?:(?:,\s*\w+=(?:\([\d, ]*\)|[\w.:'\"]+)\s*)+\))?[,;]?", re.IGNORECASE)
_UNDER_KEY = re.compile(rf"""["'](?:{"|".join(_KEYS)})["']\s*:\s*(?=[\[\w]){_LIST}(?P<next>,\s*\[)?""", re.I)
_NOT_AN_ID = re.compile(r"[^0-9\s,;-]|(?<![\s,;])(?<!^)-|-(?![0-9])|[0-9]{19}")
_SEPARATORS = str.maketrans(",;", "  ")


def load(source: Source, context: Context) -> IdArray:
    if source.path is None:
        return ids_of(source.value, source.name)
    if source.head.startswith(NPY_MAGIC) or source.suffix == ".npy":
        try:
            # Mapping the file checks its declared size against its real one before any memory is taken.
            return ids_of(np.array(np.lib.format.open_memmap(source.path, mode="r")), source.name)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{source.name}: is not a .npy file of plain numbers: {error}") from error
    return parse(read_text(source), source.name)


def ids_of(value: Any, name: str) -> IdArray:
    """The ids in a list, array, tensor, `Encoding` or transformers' `BatchEncoding`."""
    if isinstance(value, Mapping) and "input_ids" in value:
        value = value["input_ids"]
    value = getattr(value, "ids", value)
    # A tensor on a GPU does not convert by itself.
    return as_ids(value.cpu() if hasattr(value, "cpu") else value, name).astype(np.int64, copy=False)


def parse(text: str, name: str) -> IdArray:
    """Ids from `1 2`, `[1, 2]`, `tensor([[1, 2]])`, `{"input_ids": [1, 2]}` and the like."""
    body = _body(text.strip(), name)
    if "..." in body or "…" in body:
        raise InputError(f"{name}: is abbreviated with '...', so ids are missing; print it with .tolist()")
    if stray := _NOT_AN_ID.search(body):
        words = body[max(stray.start() - 20, 0) : stray.start()].translate(_SEPARATORS).rpartition(" ")
        word = (words[2] + body[stray.start() : stray.start() + 20].translate(_SEPARATORS)).split()[0]
        raise InputError(f"{name}: {word!r} is not a token id")
    return np.array(body.translate(_SEPARATORS).split(), np.int64)


def _body(text: str, name: str) -> str:
    """What stands between the brackets."""
    if text.startswith("{") and ":" in text:
        matches = list(_UNDER_KEY.finditer(text))
        if len(matches) != 1 or matches[0]["next"]:
            raise InputError(f"{name}: needs exactly one list of ids, under one of {', '.join(_KEYS)}")
        match = matches[0]
    elif (whole := _WHOLE.fullmatch(text)) is None:
        raise InputError(f"{name}: is not one list of token ids")
    else:
        match = whole
    if len("".join(match["close"].split())) < len("".join(match["open"].split())):
        raise InputError(f"{name}: a bracket is not closed, so the list may be cut short")
    return match["body"]
