"""Taking many messages apart at once.

Reading a field from Python costs up to a microsecond, which dominates for a large graph. So the messages
are joined and parsed as one, of a type that knows only a few of their fields: protobuf appends to repeated
fields, and keeps the fields that it does not know in their order.
"""

import os
from collections.abc import Sequence
from typing import Any

import attrs
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from onnx import NodeProto, TensorProto

# Random, so that no model can hold it. It never reaches a report.
END = os.urandom(8).hex()


@attrs.frozen
class NodeColumns:
    """In `inputs` and `outputs`, `END` follows the names of each node.

    `spellings` holds what is left of each node without its names, serialised.
    """

    inputs: list[str]
    outputs: list[str]
    spellings: list[bytes]


def node_columns(nodes: Sequence[NodeProto]) -> NodeColumns:
    columns = _joined(_NodeNames, nodes, NodeProto(input=[END], output=[END], doc_string=END))
    return NodeColumns(columns.input[:], columns.output[:], _remainders(columns, NodeProto(doc_string=END)))


def tensor_headers(tensors: Sequence[TensorProto]) -> list[bytes]:
    """What is left of each tensor without its name and raw data, serialised."""
    end = TensorProto(doc_string=END)
    return _remainders(_joined(_TensorContents, tensors, end), end)


def _joined(columns_type: Any, messages: Sequence[Any], end: Any) -> Any:
    serialised = map(type(end).SerializeToString, messages)
    return columns_type.FromString(end.SerializeToString().join([*serialised, b""]))


def _remainders(columns: Any, end: Any) -> list[bytes]:
    for field in columns.DESCRIPTOR.fields:
        columns.ClearField(field.name)
    rest: bytes = columns.SerializeToString()
    remainders = rest.split(end.SerializeToString())[:-1]
    # Most are alike. Sharing one object among those saves memory, and makes them quick to compare.
    shared: dict[bytes, bytes] = {}
    return list(map(shared.setdefault, remainders, remainders))


def _columns_type(message_type: Any, *names: str) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="columns.proto")
    message = file.message_type.add(name="Columns")
    for field in map(message_type.DESCRIPTOR.fields_by_name.get, names):
        message.field.add(name=field.name, number=field.number, label="LABEL_REPEATED", type=field.type)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Columns"))


_NodeNames = _columns_type(NodeProto, "input", "output", "name")
_TensorContents = _columns_type(TensorProto, "name", "raw_data")
