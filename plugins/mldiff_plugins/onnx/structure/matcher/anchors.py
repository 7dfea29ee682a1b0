"""Pairs that need no paired neighbour: each rests on a key that is unique in both graphs."""

from collections.abc import Callable

from mldiff_plugins.onnx.structure.graph import ABSENT, MAIN
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.matcher.pairs import Keyed, Pairs, Side, shared_buckets, unique_pairs
from mldiff_plugins.onnx.structure.matcher.views import Likeness, View

# A smaller constant, such as 0.5 or a shape, may turn up anywhere.
_WEIGHT_ELEMENTS = 8


def pair_interfaces(pairs: Pairs) -> None:
    """Functions, inputs and outputs by name, and then the inputs and outputs that are left by position."""

    def named(side: Side) -> Keyed:
        graph = side.graph
        functions = [vertex for vertex in graph.bodies if graph.is_function(vertex)]
        return [(side.described[vertex], vertex) for vertex in graph.operands[MAIN] + functions]

    def placed(side: Side) -> Keyed:
        for role in (Role.INPUT, Role.OUTPUT):
            needed = [vertex for vertex in side.graph.ends(MAIN, role) if not side.graph.has_default(vertex)]
            yield from (((role, position), vertex) for position, vertex in enumerate(needed))

    pairs.add([(ABSENT, ABSENT), (MAIN, MAIN)])
    _pair_unique(pairs, named)
    _pair_unique(pairs, placed)
    for x in pairs.made:
        pairs.b.described[pairs.a.partners[x]] = pairs.a.described[x]


def pair_by_lineage(pairs: Pairs) -> None:
    """Nodes that compute the very same from the inputs."""
    _pair_unique(pairs, lambda side: _keyed(side.lineage, side))


def pair_twins(pairs: Pairs) -> None:
    """Of nodes that compute the very same, one is as good as another."""

    def scoped(side: Side) -> Keyed:
        for vertex in side.unpaired():
            scope = side.graph.scopes[vertex]
            yield (side.lineage[vertex], scope if side is pairs.a else side.partners[scope]), vertex

    for left, right in shared_buckets(scoped(pairs.a), scoped(pairs.b)):
        pairs.add(zip(left, right, strict=False))


def pair_by_weights(pairs: Pairs, a: View, b: View) -> None:
    def weighted(view: View) -> Keyed:
        tensors = view.graph.tensors.items()
        weights = {vertex for vertex, it in tensors if it.size >= _WEIGHT_ELEMENTS and it.element.is_float}
        return [
            (view.key(vertex, Likeness.VALUES), vertex)
            for vertex in view.unpaired()
            if not weights.isdisjoint(view.operands[vertex])
        ]

    pairs.add(unique_pairs(weighted(a), weighted(b)))


def _keyed(keys: list[int], side: Side) -> Keyed:
    unpaired = side.unpaired()
    return zip(map(keys.__getitem__, unpaired), unpaired, strict=True)


def _pair_unique(pairs: Pairs, keyed: Callable[[Side], Keyed]) -> None:
    pairs.add(unique_pairs(keyed(pairs.a), keyed(pairs.b)))
