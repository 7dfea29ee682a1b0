"""The pieces, merges and scores in which two vocabularies differ. There may be 100,000s, so rows are lazy."""

import bisect
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import attrs
import numpy as np

from mldiff import Change, Piece
from mldiff.toolkit.tokenizer import Engine, Role, spell
from mldiff_plugins.tokens.batch import Ints
from mldiff_plugins.tokens.pair import Overlap
from mldiff_plugins.tokens.spans.lexicon import FIRST_ROW

Merge = tuple[bytes, bytes]


@attrs.frozen
class Entries:
    """Differences of one sort. `row` makes the change for one of those `found`."""

    title: str
    found: Sequence[Any] | Ints
    row: Callable[[Any], Change]


def pieces(a: Engine, b: Engine, overlap: Overlap) -> list[Entries]:
    if overlap.numbers is None:
        return []
    # Each piece of either vocabulary has a number. First set aside those that have one id on both sides.
    ids_a, ids_b = (np.fromiter(engine.pieces, np.int64) for engine in (a, b))
    numbers_a, numbers_b = (numbers[FIRST_ROW:] for numbers in overlap.numbers)
    _, kept_a, kept_b = np.intersect1d(ids_a << 32 | numbers_a, ids_b << 32 | numbers_b, True, True)
    ids_a, numbers_a = np.delete([ids_a, numbers_a], kept_a, axis=1)
    ids_b, numbers_b = np.delete([ids_b, numbers_b], kept_b, axis=1)
    _, moved_a, moved_b = np.intersect1d(numbers_a, numbers_b, return_indices=True)
    only_a, only_b = np.sort(np.delete(ids_a, moved_a)), np.sort(np.delete(ids_b, moved_b))
    renumbered = np.array([ids_a[moved_a], ids_b[moved_b]]).T[ids_a[moved_a].argsort()]

    def row(id_a: int | None, id_b: int | None) -> Change:
        shown_a, shown_b = ([] if id is None else [piece_of(x, id)] for x, id in ((a, id_a), (b, id_b)))
        is_special = any(piece.mark == "special" for piece in shown_a + shown_b)
        kind = "renumbered" if shown_a and shown_b else "special" if is_special else "piece"
        ids_a, ids_b = ([Piece(f"id {piece.note}") for piece in shown] for shown in (shown_a, shown_b))
        return _change(kind, (shown_a or shown_b)[0].text, ids_a, ids_b, {"id_a": id_a, "id_b": id_b})

    return [
        Entries("pieces only in A", only_a, lambda id: row(int(id), None)),
        Entries("pieces only in B", only_b, lambda id: row(None, int(id))),
        Entries("pieces renumbered", renumbered, lambda ids: row(*ids.tolist())),
    ]


def piece_of(engine: Engine, id: int) -> Piece:
    is_special = engine.roles.get(id, Role.PLAIN) & Role.SPECIAL
    return Piece(engine.label(id), str(id), "special" if is_special else "changed")


def rules(a: Engine, b: Engine) -> list[Entries]:
    """The merges and scores that differ."""
    if a.model_hash is not None and a.model_hash == b.model_hash:
        return []
    return [found for found in (merges(a, b), _scores(a, b)) if found.found]


@functools.lru_cache(maxsize=8)
def merges(a: Engine, b: Engine) -> Entries:
    """Those on one side only, and the fewest that must move to bring the rest into one order."""
    listed_a, listed_b = a.merges(), b.merges()
    if listed_a is None or listed_b is None:
        listed_a = listed_b = ()
    ranks_a, ranks_b = ({merge: rank for rank, merge in enumerate(x)} for x in (listed_a, listed_b))
    shared = sorted((merge for merge in ranks_a if merge in ranks_b), key=ranks_a.__getitem__)
    in_order = _longest_rise([ranks_b[merge] for merge in shared])

    def row(merge: Merge) -> Change:
        text, ranks = written_merge(merge), (ranks_a.get(merge), ranks_b.get(merge))
        shown_a, shown_b = ([] if rank is None else [Piece(text, f"rank {rank}")] for rank in ranks)
        return _change("merge", text, shown_a, shown_b, {"rank_a": ranks[0], "rank_b": ranks[1]})

    return Entries(
        "merges", [merge for merge in ranks_a | ranks_b if ranks_b.get(merge) not in in_order], row
    )


def written_merge(merge: Merge) -> str:
    return f"{spell(merge[0])}+{spell(merge[1])}"


def _scores(a: Engine, b: Engine) -> Entries:
    """Some engines store a score in 32 bits and some in 64, and special tokens have none that counts."""
    scores_a, scores_b = a.scores() or {}, b.scores() or {}
    ids_b = {b.keys.get(id): id for id in scores_b if id not in b.roles}
    tolerance = 0 if a.family == b.family else 1e-6
    found = [
        (id, other)
        for id, score in scores_a.items()
        if (other := ids_b.get(a.keys.get(id))) is not None
        and not math.isclose(score, scores_b[other], rel_tol=tolerance)
    ]

    def row(ids: tuple[int, int]) -> Change:
        label, score_a, score_b = a.label(ids[0]), scores_a[ids[0]], scores_b[ids[1]]
        shown_a, shown_b = ([Piece(label, repr(score))] for score in (score_a, score_b))
        return Change("changed", "score", label, shown_a, shown_b, data={"id_a": ids[0], "id_b": ids[1]})

    return Entries("scores", found, row)


def op_of(a: object, b: object) -> Literal["changed", "removed", "added"]:
    return "changed" if a and b else "removed" if a else "added"


def _change(kind: str, where: str, a: list[Piece], b: list[Piece], data: dict[str, Any]) -> Change:
    return Change("moved" if a and b else op_of(a, b), kind, where, a, b, data=data)


def _longest_rise(values: Sequence[int]) -> set[int]:
    """A longest rising subsequence of distinct values, by patience sorting."""
    tops: list[int] = []
    before: dict[int, int | None] = {}
    for value in values:
        pile = bisect.bisect_left(tops, value)
        before[value] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [value]
    rise, last = set(), tops[-1] if tops else None
    while last is not None:
        rise.add(last)
        last = before[last]
    return rise
