"""`--inputs`: an .npz file, an ONNX test-data folder, or dicts of arrays."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import ModelProto, SequenceProto, TensorProto

from mldiff import Context, InputError, Source
from mldiff_plugins.onnx.run.inputs.slots import Slot, Slots
from mldiff_plugins.onnx.storage.elements import Array, is_float
from mldiff_plugins.onnx.storage.model import Model

# Values are known by an input's name, or else by its position.
Unchecked = Mapping[str | int, Any]


def read_inputs(given: object, slots: Slots, context: Context) -> list[dict[str, Any]]:
    """Each set of inputs in `given`, by slot name, in the slots' types."""
    source = context.source(given)
    source.refuse_placeholder()
    return [_checked(values, slots, source.name) for values in _sets(source, slots, context)]


def _sets(source: Source, slots: Slots, context: Context) -> list[Unchecked]:
    if source.path is not None:
        return _from_folder(source, slots, context) if source.path.is_dir() else [_from_numpy(source)]
    sets = source.value if isinstance(source.value, list | tuple) else [source.value]
    if not sets or not all(isinstance(values, Mapping) for values in sets):
        raise InputError(
            f"--inputs is an .npz file, a test-data folder, a dict or a list of dicts, not {source.name}"
        )
    return list(sets)


def _from_numpy(source: Source) -> Unchecked:
    assert source.path is not None
    if not source.head.startswith((b"PK", b"\x93NUMPY")):
        raise InputError(f"{source.name}: is not an .npz file; write one with numpy.savez(FILE, NAME=array)")
    try:
        with source.path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (
        OSError,
        ValueError,
        EOFError,
        MemoryError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        cause = "it holds pickled objects, which are never loaded" if "pickle" in str(error) else error
        raise InputError(f"{source.name}: cannot be read: {cause}") from error
    # numpy.savez gives these names to arrays that it is passed with none.
    return {
        int(name[4:]) if re.fullmatch(r"arr_\d+", name) else name: array for name, array in arrays.items()
    }


def _from_folder(source: Source, slots: Slots, context: Context) -> list[Unchecked]:
    assert source.path is not None
    folders = [folder for _, folder in _numbered(source.path, r"test_data_set_(\d+)")] or [source.path]
    sets: list[Unchecked] = []
    for folder in folders:
        files = _numbered(folder, r"input_(\d+)\.pb")
        if not files:
            raise InputError(f"{folder}: holds no input_0.pb, as an ONNX test-data folder does")
        sets.append(dict(_read_pb(context.source(path), position, slots) for position, path in files))
    return sets


def _numbered(folder: Path, pattern: str) -> list[tuple[int, Path]]:
    return sorted(
        (int(found[1]), path) for path in folder.iterdir() if (found := re.fullmatch(pattern, path.name))
    )


def _read_pb(source: Source, position: int, slots: Slots) -> tuple[str | int, Any]:
    assert source.path is not None
    source.refuse_placeholder()
    read_tensor = Model(source, ModelProto()).tensor
    is_sequence = position < len(slots.required) and slots.required[position].dtype is None
    try:
        if is_sequence:
            sequence = SequenceProto.FromString(source.path.read_bytes())
            return position, [read_tensor(item).array() for item in sequence.tensor_values]
        tensor = TensorProto.FromString(source.path.read_bytes())
    except DecodeError as error:
        raise InputError(f"{source.name}: is not a serialised ONNX tensor") from error
    return tensor.name if tensor.name in slots.all else position, read_tensor(tensor).array()


def _checked(values: Unchecked, slots: Slots, origin: str) -> dict[str, Any]:
    names: dict[str | int, str] = {name: name for name in slots.all}
    names |= slots.name_in_a | dict(enumerate(slot.name for slot in slots.required))
    known = {names[key]: value for key, value in values.items() if key in names}
    unknown = [key for key in values if key not in names]
    # Spare entries, as a tokenizer gives, are harmless. But one may be a misspelling of what is missing.
    if (unknown or not known) and any(slot.name not in known for slot in slots.required):
        fault = f"the models have no input {unknown[0]!r}" if unknown else "holds no arrays"
        raise InputError(
            f"{origin}: {fault}; their inputs are: {', '.join(slot.name for slot in slots.required)}"
        )
    return {
        name: _fitted(value, slots.all[name], f"{origin}: input {name!r}") for name, value in known.items()
    }


def _fitted(value: Any, slot: Slot, subject: str) -> Any:
    if slot.dtype is None:
        return value
    try:
        array = np.asarray(value)
        fitted = _converted(array, slot.dtype)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"{subject} must be {slot}: {error}") from error
    slot.checked(array.shape, subject)
    return fitted


def _converted(array: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "O":
        if array.dtype.kind not in "OSU":
            raise ValueError(f"it holds {array.dtype}, not text")
        texts = [item.decode() if isinstance(item, bytes) else str(item) for item in array.flat]
        return np.array(texts, object).reshape(array.shape)
    if array.dtype.kind in "OSU":
        raise ValueError("it does not hold numbers")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, copy=False)
    if not is_float(dtype) and not np.array_equal(converted, array):
        raise ValueError(f"its {array.dtype} values do not fit")
    return converted
