"""Finding the scale and zero point of a constant in the operators that use it."""

from collections.abc import Iterator
from typing import Any, Protocol

from onnx import NodeProto, TensorProto

from mldiff_plugins.onnx.storage.tensors import Tensor
from mldiff_plugins.onnx.weights.quantised import Quantisation

# For each operator and each of its quantised inputs: the inputs of the scale and the zero point, and
# the axis that they run along when they are not scalars.
_PARAMETERS: dict[str, dict[int, tuple[int, int, int]]] = {
    "DequantizeLinear": {0: (1, 2, 1)},
    "DynamicQuantizeLSTM": {1: (8, 9, -1), 2: (10, 11, -1)},
    "DynamicQuantizeMatMul": {1: (2, 3, -1)},
    "GatherBlockQuantized": {0: (2, 3, 1)},
    "MatMulIntegerToFloat": {1: (3, 5, -1)},
    "MatMulNBits": {1: (2, 3, 1)},
    "QAttention": {1: (4, 7, -1)},
    "QEmbedLayerNormalization": {slot: (slot + 6, slot + 11, -1) for slot in range(2, 7)},
    "QGemm": {3: (4, 5, 1)},
    "QLinearAdd": {0: (1, 2, -1), 3: (4, 5, -1)},
    "QLinearConv": {3: (4, 5, 0)},
    "QLinearMatMul": {0: (1, 2, -2), 3: (4, 5, -1)},
    "QLinearMul": {0: (1, 2, -1), 3: (4, 5, -1)},
}
_INTEGER_AXES = {"MatMulInteger": -1, "ConvInteger": 0}
# A quantiser may dequantise after these, which only pick or move elements.
_MOVERS = {"Gather", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_MOST_MOVES = 4


class Wiring(Protocol):
    """A graph, by the names of its values."""

    def constant(self, name: str) -> Tensor | None: ...

    def readers(self, name: str) -> list[NodeProto]: ...

    def maker(self, name: str) -> NodeProto | None: ...


def find_quantisation(name: str, wiring: Wiring) -> Quantisation | None:
    """How the constant `name` is turned into real numbers, if its readers say."""
    return next(_quantisations(name, wiring, moves=0), None)


def _quantisations(name: str, wiring: Wiring, moves: int) -> Iterator[Quantisation]:
    for node in wiring.readers(name):
        if node.domain not in ("", "ai.onnx", "com.microsoft"):
            continue
        if node.op_type in _MOVERS and _input(node, 0) == name and node.output and moves < _MOST_MOVES:
            later = _quantisations(node.output[0], wiring, moves + 1)
            yield from (found for found in later if all(t.size == 1 for t in found.tensors))
        elif node.op_type in _INTEGER_AXES and _input(node, 1) == name:
            yield from _of_integer_operator(node, wiring)
        for slot, (scale, zero_point, axis) in _PARAMETERS.get(node.op_type, {}).items():
            if _input(node, slot) == name:
                layout = _layout(node, axis, wiring.constant(name))
                yield from _of_constants(wiring, _input(node, scale), _input(node, zero_point), layout)


def _layout(node: NodeProto, axis: int, codes: Tensor | None) -> dict[str, Any]:
    given = {attribute.name: attribute.i for attribute in node.attribute}
    if node.op_type == "DequantizeLinear":
        return {"axis": given.get("axis", axis), "block_size": given.get("block_size", 0)}
    if node.op_type == "GatherBlockQuantized":
        packed = codes is not None and codes.element.code == TensorProto.UINT8
        return {
            "axis": given.get("quantize_axis", axis),
            "block_size": given.get("block_size", 128),
            "bits": given.get("bits", 4) if packed else 0,
        }
    if node.op_type == "MatMulNBits":
        # With group indices or a provider's own packing, the blocks are not where the schema puts them.
        plain = not _input(node, 4) and not given.get("weight_prepacked")
        matrix = (given.get("K", 0), given.get("N", 0)) if plain else (0, 0)
        return {"block_size": given.get("block_size", 0), "bits": given.get("bits") or 4, "matrix": matrix}
    return {"axis": 0 if given.get("transB") else axis}


def _of_integer_operator(node: NodeProto, wiring: Wiring) -> Iterator[Quantisation]:
    """Dynamic quantisation scales the result: Cast(result) * (the input's scale * the weight's scale)."""
    # Older quantisers add the bias before that, as integers.
    results = [node, *_readers_of(node, "Add", wiring)]
    for cast in (cast for result in results for cast in _readers_of(result, "Cast", wiring)):
        for rescale in _readers_of(cast, "Mul", wiring):
            for product in map(wiring.maker, rescale.input):
                if product is not None and product.op_type == "Mul":
                    scales = [name for name in product.input if wiring.constant(name) is not None]
                    if len(scales) == 1:
                        layout: dict[str, Any] = {"axis": _INTEGER_AXES[node.op_type]}
                        yield from _of_constants(wiring, scales[0], _input(node, 3), layout)


def _readers_of(node: NodeProto, op_type: str, wiring: Wiring) -> list[NodeProto]:
    return [
        reader for name in node.output[:1] for reader in wiring.readers(name) if reader.op_type == op_type
    ]


def _of_constants(
    wiring: Wiring, scale_name: str, zero_point_name: str, layout: dict[str, Any]
) -> Iterator[Quantisation]:
    scale = wiring.constant(scale_name) if scale_name else None
    zero_point = wiring.constant(zero_point_name) if zero_point_name else None
    if scale is not None and (zero_point is not None or not zero_point_name):
        yield Quantisation(scale, zero_point, **layout)


def _input(node: NodeProto, slot: int) -> str:
    return node.input[slot] if slot < len(node.input) else ""
