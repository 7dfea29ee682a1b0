"""What mldiff knows of particular operators, beyond what their schemas say."""

import functools

from onnx import AttributeProto, defs

COMMUTATIVE = frozenset({"Add", "Mul", "And", "Or", "Xor", "Equal"})

# These hand on their first input, perhaps in another type, and tools insert and remove them freely.
TRANSPARENT = frozenset(
    {"Identity", "Dropout", "Cast", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
)

_KIN = {
    "MatMul": "Gemm FusedMatMul FusedGemm MatMulInteger QLinearMatMul QGemm DynamicQuantizeMatMul "
    "MatMulIntegerToFloat MatMulNBits",
    "Conv": "FusedConv NhwcFusedConv ConvInteger QLinearConv",
    "Gather": "GatherBlockQuantized",
}
# The plain operator that a fused or quantised one stands for.
FAMILY = {member: plain for plain, members in _KIN.items() for member in [plain, *members.split()]}

# The input that holds the weight, for those of these operators where it is not the second.
WEIGHT_INPUT = {"QLinearMatMul": 3, "QLinearConv": 3, "QGemm": 3, "Gather": 0, "GatherBlockQuantized": 0}

# From the operators' changelog: the opset from which the same node computes something else, although no
# default in its schema shows it.
_NEW_MEANINGS = {
    **dict.fromkeys(
        ("Softmax", "LogSoftmax", "Hardmax"),
        ((13, "it works along one axis, and before that on all axes from that one on"),),
    ),
    "Resize": ((11, "its second input is roi, not scales, and coordinates are half_pixel, not asymmetric"),),
    "RoiAlign": ((16, "coordinates are half_pixel by default, and before that output_half_pixel"),),
    "GroupNormalization": ((21, "scale and bias are given for each channel, not each group"),),
    "DFT": ((20, "axis is an input that defaults to -2, not an attribute that defaults to 1"),),
    "Scan": ((9, "it has no batch axis and no sequence_lens input"),),
}

# Defaults that the schemas give only in prose: one value for each spatial axis.
_AXIS_DEFAULTS = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}


@functools.cache
def schema_of(domain: str, op: str, opset: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op, opset, domain)
    except (defs.SchemaError, TypeError):  # The second is for an opset past 32 bits.
        return None


@functools.cache
def schema_defaults(domain: str, op: str, opset: int) -> dict[str, AttributeProto | None]:
    """Each attribute that the operator has at this opset, with its default if it has one."""
    schema = schema_of(domain, op, opset)
    defaults = {name: held.default_value for name, held in schema.attributes.items()} if schema else {}
    return {name: default if default.type else None for name, default in defaults.items()}


def is_unstated_default(op: str, attribute: AttributeProto) -> bool:
    """For a standard operator's attribute whose schema holds no default."""
    values = attribute.ints[:]
    if (op, attribute.name) == ("Transpose", "perm"):
        return bool(values) and values == list(reversed(range(len(values))))
    return attribute.name in _AXIS_DEFAULTS and set(values) == {_AXIS_DEFAULTS[attribute.name]}


def counts_outputs(domain: str, op: str, opset: int) -> bool:
    """Whether even an unnamed last output may change the others, as it does for Split."""
    schema = schema_of(domain, op, opset)
    return schema is None or schema.outputs[-1].option == defs.OpSchema.FormalParameterOption.Variadic


def new_meanings(op: str, opset_a: int, opset_b: int) -> list[str]:
    old, new = sorted((opset_a, opset_b))
    return [f"From opset {since}, {how}." for since, how in _NEW_MEANINGS.get(op, ()) if old < since <= new]
