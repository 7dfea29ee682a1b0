"""Crossing rewritten parts: like nodes that lie between the same two pairs are paired in their order."""

import itertools
from collections.abc import Hashable, Sequence

from mldiff_plugins.onnx.structure.matcher.growth import Growth
from mldiff_plugins.onnx.structure.matcher.pairs import Keyed, shared_buckets
from mldiff_plugins.onnx.structure.matcher.views import Likeness, View

# Each round narrows the gaps, and real models need two or three.
_ROUNDS = 8


def fill(growth: Growth, likenesses: Sequence[Likeness]) -> None:
    # Twins share a rank, since an optimiser keeps any one of them.
    first: dict[int, int] = {}
    lineage = growth.a.side.lineage
    ranks = {x: first.setdefault(lineage[x], rank) for rank, x in enumerate(growth.a.graph.order)}
    for _ in range(_ROUNDS):
        if not growth.pairs.has_candidates() or not _fill_once(growth, likenesses, ranks):
            return


def _fill_once(growth: Growth, likenesses: Sequence[Likeness], ranks: dict[int, int]) -> bool:
    a, b, made = growth.a, growth.b, growth.pairs.made
    gaps_a = _gaps(a, {x: ranks[x] for x in made})
    gaps_b = _gaps(b, {a.partners[x]: ranks[x] for x in made})
    before = len(made)
    for by_name, likeness in [*((False, likeness) for likeness in likenesses), (True, Likeness.OPERATOR)]:
        keyed = _keyed(a, gaps_a, likeness, by_name), _keyed(b, gaps_b, likeness, by_name)
        for left, right in shared_buckets(*keyed):
            if len(left) != len(right):
                left, right = _without_twins(a, left), _without_twins(b, right)
            if len(left) == len(right) and _is_chain(a, left) and _is_chain(b, right):
                _pair_all(growth, list(zip(left, right, strict=True)))
        if len(made) > before:
            return True
    return False


def _pair_all(growth: Growth, found: list[tuple[int, int]]) -> None:
    if all(growth.pairs.are_free(*pair) and not growth.is_rewired(*pair) for pair in found):
        growth.accept(found)
        growth.spread()


def _without_twins(view: View, vertices: list[int]) -> list[int]:
    return list({view.side.lineage[vertex]: vertex for vertex in vertices}.values())


def _gaps(view: View, ranks: dict[int, int]) -> dict[int, tuple[int, int]]:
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
        before[vertex] = min((before[v] if v in before else ranks[v] for v in needing), default=1 << 62)
    return {vertex: (after[vertex], before[vertex]) for vertex in unpaired}


def _keyed(view: View, gaps: dict[int, tuple[int, int]], likeness: Likeness, by_name: bool) -> Keyed:
    def key(vertex: int) -> Hashable:
        return view.key(vertex, likeness), gaps[vertex], by_name and view.graph.name(vertex)

    return [(key(vertex), vertex) for vertex in gaps]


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
