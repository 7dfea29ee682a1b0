"""Pairing the weights of two graphs, through quantisation, casts and transposes."""

from collections.abc import Iterator

import attrs
from onnx import NodeProto

from mldiff import Section
from mldiff_plugins.onnx.explain.groups import grouped
from mldiff_plugins.onnx.storage.tensors import Tensor
from mldiff_plugins.onnx.structure.graph import Graph
from mldiff_plugins.onnx.structure.matcher.pairs import Keyed, unique_pairs
from mldiff_plugins.onnx.structure.matching import Matching
from mldiff_plugins.onnx.structure.operators import FAMILY, WEIGHT_INPUT
from mldiff_plugins.onnx.structure.regions import Region
from mldiff_plugins.onnx.weights.quantisers import find_quantisation
from mldiff_plugins.onnx.weights.section import weights_section
from mldiff_plugins.onnx.weights.values import Weight

# A weight that is shared more widely is quantised alike for all its readers.
_MOST_READERS = 32


@attrs.frozen
class _Read:
    """A constant, and the order of axes in which its reader gets it."""

    vertex: int
    perm: tuple[int, ...] | None = None


def weight_section(matching: Matching) -> Section:
    if matching.proved:
        return weights_section([])
    a, b = _Weights(matching.a), _Weights(matching.b)
    reads: dict[tuple[int, int], tuple[_Read, _Read]] = {}
    for left, right in _paired_reads(matching, a, b):
        if left and right and a.value(left.vertex) != b.value(right.vertex):
            reads.setdefault((left.vertex, right.vertex), (left, right))
    weights = [(left, right, a.weight(left), b.weight(right)) for left, right in reads.values()]
    groups = grouped(
        # Equal codes stand for other numbers under another scale.
        ((a.value(x.vertex), b.value(y.vertex), x.perm, y.perm, u.quantisation, v.quantisation), (u, v))
        for x, y, u, v in weights
    )
    pairs: list[tuple[Weight | None, Weight | None]] = [_as_one(group) for group in groups]
    return weights_section([*pairs, *_unused(matching, a, b)], _left_in_float(matching, b, weights))


def _as_one(group: list[tuple[Weight, Weight]]) -> tuple[Weight, Weight]:
    copies = tuple(dict.fromkeys(weight.name for weight, _ in group))
    first, second = group[0]
    return attrs.evolve(first, copies=copies) if len(copies) > 1 else first, second


