"""What a graph does with an input, which says what values and sizes are valid for it."""

import functools
from collections.abc import Iterator

from onnx import NodeProto

from mldiff_plugins.onnx.extraction import inferred_values
from mldiff_plugins.onnx.run.inputs.slots import Dim, declared_dims
from mldiff_plugins.onnx.run.side import Side
from mldiff_plugins.onnx.structure.protos import subgraphs

# What these make holds elements of their first input.
_MOVING = {
    *(
        "Identity",
        "Cast",
        "CastLike",
        "Reshape",
        "Flatten",
        "Squeeze",
        "Unsqueeze",
        "Transpose",
        "Expand",
        "Tile",
    ),
    *("Slice", "Split", "Gather", "GatherElements", "GatherND", "Pad", "Compress", "Abs", "Clip", "Relu"),
}
# What these make holds elements of any input, or values near them.
_MIXING = {"Concat", "Where", "Min", "Max", "Add", "Sub", "Mul"}
_INDEXING = {"Gather", "GatherElements", "GatherBlockQuantized", "Scatter", "ScatterElements"}
# For each input of this operator that holds indices, the input that is its table.
_EMBEDDING_TABLES = {0: 2, 1: 4, 8: 3}
_SIZE_INPUTS = {
    *(
        ("Reshape", 1),
        ("Expand", 1),
        ("ConstantOfShape", 0),
        ("Tile", 1),
        ("Resize", 3),
        ("Pad", 1),
        ("TopK", 1),
    ),
    *(("Loop", 0), ("Split", 1), ("Range", 0), ("Range", 1), ("Range", 2), ("OneHot", 1)),
}
_POSITIVE_INPUTS = {("Log", 0), ("Sqrt", 0), ("Div", 1), ("Mod", 1)}


class Uses:
    """Follows values through one side's graph, subgraphs included."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self._readers: dict[str, list[tuple[NodeProto, int]]] = {}
        self._constant_dims: dict[str, tuple[Dim, ...]] = {}
        pending = [side.proto.graph]
        while pending:
            graph = pending.pop()
            self._constant_dims |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
            for node in graph.node:
                for position, name in enumerate(node.input):
                    self._readers.setdefault(name, []).append((node, position))
                if node.op_type in ("If", "Loop", "Scan"):
                    pending += (body for _, body in subgraphs(node.attribute))
                elif node.op_type == "DequantizeLinear" and node.input[0] in self._constant_dims:
                    self._constant_dims[node.output[0]] = self._constant_dims[node.input[0]]

    def indexed_dims(self, name: str) -> Iterator[Dim]:
        """The dimensions that this input's values are indices into."""
        for node, position in self._reached(name, mixing=True):
            if node.op_type in _INDEXING and position == 1:
                yield self._dim(
                    node.input[0], _integer(node, "gather_axis" if "Block" in node.op_type else "axis")
                )
            elif node.op_type in ("GatherND", "ScatterND") and position == 1:
                yield from self._dims(node.input[0]) or [None]
            elif node.op_type == "EmbedLayerNormalization" and position in _EMBEDDING_TABLES:
                yield self._dim(node.input[_EMBEDDING_TABLES[position]], 0)
            elif node.op_type.endswith("Loss") and position == 1:
                yield self._dim(node.input[0], 1)

    def is_size(self, name: str) -> bool:
        return any((node.op_type, at) in _SIZE_INPUTS for node, at in self._reached(name, mixing=True))

    def must_be_positive(self, name: str) -> bool:
        return any((node.op_type, at) in _POSITIVE_INPUTS for node, at in self._reached(name, mixing=False))

    def sizes_set_by_weights(self, name: str, rank: int) -> Iterator[tuple[int, int]]:
        """Each axis of this input that a weight fixes, though it may be declared dynamic, with its size."""
        for node, position in self._readers.get(name, ()):
            weight = (
                self._constant_dims.get(node.input[1], ()) if position == 0 and len(node.input) > 1 else ()
            )
            if len(weight) < 2:
                continue
            if node.op_type == "Conv":
                yield 1, int(weight[1] or 0) * (_integer(node, "group") or 1)
            elif node.op_type == "MatMul":
                yield rank - 1, int(weight[-2] or 0)
            elif node.op_type == "Gemm":
                yield 1 - _integer(node, "transA"), int(weight[_integer(node, "transB")] or 0)

    def _reached(self, name: str, *, mixing: bool) -> Iterator[tuple[NodeProto, int]]:
        pending, seen = [name], {name}
        while pending:
            for node, position in self._readers.get(pending.pop(), ()):
                yield node, position
                if (node.op_type in _MOVING and position == 0) or (mixing and node.op_type in _MIXING):
                    pending += (output for output in node.output if output not in seen)
                    seen.update(node.output)

    def _dim(self, name: str, axis: int) -> Dim:
        dims = self._dims(name)
        return dims[axis] if -len(dims) <= axis < len(dims) else None

    def _dims(self, name: str) -> tuple[Dim, ...]:
        return self._constant_dims.get(name) or self._inferred.get(name) or ()

    @functools.cached_property
    def _inferred(self) -> dict[str, tuple[Dim, ...] | None]:
        values = inferred_values(self._side.proto)
        return {name: declared_dims(value.type.tensor_type) for name, value in values.items()}


def _integer(node: NodeProto, name: str) -> int:
    return next((int(attribute.i) for attribute in node.attribute if attribute.name == name), 0)
