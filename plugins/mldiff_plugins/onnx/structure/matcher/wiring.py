"""The commonest case, settled in one walk: the same wiring, with other weights, attributes or operators."""

import collections
import itertools

import attrs

from mldiff_plugins.onnx.structure.graph import UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.matcher.pairs import Pairs, Side
from mldiff_plugins.onnx.structure.proof import UndecidedError, walk_in_lockstep

# The other ways of matching take over where this one would have to search for long.
_SEARCH_STEPS = 10_000


def pair_by_wiring(pairs: Pairs) -> None:
    """Pair everything, if the graphs are the same once whatever one has more often is taken as alike."""
    a, b = pairs.a, pairs.b
    if len(a.unpaired()) != len(b.unpaired()):
        return
    left, right = _census(a), _census(b)
    uneven = {key for key, _ in left.items() ^ right.items()}
    blurred_a, blurred_b = _blurred(pairs, uneven)
    try:
        partners = walk_in_lockstep(blurred_a, blurred_b, _SEARCH_STEPS)
    except UndecidedError:
        return
    if partners is None:
        return
    found = [(x, y) for x, y in enumerate(partners) if y != UNPAIRED]
    # What is missing in one place and turns up in another was swapped or shifted, not changed.
    unlike = [(a.described[x], b.described[y]) for x, y in found if a.described[x] != b.described[y]]
    if {key for key, _ in unlike}.isdisjoint(key for _, key in unlike):
        pairs.add(found)


def _census(side: Side) -> collections.Counter[int]:
    """A constant counts once for each use, however many copies of it there are."""
    graph = side.graph
    uses = filter(graph.tensors.__contains__, itertools.chain.from_iterable(graph.operands))
    return collections.Counter(map(side.described.__getitem__, itertools.chain(side.unpaired(), uses)))


def _blurred(pairs: Pairs, uneven: set[int]) -> list[Graph]:
    """Both graphs with one label for all the uneven nodes, and one for all the uneven constants."""
    catalogue = pairs.a.graph.catalogue
    stand_ins: dict[Role, int] = {}
    merged: dict[int, int] = {}
    commutative = [False] * len(catalogue.signatures)
    for label, key in enumerate(pairs.classes.described):
        if key in uneven and (role := catalogue.signatures[label].role) in (Role.NODE, Role.CONSTANT):
            merged[key] = key = stand_ins.setdefault(role, key)
        commutative[key] |= catalogue.commutative[label]
    return [
        attrs.evolve(
            side.graph, labels=list(map(merged.get, side.described, side.described)), commutative=commutative
        )
        for side in (pairs.a, pairs.b)
    ]
