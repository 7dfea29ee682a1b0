"""Making a loaded model, or a cut of one, whole again for a runtime or a file."""

from collections.abc import Iterator
from pathlib import Path

from onnx import ModelProto, TensorProto

from mldiff_plugins.onnx.storage.model import VALUE_FIELDS, Model, tensor_protos
from mldiff_plugins.onnx.storage.scan import LARGE_BYTES
from mldiff_plugins.onnx.storage.tensors import Numbers, chunk_bounds

_ALIGNMENT = 4096


def value_bytes(model: Model, proto: ModelProto) -> int:
    """The size of the numbers in `proto`, whose tensors were copied from `model.proto`."""
    return sum(len(tensor.payload) for _, tensor in _numbers(model, proto))


def with_inline_data(model: Model, proto: ModelProto) -> ModelProto:
    """A copy of `proto` that holds all its values. Protobuf cannot serialise one of over 2 GB."""
    copy = _copy(proto)
    for stored, tensor in _numbers(model, copy):
        _clear_values(stored)
        stored.raw_data = tensor.payload[:]
    return copy


def with_external_data(model: Model, proto: ModelProto, data_path: Path) -> ModelProto:
    """A copy of `proto` whose large values are written to `data_path`; save it in the same folder."""
    copy = _copy(proto)
    with data_path.open("wb") as data:
        for stored, tensor in _numbers(model, copy):
            _clear_values(stored)
            # Runtimes need shapes and axes inline, to infer from them.
            if len(tensor.payload) < LARGE_BYTES:
                stored.raw_data = tensor.payload[:]
                continue
            data.write(bytes(-data.tell() % _ALIGNMENT))
            stored.data_location = TensorProto.EXTERNAL
            place = {"location": data_path.name, "offset": data.tell(), "length": len(tensor.payload)}
            for key, value in place.items():
                stored.external_data.add(key=key, value=str(value))
            data.writelines(tensor.raw(*bounds) for bounds in chunk_bounds(tensor.size))
    return copy


def _copy(proto: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(proto)
    return copy


def _numbers(model: Model, proto: ModelProto) -> Iterator[tuple[TensorProto, Numbers]]:
    for stored in tensor_protos(proto):
        if isinstance(tensor := model.tensor(stored), Numbers):
            yield stored, tensor


def _clear_values(stored: TensorProto) -> None:
    for field in (*VALUE_FIELDS, "data_location", "external_data"):
        stored.ClearField(field)
