"""Handing a model to the runtime with its weights left on disk."""

import os
from pathlib import Path

from onnx import ModelProto, TensorProto

from mldiff_plugins.onnx.storage.export import with_external_data
from mldiff_plugins.onnx.storage.files import DataFile
from mldiff_plugins.onnx.storage.model import Model, tensor_protos
from mldiff_plugins.onnx.storage.payloads import Extent
from mldiff_plugins.onnx.storage.scan import LARGE_BYTES
from mldiff_plugins.onnx.storage.tensors import Numbers


def mapped(model: Model, spare_file: Path) -> tuple[ModelProto, Path]:
    """The same model with its large tensors as external data, and the folder that their locations are in.

    They point into the files that hold them already, even if that is the model's own. The runtime maps
    those, so a session opens in milliseconds at any size. A model that is in no file goes to `spare_file`.
    """
    if not isinstance(model.file, DataFile):
        return with_external_data(model, model.proto, spare_file), spare_file.parent
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    files = [model.file, *(model.folder.files.values() if model.folder else ())]
    folder = Path(os.path.commonpath([file.path.parent for file in files]))
    for stored in tensor_protos(proto):
        if stored.external_data and isinstance(tensor := model.tensor(stored), Numbers):
            _point(stored, tensor, folder)
    return proto, folder


def _point(stored: TensorProto, tensor: Numbers, folder: Path) -> None:
    place = tensor.payload
    stored.CopyFrom(TensorProto(name=stored.name, data_type=stored.data_type, dims=stored.dims))
    # The runtime needs shapes and axes inline, to infer from them.
    if isinstance(place, Extent) and isinstance(place.file, DataFile) and len(place) >= LARGE_BYTES:
        stored.data_location = TensorProto.EXTERNAL
        stored.external_data.add(key="location", value=place.file.path.relative_to(folder).as_posix())
        stored.external_data.add(key="offset", value=str(place.offset))
        stored.external_data.add(key="length", value=str(place.length))
    else:
        stored.raw_data = place[:]
