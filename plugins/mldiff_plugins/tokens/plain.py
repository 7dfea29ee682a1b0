"""Two lists of ids with no tokenizer, and so with no text to line them up on."""

import functools
from collections.abc import Iterator
from typing import Literal

import numpy as np

from mldiff import Change, Findings, InputError, LazyChanges, Piece, Section
from mldiff.toolkit.numbers import count
from mldiff_plugins.tokens.batch import Ints
from mldiff_plugins.tokens.spans.resync import Stretch, stretches

_ANCHOR_IDS = 3
_SHORT_IDS = 16
_CONTEXT_IDS = 3


def compare_plain(a: Ints, b: Ints) -> Findings:
    """Places are indices and `match_rate` counts tokens."""
    found = np.array(list(_stretches(a, b)), np.int64).reshape(-1, 4)
    differing = int((found[:, 1::2] - found[:, ::2]).sum())
    metrics = {
        "documents": 1,
        "documents_differing": min(len(found), 1),
        "tokens_a": len(a),
        "tokens_b": len(b),
        "diff_count": len(found),
        "match_rate": 1 - differing / max(len(a) + len(b), 1),
    }
    headline = f"The two lists hold the same {count(len(a), 'id')}."
    if len(found):
        headline = f"The lists differ in {count(len(found), 'region')}, first at index {found[0, 0]:,}."
    changes = LazyChanges(len(found), functools.partial(_rows, a.copy(), b.copy(), found))
    note = "Only ids are compared. With --tokenizer, the lists are lined up on the text that they spell."
    sections = [Section("causes", "Causes", decides=False), Section("regions", "Regions", changes, note=note)]
    return Findings(headline, metrics, [*sections, Section("vocabulary", "Vocabulary")])


def _stretches(a: Ints, b: Ints) -> Iterator[Stretch]:
    if np.array_equal(a, b):
        return
    # As characters, ids can be searched for at the speed of text.
    codes = np.concatenate([a, b])
    if codes.min() < 0 or codes.max() > 0x10FFFF:
        codes = np.unique(codes, return_inverse=True)[1]
    if codes.max() > 0x10FFFF:
        raise InputError(f"the lists hold more than {0x10FFFF:,} distinct ids, which no vocabulary has")
    both = codes.astype("<u4").view(f"<U{len(codes)}")[0].ljust(len(codes), "\0")
    text_a, text_b = both[: len(a)], both[len(a) :]
    for found in stretches(text_a, text_b, _ANCHOR_IDS):
        # In a short stretch, even one id that agrees is no accident.
        anchor = 1 if found.size <= _SHORT_IDS else _ANCHOR_IDS
        for part in stretches(
            text_a[found.start_a : found.stop_a], text_b[found.start_b : found.stop_b], anchor
        ):
            yield part.moved(found.start_a, found.start_b)


def _rows(a: Ints, b: Ints, found: Ints, first: int, stop: int) -> Iterator[Change]:
    for start_a, stop_a, start_b, stop_b in found[first:stop].tolist():
        ids_a, ids_b = a[start_a:stop_a].tolist(), b[start_b:stop_b].tolist()
        op: Literal["changed", "added", "removed"] = (
            "changed" if ids_a and ids_b else "removed" if ids_a else "added"
        )
        where = f"index {start_a}" if start_a == start_b else f"index {start_a} in A, {start_b} in B"
        data = {"document": 0, "index_a": start_a, "index_b": start_b, "ids_a": ids_a, "ids_b": ids_b}
        yield Change(op, "id", where, _pieces(a, start_a, stop_a), _pieces(b, start_b, stop_b), data=data)


def _pieces(ids: Ints, start: int, stop: int) -> list[Piece]:
    first = max(start - _CONTEXT_IDS, 0)
    shown = enumerate(ids[first : stop + _CONTEXT_IDS].tolist(), first)
    return [Piece(str(id), mark="changed" if start <= index < stop else "context") for index, id in shown]
