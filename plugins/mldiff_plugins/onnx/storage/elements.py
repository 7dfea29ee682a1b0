"""ONNX's element types: how each is laid out in bytes, and when two elements are the same."""

import functools
from typing import Any

import attrs
import numpy as np
import numpy.typing as npt
from onnx import TensorProto, helper

Array = npt.NDArray[Any]


@attrs.frozen(eq=False)
class ElementType:
    """`bits` is an element's width in raw data, and `field` holds the elements when they are typed."""

    code: int
    name: str
    dtype: np.dtype[Any]
    bits: int
    field: str
    is_float: bool

    def byte_count(self, count: int) -> int:
        return -(-count * self.bits // 8)

    def unpack(self, raw: bytes, count: int) -> Array:
        """The first `count` elements of raw data, one to an item."""
        if self.bits >= 8:
            return np.frombuffer(raw, self.dtype, count)
        # Narrow elements are one stream of bits, lowest first: cut each out of the two bytes it may touch.
        data = np.frombuffer(raw + bytes(3), np.uint8)
        byte_pairs = data[:-1] | data[1:].astype(np.uint16) << 8
        group = 8 // np.gcd(8, self.bits)
        codes = np.empty(count, np.uint8)
        for place in range(group):
            byte, shift = divmod(place * self.bits, 8)
            holders = byte_pairs[byte :: group * self.bits // 8][: len(codes[place::group])]
            codes[place::group] = holders >> shift & (1 << self.bits) - 1
        return codes.view(self.dtype)

    def raw(self, typed: Array) -> bytes:
        """The raw data for the numbers of this type's `field`, which are bit patterns for narrow floats."""
        if typed.dtype.kind == "f":
            return typed.tobytes()
        codes = typed.astype(f"<u{max(1, self.bits // 8)}")
        if self.bits == 6:  # The narrower types come packed already.
            stream = np.unpackbits(codes[:, None], axis=1, count=6, bitorder="little")
            return np.packbits(stream, bitorder="little").tobytes()
        return codes.tobytes()


@functools.cache
def element_type(code: int) -> ElementType | None:
    """The type with this `TensorProto.DataType`, if the installed onnx knows it."""
    if code not in helper.get_all_tensor_dtypes():
        return None
    dtype = helper.tensor_dtype_to_np_dtype(code)
    name = TensorProto.DataType.Name(code).lower()
    name = {"float": "float32", "double": "float64"}.get(name, name)
    narrow = {"int2": 2, "int4": 4, "float4": 4, "float6": 6}.get(name.removeprefix("u").split("e")[0])
    bits = narrow or 8 * dtype.itemsize
    return ElementType(code, name, dtype, bits, helper.tensor_dtype_to_field(code), is_float(dtype))


@functools.cache
def is_float(dtype: np.dtype[Any]) -> bool:
    # The narrow types of ml_dtypes have no numpy kind of their own.
    return "float" in dtype.name or dtype.kind == "c"


def differing(a: Array, b: Array) -> npt.NDArray[np.bool_]:
    """Where two flat arrays of one type differ. Any NaN equals any NaN, and -0.0 is not 0.0."""
    if a.dtype.kind == "c":
        real = a.real.dtype
        return np.asarray(
            differing(*(np.ascontiguousarray(side).view(real) for side in (a, b))).reshape(-1, 2).any(axis=1)
        )
    if not is_float(a.dtype):
        return np.asarray(a != b)
    bits = f"u{a.itemsize}"
    unequal: npt.NDArray[np.bool_] = a.view(bits) != b.view(bits)
    if np.count_nonzero(unequal) and np.count_nonzero(missing := _nans(a)):
        unequal &= ~(missing & _nans(b))
    return unequal


def _nans(values: Array) -> Array:
    if values.dtype.isbuiltin == 1:
        return np.asarray(np.isnan(values))
    with np.errstate(invalid="ignore"):  # ml_dtypes warns of a signalling NaN.
        return np.asarray(np.isnan(values))


def canonical_bytes(values: Array) -> bytes:
    """Bytes that are equal for flat arrays of one type just when no element differs."""
    if values.dtype.kind == "O":
        return repr(values.tolist()).encode()
    if values.dtype.kind == "c":
        values = values.view(values.real.dtype)
    if is_float(values.dtype) and np.count_nonzero(missing := _nans(values)):
        return missing.tobytes() + values[~missing].tobytes()
    return values.tobytes()
