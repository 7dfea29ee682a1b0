"""The value that an attribute has when a node leaves it out."""

import functools
from collections.abc import Mapping

from onnx import AttributeProto, ModelProto, TensorProto, defs, helper

from mldiff_plugins.onnx.structure.protos import operator_name, readable, standard_domain

# Defaults that the schemas give only in prose. The first are one value for each spatial axis.
_FOR_EACH_AXIS = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}
_ZERO = TensorProto(data_type=TensorProto.FLOAT, dims=[1], float_data=[0])
_IN_PROSE = {("", "ConstantOfShape"): {"value": helper.make_attribute("value", _ZERO)}}

ByName = Mapping[str, AttributeProto | None]


class Defaults:
    """Of the operators that onnx knows, and of one model's own functions."""

    def __init__(self, model: ModelProto) -> None:
        self._functions = {
            (standard_domain(function.domain), operator_name(function.name, function.overload)): {
                readable(attribute.name): attribute for attribute in function.attribute_proto
            }
            for function in model.functions
        }

    def of(self, domain: str, op: str, opset: int) -> ByName:
        """None stands for an attribute that the operator's schema has, but gives no default for."""
        return self._functions.get((domain, op)) or _in_schema(domain, op, opset)


@functools.cache
def schema_of(domain: str, op: str, opset: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op, opset, domain)
    except (defs.SchemaError, TypeError):  # The second is for an opset past 32 bits.
        return None


@functools.cache
def _in_schema(domain: str, op: str, opset: int) -> ByName:
    schema = schema_of(domain, op, opset)
    defaults = {name: held.default_value for name, held in schema.attributes.items()} if schema else {}
    stated = {name: default if default.type else None for name, default in defaults.items()}
    return stated | _IN_PROSE.get((domain, op), {})


def is_implied(op: str, attribute: AttributeProto) -> bool:
    """Whether a standard operator's attribute is its default, where that depends on the rank."""
    values = attribute.ints[:]
    if (op, attribute.name) == ("Transpose", "perm"):
        return bool(values) and values == list(reversed(range(len(values))))
    return attribute.name in _FOR_EACH_AXIS and set(values) == {_FOR_EACH_AXIS[attribute.name]}
