"""The artifact of kind `onnx`: a model's structure in memory, and checked access to its tensors."""

import math
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, SparseTensorProto, TensorProto, helper

from mldiff import InputError, Source
from mldiff_plugins.onnx.storage.elements import ElementType, element_type
from mldiff_plugins.onnx.storage.files import DataFile, DataFolder, MemoryFile
from mldiff_plugins.onnx.storage.payloads import Extent, Payload, Varints, typed_to_raw
from mldiff_plugins.onnx.storage.scan import NOTE_KEY, NUMBER_FIELDS, read_note
from mldiff_plugins.onnx.storage.tensors import Numbers, Sparse, Strings, Tensor

MAX_ELEMENTS = 2**40
MAX_RANK = 64  # numpy's.

VALUE_FIELDS = frozenset({*NUMBER_FIELDS, "string_data"})
# What `Tensor.equals` and `Tensor.storage` cover. The other fields of a TensorProto only describe it.
TENSOR_FIELDS = VALUE_FIELDS | {"dims", "data_type", "data_location", "external_data"}

_CONSTANT_TYPES = {"float": TensorProto.FLOAT, "int": TensorProto.INT64, "string": TensorProto.STRING}


class _BadTensorError(Exception):
    """The message is a clause that follows the tensor's name."""


@attrs.frozen(eq=False)
class Model:
    """A loaded model. Never change `proto`, and read its tensors only through `tensor`.

    `file` holds its large inline values, and `folder` its external ones. `keep` is any object that must
    live as long as the model, such as the temporary folder that it is in.
    """

    source: Source
    proto: ModelProto = attrs.field(repr=False)
    file: DataFile | MemoryFile | None = None
    folder: DataFolder | None = None
    keep: object = None

    @property
    def name(self) -> str:
        return self.source.name

    def tensor(self, proto: TensorProto | SparseTensorProto) -> Tensor:
        """The values of a tensor of this model, or of a copy of one. A malformed one is an `InputError`."""
        try:
            return self._dense(proto) if isinstance(proto, TensorProto) else self._sparse(proto)
        except _BadTensorError as error:
            name = (proto if isinstance(proto, TensorProto) else proto.values).name
            raise InputError(f"{self.name}: tensor {name!r} {error}") from None

    def constant(self, node: NodeProto) -> Tensor | None:
        """The value of a Constant node, or None if it is not given outright, as in a function's body."""
        if len(node.attribute) != 1 or (attribute := node.attribute[0]).ref_attr_name:
            return None
        if attribute.name == "value" and attribute.HasField("t"):
            return self.tensor(attribute.t)
        if attribute.name == "sparse_value" and attribute.HasField("sparse_tensor"):
            return self.tensor(attribute.sparse_tensor)
        spelling = AttributeProto.AttributeType.Name(attribute.type).lower()
        code = _CONSTANT_TYPES.get(spelling.removesuffix("s"))
        if code is None or attribute.name != f"value_{spelling}":
            return None
        value = helper.get_attribute_value(attribute)
        values, dims = (value, [len(value)]) if isinstance(value, list) else ([value], [])
        proto = TensorProto(data_type=code, dims=dims)
        getattr(proto, helper.tensor_dtype_to_field(code)).extend(values)
        return self.tensor(proto)

    def _dense(self, proto: TensorProto) -> Tensor:
        element = element_type(proto.data_type)
        if element is None:
            raise _BadTensorError(f"has data type {proto.data_type}, which the installed onnx does not know")
        shape = _checked_shape(proto)
        size = math.prod(shape)
        held = {field.name: value for field, value in proto.ListFields() if field.name in VALUE_FIELDS}
        if element.field == "string_data":
            if len(held) > bool(size) or len(proto.string_data) != size or proto.data_location:
                raise _BadTensorError(f"does not hold the {size:,} strings that its shape declares")
            return Strings(proto.name, element, shape, list(proto.string_data))
        needed = element.byte_count(size)
        storage, payload = self._payload(proto, held, element, needed)
        if len(payload) != needed:
            raise _BadTensorError(
                f"holds {len(payload):,} bytes, but {element.name}{list(shape)} takes {needed:,}"
            )
        return Numbers(proto.name, element, shape, storage, payload)

    def _payload(
        self, proto: TensorProto, held: dict[str, Any], element: ElementType, needed: int
    ) -> tuple[str, Payload]:
        if proto.data_location == TensorProto.EXTERNAL:
            return "external", self._external(proto, needed)
        fields = [*held.items(), *self._left_on_disk(proto)] if proto.external_data else list(held.items())
        if len(fields) > 1:
            fields = [(field, values) for field, values in fields if len(values)]
        field, values = fields[0] if fields else (element.field, b"")
        if len(fields) > 1 or field not in ("raw_data", element.field):
            names = " and ".join(field for field, _ in fields)
            raise _BadTensorError(f"is {element.name}, but has values in {names}")
        if field == "raw_data":
            return "raw", values
        if not isinstance(values, Extent):
            return "typed", typed_to_raw(values or [], element)
        return "typed", values if field in ("float_data", "double_data") else Varints(values, element)

    def _left_on_disk(self, proto: TensorProto) -> Iterator[tuple[str, Extent]]:
        for entry in proto.external_data:
            if entry.key == NOTE_KEY and self.file:
                note = read_note(entry.value)
                if note is None or note[1] + note[2] > self.file.size:
                    raise _BadTensorError(f"has the reserved external data key {NOTE_KEY!r}")
                yield note[0], Extent(self.file, *note[1:])

    def _external(self, proto: TensorProto, needed: int) -> Extent:
        if self.folder is None:
            raise _BadTensorError("is in external data: pass the model's path, or load it with its data")
        entries = {entry.key: entry.value for entry in proto.external_data}
        location = entries.get("location")
        if not isinstance(location, str):
            raise _BadTensorError("is external, but names no file")
        file = self.folder.file(location)
        offset, length = _count(entries, "offset"), _count(entries, "length") or needed
        if offset + length > file.size:
            raise _BadTensorError(
                f"ends at byte {offset + length:,} of {location!r}, which has only {file.size:,}"
            )
        return Extent(file, offset, length)

    def _sparse(self, proto: SparseTensorProto) -> Tensor:
        shape = _checked_shape(proto)
        values = self._dense(proto.values)
        if values.size == 0:
            return Sparse(values, shape, np.empty(0, np.int64))
        indices = self._dense(proto.indices)
        # The checker wants int64, but onnxruntime writes the narrowest integers that fit.
        if indices.element.dtype.kind not in "iu" or indices.shape not in {
            (values.size,),
            (values.size, len(shape)),
        }:
            raise _BadTensorError(f"has {values.size:,} sparse values, but its indices are {indices}")
        axes = shape if len(indices.shape) == 2 else (math.prod(shape),)
        try:
            places = np.ravel_multi_index(tuple(indices.array().reshape(values.size, -1).T), axes)
        except (ValueError, TypeError):
            raise _BadTensorError("has a sparse index outside its shape") from None
        if (np.diff(places) <= 0).any():
            raise _BadTensorError("has sparse indices that are repeated or out of order")
        return Sparse(values, shape, np.asarray(places))


