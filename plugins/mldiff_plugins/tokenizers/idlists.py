"""Lists of token ids: live, as JSON or `.npy`, or as people paste them."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from mldiff import Context, InputError, Source
from mldiff.toolkit.ids import as_ids
from mldiff.toolkit.lines import read_text
from mldiff.toolkit.tokenizer import IdArray
from mldiff_plugins.tokenizers.claims import CONSTRUCTOR, HEADING, ID_KEY, ID_KEYS, NPY_MAGIC

# The body runs to the first closing bracket, so a second row or list is left over and refused.
_LIST = rf"{CONSTRUCTOR}(?P<open>[\[({{\s]*+)(?P<body>[^\[\](){{}}]*+)(?P<close>[\])}}\s]*+)"
_KEYWORD_ARGUMENTS = r"""(?:,\s*\w+=(?:\([\d, ]*\)|[\w.:'"]++)\s*+)+\)"""
_WHOLE = re.compile(rf"{HEADING}{_LIST}(?:{_KEYWORD_ARGUMENTS})?[,;]?", re.IGNORECASE)
_UNDER_KEY = re.compile(rf"{ID_KEY}(?=[\[\w]){_LIST}(?P<next>,\s*\[)?", re.IGNORECASE)
# Past all the leading ids, the first word that is none.
_NOT_IDS = re.compile(r"(?:-?[0-9]{1,18}+(?:\s++|\Z))*+(\S{1,40})", re.ASCII)
# A spreadsheet saves an empty row as its separators.
_BLANK_ROW = re.compile(r"\n[,; \t\r]++(?=\n)")
_SEPARATORS = str.maketrans(dict.fromkeys(",;\"'\xa0", " "))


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
    body = _BLANK_ROW.sub("", body)
    if re.search(r"[,;]\s*+[,;]", body.rstrip(",; \t\r\n")):
        raise InputError(f"{name}: has an empty place between two separators, so an id may be missing")
    words = body.translate(_SEPARATORS).strip()
    if stray := _NOT_IDS.match(words):
        raise InputError(f"{name}: {stray[1]!r} is not a token id")
    return np.fromstring(words, np.int64, sep=" ")


def _body(text: str, name: str) -> str:
    """What stands between the brackets."""
    if text.startswith("{") and ":" in text:
        matches = list(_UNDER_KEY.finditer(text))
        if len(matches) != 1 or matches[0]["next"]:
            raise InputError(f"{name}: needs exactly one list of ids, under one of {', '.join(ID_KEYS)}")
        match: re.Match[str] | None = matches[0]
    else:
        match = _WHOLE.fullmatch(text)
    unclosed = sum(map(text.count, "[({")) - sum(map(text.count, "])}"))
    if unclosed > 0:
        raise InputError(f"{name}: a bracket is not closed, so the list may be cut short")
    if match is None or unclosed:
        raise InputError(f"{name}: is not one list of token ids")
    return match["body"]
