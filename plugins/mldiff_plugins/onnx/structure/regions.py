"""Joining what is left unmatched into regions, each a part of A with the part of B that replaces it."""

import collections
from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs

from mldiff_plugins.onnx.structure.graph import UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.operators import LAYERS

if TYPE_CHECKING:
    from mldiff_plugins.onnx.structure.matching import Matching

# A value with more readers, such as an attention mask, serves many rewrites and joins none of them.
_HUB_READERS = 4
# An input or output on one side only is a change of the interface.
_ENDS = (Role.INPUT, Role.OUTPUT)


@attrs.frozen(eq=False)
class Region:
    """Each side's vertices in topological order, and the values of A and B that take each other's place.

    `kin` pairs each MatMul or Conv in it with its fused or quantised form. Such a pair is still matched
    only if the region is `folded`: all that the other side has is that layer, with other weights.
    """

    a: list[int] = attrs.Factory(list)
    b: list[int] = attrs.Factory(list)
    outputs: list[tuple[int, int]] = attrs.Factory(list)
    kin: list[tuple[int, int]] = attrs.Factory(list)
    folded: bool = False


class _Sets:
    """Union-find, in which a vertex of B is its number's complement."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def find(self, item: int) -> int:
        parents = self._parents
        while (parent := parents.get(item, item)) != item:
            parents[item] = parents.get(parent, parent)
            item = parent
        return item

    def join(self, first: int, second: int) -> None:
        self._parents[self.find(first)] = self.find(second)


def find_regions(matching: "Matching", kin: list[tuple[int, int]]) -> list[Region]:
    left, right = _unmatched(matching.a, matching.partner_of_a), _unmatched(matching.b, matching.partner_of_b)
    if not left and not right:
        return []
    outputs = list(dict.fromkeys(_outputs(matching, kin, left, right)))
    replaced = [(x, y) for x, y in outputs if x in left and y in right]
    sets = _Sets()
    for x, y in replaced + kin:
        sets.join(x, ~y)
    # A value whose counterpart is known ends its region, so that rewrites which touch stay apart.
    for first, second in _inner_edges(matching.a, left, {x for x, _ in replaced}):
        sets.join(first, second)
    for first, second in _inner_edges(matching.b, right, {y for _, y in replaced}):
        sets.join(~first, ~second)
    regions = collections.defaultdict[int, Region](Region)
    for x in left:
        regions[sets.find(x)].a.append(x)
    for y in right:
        regions[sets.find(~y)].b.append(y)
    for x, y in outputs:
        regions[sets.find(x if x in left else ~y)].outputs.append((x, y))
    for x, y in kin:
        regions[sets.find(x)].kin.append((x, y))
    return [_with_host(matching, region) for region in regions.values()]


def _with_host(matching: "Matching", region: Region) -> Region:
    """A region on one side only, joined by the layer before it if that has taken it into its weights."""
    if (region.a and region.b) or len(region.outputs) != 1:
        return region
    ((u, v),) = region.outputs
    x, y = (matching.partner_of_b[v], v) if region.a else (u, matching.partner_of_a[u])
    if UNPAIRED in (x, y) or matching.a.op(x) not in LAYERS:
        return region
    if any(it in matching.a.origins for it in region.a) or any(it in matching.b.origins for it in region.b):
        return region  # A cast or quantiser is not folded into anything.
    readers, members = (matching.a.readers[x], region.a) if region.a else (matching.b.readers[y], region.b)
    left, right = _float_weights(matching.a, x), _float_weights(matching.b, y)
    if not (left and right and left != right and set(readers) <= set(members)):
        return region
    return Region([x, *region.a], [y, *region.b], region.outputs, [(x, y)], folded=True)


def _float_weights(graph: Graph, node: int) -> list[int]:
    constants = [vertex for vertex in graph.operands[node] if vertex in graph.tensors]
    return [graph.labels[vertex] for vertex in constants if graph.tensors[vertex].element.is_float]


def _unmatched(graph: Graph, partners: list[int]) -> dict[int, None]:
    """An ordered set."""
    return dict.fromkeys(
        vertex
        for vertex in graph.order
        if partners[vertex] == UNPAIRED and vertex not in graph.tensors and graph.role(vertex) not in _ENDS
    )


def _outputs(
    matching: "Matching", kin: list[tuple[int, int]], left: dict[int, None], right: dict[int, None]
) -> Iterator[tuple[int, int]]:
    """What a pair of nodes reads at one position, where that is unmatched on either side."""
    a, b = matching.a, matching.b
    for x, y in matching.unsettled:
        yield from (pair for pair in matching.aligned(x, y) if pair[0] in left or pair[1] in right)
    for x, y in kin:
        for u, v in zip(a.operands[x][:1], b.operands[y][:1], strict=False):
            if a.origin(u) in left and b.origin(v) in right:
                yield a.origin(u), b.origin(v)


def _inner_edges(graph: Graph, members: dict[int, None], ends: set[int]) -> Iterator[tuple[int, int]]:
    edges = [
        (operand, vertex) for vertex in members for operand in graph.operands[vertex] if operand in members
    ]
    readers = collections.Counter(operand for operand, _ in set(edges))
    for operand, vertex in edges:
        is_own_output = graph.role(vertex) is Role.EXTRA_OUTPUT
        if is_own_output or (operand not in ends and readers[operand] <= _HUB_READERS):
            yield operand, vertex
    # All that is in a subgraph or function goes with it.
    yield from ((graph.scopes[vertex], vertex) for vertex in members if graph.scopes[vertex] in members)
