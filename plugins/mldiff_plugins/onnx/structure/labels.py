"""What each vertex is, apart from its names and edges. Two vertices share a label only if that is equal."""

import enum
from collections.abc import Hashable
from typing import Any

import attrs
from onnx import AttributeProto, NodeProto, SparseTensorProto, TensorProto

from mldiff import InputError
from mldiff_plugins.onnx.storage.model import TENSOR_FIELDS, Model, tensor_protos
from mldiff_plugins.onnx.storage.tensors import Tensor
from mldiff_plugins.onnx.structure import operators
from mldiff_plugins.onnx.structure.defaults import ByName, Defaults, is_implied
from mldiff_plugins.onnx.structure.protos import (
    NOTES,
    Fields,
    operator_name,
    other_fields,
    readable,
    standard_domain,
)
from mldiff_plugins.onnx.structure.values import Values, tensor_details

# The detail of a constant that is also an input.
KNOWN_AS = "known as"
_NODE_FIELDS = NOTES | {"input", "output", "op_type", "domain", "overload", "attribute"}
_HELD_MESSAGES = NOTES | {"t", "tensors", "sparse_tensor", "sparse_tensors", "g", "graphs"}


class Role(enum.StrEnum):
    ABSENT = "an optional input that is left out"
    NODE = "a node other than Constant"
    CONSTANT = "an initializer or a Constant node"
    EXTRA_OUTPUT = "an output of a node after its first"
    INPUT = "an input of a body"
    OUTPUT = "an output of a body"
    BODY = "the main graph, a subgraph or a function"
    ANNOTATION = "a quantization_annotation"


@attrs.frozen
class Signature:
    """`place` tells a then_branch from an else_branch, and `outputs` says which of a node's are named.

    `attributes` holds none that equals its default. `details` holds whatever else must be equal.
    """

    role: Role
    op: str = ""
    domain: str = ""
    place: str = ""
    attributes: Fields = ()
    details: Fields = ()
    opset: int = 0
    outputs: tuple[bool, ...] = (True,)


class Labels:
    """Numbers the signatures of both models. `signatures` and `commutative` are indexed by label."""

    def __init__(self) -> None:
        self.signatures: list[Signature] = []
        self.commutative: list[bool] = []
        self.values = Values()
        self._labels: dict[Hashable, int] = {}

    def of(self, signature: Signature) -> int:
        label = self._labels.setdefault(signature, len(self.signatures))
        if label == len(self.signatures):
            self.signatures.append(signature)
            # Before opset 7 these had attributes that broadcast only the second operand.
            is_plain = not signature.domain and not signature.attributes
            self.commutative.append(is_plain and signature.op in operators.COMMUTATIVE)
        return label

    def of_constant(self, value: int, details: Fields) -> int:
        label = self._labels.setdefault((value, details), len(self.signatures))
        if label == len(self.signatures):
            self.signatures.append(Signature(Role.CONSTANT, "Constant", "", "", (("value", value),), details))
            self.commutative.append(False)
        return label

    def signature(
        self, model: Model, node: NodeProto, defaults: Defaults, opsets: dict[str, int], place: str
    ) -> Signature:
        domain, op = standard_domain(node.domain), operator_name(node.op_type, node.overload)
        if len({attribute.name for attribute in node.attribute}) < len(node.attribute):
            raise InputError(f"{model.name}: a {op} node has two attributes of one name")
        opset = opsets.get(domain, 0)
        stated = {
            readable(attribute.name): self.attribute_value(model, attribute)
            for attribute in node.attribute
            if not self.is_default(model, op, attribute, defaults.of(domain, op, opset))
        }
        return Signature(
            Role.NODE, op, domain, place, tuple(sorted(stated.items())), node_details(node), opset
        )

    def is_default(self, model: Model, op: str, attribute: AttributeProto, defaults: ByName) -> bool:
        if (default := defaults.get(attribute.name)) is None:
            return attribute.name in defaults and is_implied(op, attribute)
        return self.attribute_value(model, attribute) == self.attribute_value(model, default)

    def attribute_value(self, model: Model, attribute: AttributeProto) -> Hashable:
        """Equal for equal values. Of subgraphs it holds only the number: they have vertices of their own."""
        tensors = [
            (self.values.number(model.tensor(proto)), tensor_details(proto))
            for proto in attribute_tensors(attribute)
        ]
        graphs = attribute.HasField("g"), len(attribute.graphs)
        return other_fields(attribute, _HELD_MESSAGES), tuple(tensors), graphs

    def in_full(self, model: Model, message: Any) -> Fields:
        """A message that has no vertices, as it is written. Its tensors' values may not be in memory."""
        copy = type(message).FromString(message.SerializeToString())
        numbers = []
        for tensor in tensor_protos(copy):
            numbers.append(self.values.number(model.tensor(tensor)))
            for field in TENSOR_FIELDS - {"dims", "data_type"}:
                tensor.ClearField(field)
        return *other_fields(copy, ()), ("values", tuple(numbers))


def attribute_tensors(attribute: AttributeProto) -> list[TensorProto | SparseTensorProto]:
    single = [getattr(attribute, field) for field in ("t", "sparse_tensor") if attribute.HasField(field)]
    return [*single, *attribute.tensors, *attribute.sparse_tensors]


def node_details(node: NodeProto) -> Fields:
    return other_fields(node, _NODE_FIELDS)


def constant_value(model: Model, node: NodeProto) -> Tensor | None:
    """The value of a Constant node, if that is all that its attribute holds."""
    if node.op_type != "Constant" or standard_domain(node.domain) or node.overload:
        return None
    for attribute in node.attribute:
        held = {field.name for field, _ in attribute.ListFields()} - NOTES - {"type"}
        is_mistyped = attribute.HasField("t") and attribute.type != AttributeProto.TENSOR
        if is_mistyped or len(held) > 1 or other_fields(attribute, held | NOTES | {"type"}):
            return None
    return model.constant(node)


def constant_details(node: NodeProto) -> Fields:
    """Whatever a Constant node holds besides its values and its notes."""
    return sum(map(tensor_details, attribute_tensors(node.attribute[0])), node_details(node))
