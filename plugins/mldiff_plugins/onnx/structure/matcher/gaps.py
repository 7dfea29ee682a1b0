"""Crossing rewritten parts: like nodes that lie between the same two pairs are paired in their order."""

import functools
import itertools
import sys
from collections.abc import Callable, Hashable, Sequence

from mldiff_plugins.onnx.structure.matcher.growth import Growth
from mldiff_plugins.onnx.structure.matcher.pairs import Keyed, shared_buckets
from mldiff_plugins.onnx.structure.matcher.views import SAME_OPERATOR, Likeness, View

# Each round narrows the gaps, and real models need a handful.
_ROUNDS = 16

Gap = tuple[int, int]
Key = Callable[[View, int, Gap], Hashable]


def _between(likeness: Likeness, view: View, vertex: int, gap: Gap) -> Hashable:
    return view.key(vertex, likeness), gap


def _named(view: View, vertex: int, gap: Gap) -> Hashable:
    return view.key(vertex, Likeness.OPERATOR), gap, view.graph.name(vertex)


def _beside(end: int, view: View, vertex: int, gap: Gap) -> Hashable:
    """With the same constants, one end of the gap is enough: a Transpose may have moved past the other."""
    return view.key(vertex, Likeness.VALUES), gap[end]


STRICT: list[Key] = [*(functools.partial(_between, likeness) for likeness in SAME_OPERATOR), _named]
LOOSE: list[Key] = [
    *STRICT,
    functools.partial(_between, Likeness.FAMILY),
    functools.partial(_beside, 1),
    functools.partial(_beside, 0),
]


def fill(growth: Growth, keys: Sequence[Key]) -> None:
    # Twins share a rank, since an optimiser keeps any one of them.
    first: dict[int, int] = {}
    lineage = growth.a.side.lineage
    ranks = {x: first.setdefault(lineage[x], rank) for rank, x in enumerate(growth.a.graph.order)}
    for _ in range(_ROUNDS):
        if not growth.pairs.has_candidates() or not _fill_once(growth, keys, ranks):
            return


def _fill_once(growth: Growth, keys: Sequence[Key], ranks: dict[int, int]) -> bool:
    """With the first key that pairs anything."""
    a, b, made = growth.a, growth.b, growth.pairs.made
    gaps_a = _gaps(a, {x: ranks[x] for x in made})
    gaps_b = _gaps(b, {a.partners[x]: ranks[x] for x in made})
    before = len(made)
    for key in keys:
        for left, right in shared_buckets(_keyed(a, gaps_a, key), _keyed(b, gaps_b, key)):
            _pair_in_order(growth, left, right)
        if len(made) > before:
            return True
    return False


def _keyed(view: View, gaps: dict[int, Gap], key: Key) -> Keyed:
    return [(key(view, vertex, gap), vertex) for vertex, gap in gaps.items()]


def _pair_in_order(growth: Growth, left: list[int], right: list[int]) -> None:
    if len(left) != len(right):
        left, right = _without_twins(growth.a, left), _without_twins(growth.b, right)
    found = list(zip(left, right, strict=False))
    if len(left) != len(right) or not all(growth.pairs.are_free(*pair) for pair in found):
        return
    if (
        _is_chain(growth.a, left)
        and _is_chain(growth.b, right)
        and not any(itertools.starmap(growth.is_rewired, found))
    ):
        growth.accept(found)
        growth.spread()


def _without_twins(view: View, vertices: list[int]) -> list[int]:
    return list({view.side.lineage[vertex]: vertex for vertex in vertices}.values())


def _gaps(view: View, ranks: dict[int, int]) -> dict[int, Gap]:
    """For each unpaired node, the rank of the last pair that it needs and of the first that needs it."""
    unpaired, static, lineage = view.unpaired(), view.side.static, view.side.lineage
    twins = {lineage[vertex]: rank for vertex, rank in ranks.items()}
    after: dict[int, int] = {}
    before: dict[int, int] = {}
    for vertex in unpaired:
        needed = [operand for operand in view.operands[vertex] if not static[operand]]
        after[vertex] = max(
            (twins[lineage[v]] if lineage[v] in twins else after[v] for v in needed), default=-1
        )
    for vertex in reversed(unpaired):
        needing = view.readers[vertex]
        before[vertex] = min((before[v] if v in before else ranks[v] for v in needing), default=sys.maxsize)
    return {vertex: (after[vertex], before[vertex]) for vertex in unpaired}


def _is_chain(view: View, vertices: list[int]) -> bool:
    """Whether each is computed from the one before, so that their order does not hang on the file's."""
    seen: set[int] = set()
    for earlier, later in itertools.pairwise(vertices):
        pending, reached = [later], False
        while pending:
            for operand in view.operands[pending.pop()]:
                reached |= operand == earlier
                if operand not in seen and operand != earlier and view.is_free(operand):
                    seen.add(operand)
                    pending.append(operand)
        if not reached:
            return False
    return True
