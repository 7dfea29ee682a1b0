"""One side's edges, perhaps with casts and quantisers skipped, and how alike two of its nodes are."""

import enum
import math
from collections.abc import Hashable, Sequence

from mldiff_plugins.onnx.storage.model import MAX_RANK
from mldiff_plugins.onnx.structure.graph import UNPAIRED, readers_of
from mldiff_plugins.onnx.structure.matcher.pairs import Side


class Likeness(enum.IntEnum):
    """What two nodes have in common, strongest first. The first two are of their constant operands."""

    VALUES = 0
    SHAPES = 1
    ATTRIBUTES = 2
    OPERATOR = 3
    FAMILY = 4


SAME_OPERATOR = (Likeness.VALUES, Likeness.SHAPES, Likeness.ATTRIBUTES, Likeness.OPERATOR)


class View:
    def __init__(self, side: Side, see_through: bool) -> None:
        graph = side.graph
        self.side, self.graph, self.partners = side, graph, side.partners
        self._skipped = graph.origins if see_through else {}
        if self._skipped:
            origin = self._skipped.get
            self.operands = [[origin(operand, operand) for operand in given] for given in graph.operands]
            self.readers = readers_of(self.operands, (v for v in graph.order if v not in self._skipped))
        else:
            self.operands, self.readers = graph.operands, graph.readers
        self._keys: dict[int, Hashable] = {}

    def unpaired(self) -> list[int]:
        return [vertex for vertex in self.side.unpaired() if vertex not in self._skipped]

    def is_free(self, vertex: int) -> bool:
        return self.partners[vertex] == UNPAIRED and vertex not in self.graph.tensors

    def key(self, vertex: int, likeness: Likeness) -> Hashable:
        side = self.side
        if likeness >= Likeness.OPERATOR:
            return (side.operators if likeness is Likeness.OPERATOR else side.families)[vertex]
        if likeness is Likeness.ATTRIBUTES:
            return side.described[vertex]
        slot = 2 * vertex + likeness
        if (key := self._keys.get(slot)) is None:
            key = self._keys[slot] = side.described[vertex], *self._constants(vertex, likeness)
        return key

    def _constants(self, vertex: int, likeness: Likeness) -> list[int]:
        static = self.side.static
        constants = [operand for operand in self.operands[vertex] if static[operand]]
        if likeness is Likeness.VALUES:
            return [self.side.lineage[operand] for operand in constants]
        # Folding adds a bias to a Conv, and moving a Transpose adds axes of 1 to a bias.
        largest = max(map(self._shape, constants), key=math.prod, default=())
        return [size for size in largest if size != 1]

    def _shape(self, vertex: int) -> Sequence[int]:
        """Of a constant, or of one that a ConstantOfShape makes. Any other counts as a scalar."""
        graph = self.graph
        if vertex in graph.tensors:
            return graph.tensors[vertex].shape
        given = [graph.tensors.get(operand) for operand in graph.operands[vertex][:1]]
        if graph.op(vertex) == "ConstantOfShape" and given and given[0] and given[0].element.name == "int64":
            return [int(size) for size in given[0].flat(0, min(given[0].size, MAX_RANK))]
        return ()