class _Weights:
    """One graph's constants."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def value(self, vertex: int) -> object:
        return self.graph.signature(vertex).attributes

    def read(self, vertex: int) -> _Read | None:
        """The constant behind a value, if only casts, quantisers and one Transpose lie between."""
        graph, perm = self.graph, None
        vertex = graph.origin(vertex)
        if graph.op(vertex) == "Transpose" and graph.operands[vertex]:
            perm = tuple(axis for held in graph.protos[vertex].attribute for axis in held.ints)
            vertex = graph.origin(graph.operands[vertex][0])
        if vertex not in graph.tensors:
            return None
        return _Read(vertex, tuple(reversed(range(len(graph.tensors[vertex].shape)))) if perm == () else perm)

    def main_weight(self, node: int) -> _Read | None:
        """Of a MatMul, Conv or Gather, in whatever form."""
        graph = self.graph
        at = WEIGHT_INPUT.get(graph.op(node), 1)
        found = self.read(graph.operands[node][at]) if at < len(graph.operands[node]) else None
        if found and not found.perm and "transB" in dict(graph.signature(node).attributes):
            return _Read(found.vertex, (1, 0))
        return found

    def weight(self, read: _Read) -> Weight:
        graph, vertex = self.graph, read.vertex
        tensor = graph.tensors[vertex]
        quantisation = find_quantisation(graph.names[vertex], _Wiring(graph, vertex))
        name = graph.value_path(vertex)
        # A name such as onnx::MatMul_825 does not say where in the model the weight is.
        readers = [graph.where(reader) for reader in graph.readers[vertex][:1] if graph.is_node(reader)]
        reader = readers[0] if readers and "/" in readers[0] and not {".", "/"} & set(name) else ""
        return Weight(name, tensor, quantisation, read.perm, reader=reader)


class _Wiring:
    """A graph by the names of its values. It learns them from the nodes that it hands out."""

    def __init__(self, graph: Graph, constant: int) -> None:
        self.graph = graph
        self._vertices = {graph.names[constant]: constant}

    def constant(self, name: str) -> Tensor | None:
        return self.graph.tensors.get(self._vertices.get(name, -1))

    def readers(self, name: str) -> list[NodeProto]:
        readers = self.graph.readers[self._vertices[name]] if name in self._vertices else []
        return [self._node(vertex) for vertex in readers[:_MOST_READERS] if self.graph.is_node(vertex)]

    def maker(self, name: str) -> NodeProto | None:
        vertex = self.graph.maker(self._vertices[name]) if name in self._vertices else 0
        return self._node(vertex) if self.graph.is_node(vertex) else None

    def _node(self, vertex: int) -> NodeProto:
        graph = self.graph
        self._vertices.update(
            (graph.names[v], v) for v in graph.operands[vertex][:_MOST_READERS] + graph.outputs(vertex)
        )
        node: NodeProto = graph.protos[vertex]
        return node


def _paired_reads(
    matching: Matching, a: _Weights, b: _Weights
) -> Iterator[tuple[_Read | None, _Read | None]]:
    kin = [pair for region in matching.regions for pair in region.kin]
    for x, y in matching.unsettled + kin:
        if a.graph.op(x) in FAMILY and b.graph.op(y) in FAMILY:
            yield a.main_weight(x), b.main_weight(y)
    for x, y in matching.unsettled:
        yield from ((a.read(u), b.read(v)) for u, v in matching.aligned(x, y))
    for region in matching.regions:
        if region.a and region.b:
            yield from _region_reads(region, a, b)


def _region_reads(region: Region, a: _Weights, b: _Weights) -> Iterator[tuple[_Read, _Read]]:
    """Weights that a rewrite did not carry over as they were, where their sizes leave no doubt."""

    def constants(side: _Weights, members: list[int], kin: list[int]) -> dict[object, int]:
        graph = side.graph
        main = [read for node in kin if (read := side.main_weight(node))]
        scales = {
            id(it) for read in main if (found := side.weight(read).quantisation) for it in found.tensors
        }
        read = (
            operand for vertex in members for operand in graph.operands[vertex] if operand in graph.tensors
        )
        skipped = {read.vertex for read in main}
        return {side.value(v): v for v in read if v not in skipped and id(graph.tensors[v]) not in scales}

    def sized(side: _Weights, own: dict[object, int], other: dict[object, int]) -> Keyed:
        tensors = [
            (side.graph.tensors[vertex], vertex) for value, vertex in own.items() if value not in other
        ]
        return [
            (tensor.size, vertex) for tensor, vertex in tensors if tensor.size > 1 and tensor.element.is_float
        ]

    left = constants(a, region.a, [x for x, _ in region.kin])
    right = constants(b, region.b, [y for _, y in region.kin])
    return ((_Read(x), _Read(y)) for x, y in unique_pairs(sized(a, left, right), sized(b, right, left)))


def _unused(matching: Matching, a: _Weights, b: _Weights) -> Iterator[tuple[Weight | None, Weight | None]]:
    """Constants that nothing reads, and that the other side does not have unread too."""
    if not a.graph.unused_constants and not b.graph.unused_constants:
        return
    paired_a, paired_b = ({pair[side] for pair in matching.constant_pairs} for side in (0, 1))
    left = [x for x in a.graph.unused_constants if x not in paired_a]
    right = [y for y in b.graph.unused_constants if y not in paired_b]
    namesakes = dict(
        unique_pairs(((a.graph.names[x], x) for x in left), ((b.graph.names[y], y) for y in right))
    )
    for x in left:
        yield a.weight(_Read(x)), b.weight(_Read(namesakes[x])) if x in namesakes else None
    taken = set(namesakes.values())
    yield from ((None, b.weight(_Read(y))) for y in right if y not in taken)


def _left_in_float(
    matching: Matching, b: _Weights, weights: list[tuple[_Read, _Read, Weight, Weight]]
) -> list[str]:
    """The layers of B that still compute with float weights, if others were quantised."""
    if not any(after.quantisation and not before.quantisation for _, _, before, after in weights):
        return []
    graph = b.graph
    return [
        graph.where(y)
        for _, y in matching.pairs()
        if graph.op(y) in FAMILY
        and (read := b.main_weight(y))
        and graph.tensors[read.vertex].element.is_float
        and len(graph.tensors[read.vertex].shape) > 1
        and not b.weight(read).quantisation
        and graph.op(graph.operands[y][WEIGHT_INPUT.get(graph.op(y), 1)]) != "DequantizeLinear"
    ]
