"""What each vertex is, apart from its names and edges. Two vertices share a label only if that is equal."""

import enum
from collections.abc import Hashable, Iterator

import attrs
import xxhash
from onnx import AttributeProto, NodeProto, SparseTensorProto, TensorProto

from mldiff import InputError
from mldiff_plugins.onnx.storage.elements import canonical_bytes
from mldiff_plugins.onnx.storage.model import TENSOR_FIELDS, Model
from mldiff_plugins.onnx.storage.tensors import Tensor
from mldiff_plugins.onnx.structure import operators
from mldiff_plugins.onnx.structure.protos import other_fields, readable

# Fields that only describe a message.
NOTES = frozenset({"name", "doc_string", "metadata_props"})
# The detail of a constant that is also an input.
KNOWN_AS = "known as"
_NODE_FIELDS = NOTES | {"input", "output", "op_type", "domain", "overload", "attribute"}
_TENSOR_FIELDS = NOTES | TENSOR_FIELDS
_HELD_MESSAGES = NOTES | {"t", "tensors", "sparse_tensor", "sparse_tensors", "g", "graphs"}
_CONSTANT_FIELDS = {"value": "t", "sparse_value": "sparse_tensor"} | {
    f"value_{kind}{plural}": f"{kind}s" if plural else kind[0]
    for kind in ("float", "int", "string")
    for plural in ("", "s")
}
_FEW = 4

Fields = tuple[tuple[str, Hashable], ...]


class Role(enum.Enum):
    ABSENT = "an optional input that is left out"
    NODE = "a node other than Constant"
    CONSTANT = "an initializer or a Constant node"
    EXTRA_OUTPUT = "an output of a node after its first"
    INPUT = "an input of a body"
    OUTPUT = "an output of a body"
    BODY = "the main graph, a subgraph or a function"
    ANNOTATION = "a quantization_annotation"


@attrs.frozen(cache_hash=True)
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

    @property
    def commutative(self) -> bool:
        # Before opset 7 these had attributes that broadcast only the second operand.
        return self.op in operators.COMMUTATIVE and not self.domain and not self.attributes


class Labels:
    """Numbers signatures and tensor values for both models at once. Hashes only find the candidates."""

    def __init__(self) -> None:
        self.signatures: list[Signature] = []
        self._labels: dict[Signature, int] = {}
        self._tensors: dict[Hashable, list[tuple[Tensor, int]]] = {}
        self._tensor_count = 0

    def of(self, signature: Signature) -> int:
        label = self._labels.setdefault(signature, len(self.signatures))
        if label == len(self.signatures):
            self.signatures.append(signature)
        return label

    def constant(self, tensor: Tensor, details: Fields) -> Signature:
        return Signature(Role.CONSTANT, attributes=(("value", self.value(tensor)),), details=details)

    def value(self, tensor: Tensor) -> int:
        """A number that two tensors share only if they were compared in full and found equal."""
        for known in self._candidates(tensor):
            for other, number in known:
                if other.equals(tensor):
                    return number
        self._tensor_count += 1
        known.append((tensor, self._tensor_count))
        return self._tensor_count

    def _candidates(self, tensor: Tensor) -> Iterator[list[tuple[Tensor, int]]]:
        known = self._tensors.setdefault(tensor.fingerprint, [])
        yield known
        # Many tensors may differ only outside the sample that a fingerprint reads.
        if len(known) == _FEW:
            yield self._tensors.setdefault((tensor.fingerprint, _digest(tensor)), [])

    def signature(self, model: Model, node: NodeProto, opsets: dict[str, int], place: str) -> Signature:
        domain, op = standard_domain(node.domain), readable(node.op_type)
        opset = opsets.get(domain, 0)
        defaults = operators.schema_defaults(domain, op, opset)
        if len({attribute.name for attribute in node.attribute}) < len(node.attribute):
            raise InputError(f"{model.name}: a {op} node has two attributes of one name")
        attributes = {}
        for attribute in node.attribute:
            value, default = self.attribute_value(model, attribute), defaults.get(attribute.name)
            if default is not None:
                is_default = value == self.attribute_value(model, default)
            else:
                is_default = attribute.name in defaults and operators.is_unstated_default(op, attribute)
            if not is_default:
                attributes[readable(attribute.name)] = value
        overloaded = f"{op}:{readable(node.overload)}" if node.overload else op
        held = tuple(sorted(attributes.items()))
        return Signature(Role.NODE, overloaded, domain, place, held, node_details(node), opset)

    def attribute_value(self, model: Model, attribute: AttributeProto) -> Hashable:
        """Equal for equal values. Of subgraphs it holds only the number: they have vertices of their own."""
        tensors = [
            (self.value(model.tensor(proto)), tensor_details(proto)) for proto in attribute_tensors(attribute)
        ]
        graphs = attribute.HasField("g"), len(attribute.graphs)
        return other_fields(attribute, _HELD_MESSAGES), tuple(tensors), graphs


def attribute_tensors(attribute: AttributeProto) -> list[TensorProto | SparseTensorProto]:
    single = [getattr(attribute, field) for field in ("t", "sparse_tensor") if attribute.HasField(field)]  # type: ignore[arg-type]
    return [*single, *attribute.tensors, *attribute.sparse_tensors]


def node_details(node: NodeProto) -> Fields:
    return other_fields(node, _NODE_FIELDS)


def constant_details(node: NodeProto) -> Fields:
    """Whatever a Constant node holds besides its values and its notes."""
    (attribute,) = node.attribute
    own = other_fields(attribute, {*NOTES, "type", _CONSTANT_FIELDS[attribute.name]})
    return sum(map(tensor_details, attribute_tensors(attribute)), node_details(node) + own)


def tensor_details(proto: TensorProto | SparseTensorProto) -> Fields:
    """Whatever a tensor holds besides its values and its notes, which is nearly always nothing."""
    if isinstance(proto, TensorProto):
        return other_fields(proto, _TENSOR_FIELDS)
    own = other_fields(proto, ("values", "indices", "dims"))
    return (*own, *tensor_details(proto.values), *tensor_details(proto.indices))


def standard_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else readable(domain)


def _digest(tensor: Tensor) -> int:
    digest = xxhash.xxh3_64()
    for chunk in tensor.chunks():
        digest.update(canonical_bytes(chunk))
    return digest.intdigest()
