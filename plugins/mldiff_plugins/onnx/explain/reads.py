"""The constant behind a node's operand, and how it is transposed and dequantised on its way there."""

import attrs
from onnx import NodeProto

from mldiff_plugins.onnx.storage.tensors import Tensor
from mldiff_plugins.onnx.structure.graph import ABSENT, Graph
from mldiff_plugins.onnx.structure.operators import data_inputs
from mldiff_plugins.onnx.weights.quantisers import find_quantisation
from mldiff_plugins.onnx.weights.values import Weight

# A weight that is shared more widely is quantised alike for all its readers.
_MOST_NEIGHBOURS = 32


@attrs.frozen
class Read:
    """A constant, and the order of axes in which its reader gets it."""

    graph: Graph
    vertex: int
    perm: tuple[int, ...] | None = None

    @property
    def tensor(self) -> Tensor:
        return self.graph.tensors[self.vertex]

    @property
    def value(self) -> object:
        """Equal, in both graphs, just for equal tensors."""
        return self.graph.signature(self.vertex).attributes


def read_through(graph: Graph, vertex: int) -> Read | None:
    """The constant behind a value, if only casts, quantisers and one Transpose lie between."""
    vertex = graph.origin(vertex)
    if vertex in graph.tensors:
        return Read(graph, vertex)
    if graph.op(vertex) != "Transpose" or not graph.operands[vertex]:
        return None
    if (source := graph.origin(graph.operands[vertex][0])) not in graph.tensors:
        return None
    perm = graph.attributes(vertex).get("perm")
    return Read(
        graph, source, tuple(perm.ints if perm else reversed(range(len(graph.tensors[source].shape))))
    )


def main_weight(graph: Graph, node: int) -> Read | None:
    """The larger of the constants that a node computes with, apart from biases, scales and zero points."""
    operands = graph.operands[node]
    reads = {
        at: read_through(graph, operands[at]) for at in data_inputs(graph.op(node)) if at < len(operands)
    }
    found = [(at, read) for at, read in reads.items() if read]
    if not found:
        return None
    at, read = max(found, key=lambda entry: entry[1].tensor.size)
    flag = graph.attributes(node).get("transB" if at else "transA")
    return Read(graph, read.vertex, None if read.perm else (1, 0)) if flag and flag.i else read


def weight_of(read: Read) -> Weight:
    graph, vertex = read.graph, read.vertex
    quantisation = find_quantisation(graph.names[vertex], _Wiring(graph, vertex))
    name = graph.value_path(vertex)
    # A name such as onnx::MatMul_825 does not say where in the model the weight is.
    readers = [graph.where(reader) for reader in graph.readers[vertex][:1] if graph.is_node(reader)]
    reader = readers[0] if readers and "/" in readers[0] and not {".", "/"} & set(name) else ""
    return Weight(name, read.tensor, quantisation, read.perm, reader=reader)


class _Wiring:
    """A graph by the names of its values. It learns them from the nodes that it hands out."""

    def __init__(self, graph: Graph, constant: int) -> None:
        self.graph = graph
        self._vertices = {graph.names[constant]: constant}

    def constant(self, name: str) -> Tensor | None:
        return self.graph.tensors.get(self._vertices.get(name, ABSENT))

    def readers(self, name: str) -> list[NodeProto]:
        readers = self.graph.readers[self._vertices[name]] if name in self._vertices else []
        return [self._node(vertex) for vertex in readers[:_MOST_NEIGHBOURS] if self.graph.is_node(vertex)]

    def maker(self, name: str) -> NodeProto | None:
        vertex = self.graph.maker(self._vertices.get(name, ABSENT))
        return self._node(vertex) if self.graph.is_node(vertex) else None

    def _node(self, vertex: int) -> NodeProto:
        graph = self.graph
        values = graph.operands[vertex][:_MOST_NEIGHBOURS] + graph.outputs(vertex)
        self._vertices.update((graph.names[value], value) for value in values)
        node: NodeProto = graph.protos[vertex]
        return node
