"""Turning a file, Hub name or live object into a `Model`."""

import io
import itertools
import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, parser

from mldiff import Context, InputError, Source
from mldiff_plugins.onnx.storage.claims import LOADER, is_text_syntax
from mldiff_plugins.onnx.storage.files import DataFile, DataFolder, MemoryFile
from mldiff_plugins.onnx.storage.model import Model, tensor_protos
from mldiff_plugins.onnx.storage.scan import LARGE_BYTES, MAX_NESTING, leave_note, read_structure


def load_model(source: Source, context: Context | None = None) -> Model:
    """The model in `source`, whose external data has been found, measured and protected."""
    if source.scheme:
        model = _from_hub(source)
    elif source.path is not None:
        model = _from_file(source)
    else:
        model = _from_object(source)
    if context is not None and model.folder is not None:
        for file in model.folder.files.values():
            context.protect(file.path)
    return model


def _from_hub(source: Source) -> Model:
    from mldiff.toolkit.hub import HubName

    if source.scheme != "hf":
        raise InputError(f"{source.name}: no such file or folder")
    hub = HubName.of(source)
    if source.suffix not in LOADER.suffixes:
        raise InputError(
            f"{source.name}: name a model in the repository, as in hf:{hub.repo}/onnx/model.onnx"
        )
    path = hub.fetch(hub.path)
    local = Source(source.name, path=path, encoding=source.encoding)
    local.refuse_placeholder()
    folder = posixpath.dirname(hub.path)
    return _from_file(local, lambda location: hub.fetch(posixpath.normpath(posixpath.join(folder, location))))


def _from_file(source: Source, fetch: Callable[[str], Path] | None = None) -> Model:
    assert source.path is not None
    folder = DataFolder(source.path, source.name, fetch)
    try:
        file = DataFile.at(source.path.resolve(), source.name)
        if is_text_syntax(source):
            return _checked(source, _parse_text(source).SerializeToString(), folder=folder)
        with file.path.open("rb") as stream:
            structure = read_structure(stream, file.size)
    except OSError as error:
        raise InputError.from_os_error(error, source.name) from error
    except DecodeError as error:
        raise _not_a_model(source, error) from error
    return _checked(source, structure, file=file, folder=folder)


def _parse_text(source: Source) -> ModelProto:
    from mldiff.toolkit.lines import read_text

    text = read_text(source)
    # Older versions of onnx stop at a NUL, recurse without a limit, and let C++'s errors through.
    if "\0" in text:
        raise _not_text_syntax(source, "it holds a NUL character")
    steps = (1 if bracket in "({" else -1 for bracket in re.findall(r"[(){}]", text))
    if max(itertools.accumulate(steps), default=0) > MAX_NESTING:
        raise _not_text_syntax(source, f"it is nested more than {MAX_NESTING} deep")
    try:
        return parser.parse_model(text)
    except (parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        # The context is the whole line, which may hold a whole tensor.
        lines = [line.strip() for line in reason.splitlines() if not line.startswith("Error context")]
        raise _not_text_syntax(source, " ".join(lines)[:300]) from error


def _not_text_syntax(source: Source, reason: str) -> InputError:
    return InputError(f"{source.name}: is not valid ONNX text: {reason}")


def _from_object(source: Source) -> Model:
    """Works on a copy, so that neither side can change the other's model."""
    copy = ModelProto()
    if isinstance(source.value, bytes):
        copy = _parse(source, source.value)
    elif isinstance(source.value, ModelProto):
        copy.CopyFrom(source.value)
    else:
        raise InputError(f"{source.name}: is not an onnx.ModelProto")
    values = io.BytesIO()
    for tensor in tensor_protos(copy):
        if raw := tensor.raw_data:
            # A tensor that is marked for saving as external data still holds its values.
            tensor.ClearField("data_location")
        if len(raw) >= LARGE_BYTES:
            leave_note(tensor, "raw_data", values.tell(), values.write(raw))
            tensor.ClearField("raw_data")
    # Protobuf frees the cleared values only with the whole message.
    return _checked(source, copy.SerializeToString(), file=MemoryFile(values.getvalue(), source.name))


def _checked(source: Source, structure: bytes, **places: Any) -> Model:
    model = Model(source, _parse(source, structure), **places)
    if not model.proto.HasField("graph"):
        raise _not_a_model(source, "it has no graph")
    # Each external tensor has this key, so most models need no walk over their nodes.
    if b"location" in structure:
        for tensor in tensor_protos(model.proto):
            if tensor.data_location == TensorProto.EXTERNAL:
                model.tensor(tensor)
    return model


def _parse(source: Source, serialised: bytes) -> ModelProto:
    try:
        return ModelProto.FromString(serialised)
    except DecodeError as error:
        raise _not_a_model(source, error) from error


def _not_a_model(source: Source, reason: object) -> InputError:
    return InputError(f"{source.name}: is not a readable ONNX model: {reason}")
