"""Reading ONNX messages: names, subgraphs, leftover fields, and many nodes at once."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import attrs
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.unknown_fields import UnknownFieldSet
from onnx import AttributeProto, GraphProto, NodeProto

# Random, so that no model can hold it. It never reaches a report.
END = os.urandom(8).hex()
_ZEROS = frozenset(map(repr, (0, 0.0, "", b"")))


def node_name(node: NodeProto) -> str:
    return readable(node.name or next(filter(None, node.output), node.op_type))


def readable(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else name


def subgraphs(attributes: Iterable[AttributeProto]) -> Iterator[tuple[str, GraphProto]]:
    for attribute in sorted(attributes, key=lambda attribute: readable(attribute.name)):
        if attribute.HasField("g"):
            yield readable(attribute.name), attribute.g
        for position, graph in enumerate(attribute.graphs):
            yield f"{readable(attribute.name)}[{position}]", graph


def names_read(node: NodeProto) -> list[str]:
    """A node's inputs, and then what its subgraphs capture from outside."""
    names = node.input[:]
    for _, graph in subgraphs(node.attribute):
        defined = {item.name for item in [*graph.input, *graph.initializer]}
        defined.update(sparse.values.name for sparse in graph.sparse_initializer)
        defined.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)]
        names += [name for name in read + [info.name for info in graph.output] if name not in defined]
    return list(dict.fromkeys(filter(None, names)))


def other_fields(message: Any, handled: Collection[str]) -> tuple[tuple[str, str], ...]:
    """The name and full text of each field that is set and not `handled`, even if onnx does not know it.

    Whatever no other code compares is compared through this, so a field of a later onnx cannot slip by.
    """
    known = [
        (field.name, text)
        for field, value in message.ListFields()
        if field.name not in handled
        # Some writers leave out a field that is zero or empty, and others do not.
        and ((text := _spelt(value)) not in _ZEROS or field.containing_oneof)
    ]
    return (*known, *_unknown(UnknownFieldSet(message)))


def _unknown(fields: Any) -> list[tuple[str, str]]:
    values: dict[str, list[object]] = {}
    for field in fields:
        data = _unknown(field.data) if isinstance(field.data, UnknownFieldSet) else field.data
        values.setdefault(f"field {field.field_number}", []).append(data)
    return [(name, ", ".join(map(repr, held))) for name, held in values.items()]


def _spelt(value: Any) -> str:
    if hasattr(value, "ListFields"):
        return "{" + ", ".join(f"{name}: {text}" for name, text in other_fields(value, ())) + "}"
    if hasattr(value, "extend"):
        return f"[{', '.join(map(_spelt, value))}]"
    return repr(value)


@attrs.frozen
class NodeColumns:
    """Many nodes taken apart. In `inputs` and `outputs`, `END` follows the names of each node.

    `spellings` holds what is left of each node without its names, serialised.
    """

    inputs: list[str]
    outputs: list[str]
    spellings: list[bytes]


def _columns_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="columns.proto")
    message = file.message_type.add(name="Columns")
    for name in ("input", "output", "name"):
        number = NodeProto.DESCRIPTOR.fields_by_name[name].number
        message.field.add(name=name, number=number, label="LABEL_REPEATED", type="TYPE_STRING")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Columns"))


_Columns = _columns_class()
_SPELLING_END = NodeProto(doc_string=END).SerializeToString()
_NODE_END = NodeProto(input=[END], output=[END]).SerializeToString() + _SPELLING_END


def node_columns(nodes: Sequence[NodeProto]) -> NodeColumns:
    # Reading a field from Python costs a microsecond, which dominates for a large graph. So parse all
    # the nodes as one message that knows only the names: protobuf appends to repeated fields, and keeps
    # the fields that it does not know in their order.
    columns = _Columns.FromString(_NODE_END.join([*map(NodeProto.SerializeToString, nodes), b""]))
    inputs, outputs = columns.input[:], columns.output[:]
    for field in ("input", "output", "name"):
        columns.ClearField(field)
    return NodeColumns(inputs, outputs, columns.SerializeToString().split(_SPELLING_END)[:-1])