def _checked_shape(proto: TensorProto | SparseTensorProto) -> tuple[int, ...]:
    shape = tuple(proto.dims)
    if len(shape) > MAX_RANK:
        raise _BadTensorError(f"has {len(shape):,} dimensions; the limit is {MAX_RANK}")
    if shape and min(shape) < 0:
        raise _BadTensorError(f"has a negative dimension: {list(shape)}")
    if math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise _BadTensorError(f"declares the shape {list(shape)}; the limit is {MAX_ELEMENTS:,} elements")
    return shape


def _count(entries: dict[str, str], key: str) -> int:
    text = entries.get(key) or "0"
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise _BadTensorError(f"has the external data {key} {text[:40]!r}, which is not a count of bytes")
    return int(text)


def tensor_protos(message: Any) -> Iterator[TensorProto]:
    """Every TensorProto in a model, graph, function or node, however deep."""
    pending = [message]
    while pending:
        message = pending.pop()
        if isinstance(message, TensorProto):
            yield message
        elif isinstance(message, NodeProto):  # By far the most common, and most have no attribute.
            pending += message.attribute
        else:
            for field, value in message.ListFields():
                if field.message_type is not None and field.message_type.name in _TENSOR_HOLDERS:
                    pending += reversed(value) if hasattr(value, "extend") else [value]


_TENSOR_HOLDERS = {
    f"{name}Proto"
    for name in ("Graph", "Function", "TrainingInfo", "Node", "Attribute", "SparseTensor", "Tensor")
}
