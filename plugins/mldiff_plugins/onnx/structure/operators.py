"""What mldiff knows of particular operators, beyond what their schemas say."""

from onnx import defs

from mldiff_plugins.onnx.structure.defaults import schema_of

COMMUTATIVE = frozenset({"Add", "Mul", "And", "Or", "Xor", "Equal"})

# These hand on their first input, perhaps in another type, and tools insert and remove them freely.
TRANSPARENT = frozenset(
    {"Identity", "Dropout", "Cast", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
)

SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")

_LAYER_FORMS = {
    "MatMul": "Gemm FusedMatMul FusedGemm MatMulInteger QLinearMatMul QGemm DynamicQuantizeMatMul "
    "MatMulIntegerToFloat MatMulNBits",
    "Conv": "FusedConv NhwcFusedConv ConvInteger QLinearConv",
    "Gather": "GatherBlockQuantized",
}
# The operators that hold a model's large weights, each with the plain one that it is a form of.
LAYERS = {form: plain for plain, forms in _LAYER_FORMS.items() for form in [plain, *forms.split()]}

# From the operators' changelog: the opset from which the same node computes something else, although no
# default in its schema shows it.
_NEW_MEANINGS = {
    **dict.fromkeys(
        SOFTMAXES,
        ((13, "it works along one axis, and before that on all axes from that one on"),),
    ),
    "Resize": ((11, "its second input is roi, not scales, and coordinates are half_pixel, not asymmetric"),),
    "RoiAlign": ((16, "coordinates are half_pixel by default, and before that output_half_pixel"),),
    "GroupNormalization": ((21, "scale and bias are given for each channel, not each group"),),
    "DFT": ((20, "axis is an input that defaults to -2, not an attribute that defaults to 1"),),
    "Scan": ((9, "it has no batch axis and no sequence_lens input"),),
}


def family(op: str) -> str:
    """The plain operator that a fused or quantised one stands for."""
    return LAYERS.get(op) or op.removeprefix("QLinear")


def data_inputs(op: str) -> tuple[int, int]:
    """Where a binary operator takes its two operands. A quantised one has a scale and zero point between."""
    return (0, 3) if op.startswith("QLinear") or op == "QGemm" else (0, 1)


def counts_outputs(domain: str, op: str, opset: int) -> bool:
    """Whether even an unnamed last output may change the others, as it does for Split."""
    schema = schema_of(domain, op, opset)
    return schema is None or schema.outputs[-1].option == defs.OpSchema.FormalParameterOption.Variadic


def new_meanings(op: str, opset_a: int, opset_b: int) -> list[str]:
    old, new = sorted((opset_a, opset_b))
    return [f"From opset {since}, {how}." for since, how in _NEW_MEANINGS.get(op, ()) if old < since <= new]
