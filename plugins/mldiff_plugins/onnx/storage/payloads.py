"""Where a tensor's values are, read as ranges of the bytes that `raw_data` would hold."""

import functools
from typing import Any

import attrs
import numpy as np
from google.protobuf.message import DecodeError
from onnx import TensorProto

from mldiff import InputError
from mldiff_plugins.onnx.storage.elements import Array, ElementType
from mldiff_plugins.onnx.storage.files import DataFile, MemoryFile
from mldiff_plugins.onnx.storage.scan import sized_field

FIELD_DTYPES = {
    "float_data": "<f4",
    "double_data": "<f8",
    "int32_data": "<i4",
    "int64_data": "<i8",
    "uint64_data": "<u8",
}
_BLOCK_BYTES = 1 << 16


@attrs.frozen
class Extent:
    """A run of bytes in a file, which is sliced like `bytes`."""

    file: DataFile | MemoryFile
    offset: int
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self.length)
        return self.file.read(self.offset + start, stop - start)


@attrs.frozen(slots=False)
class Varints:
    """An integer field on disk, sliced like the raw data that it stands for.

    Its numbers vary in length, so a count of those that end in each block says where to read.
    """

    encoded: Extent
    element: ElementType

    def __len__(self) -> int:
        return -(-int(self._counts[-1]) * self._bits // 8)

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(len(self))
        first, last = start * 8 // self._bits, min(-(-stop * 8 // self._bits), int(self._counts[-1]))
        field = TensorProto.DESCRIPTOR.fields_by_name[self.element.field]
        try:
            parsed = TensorProto.FromString(
                sized_field(field.number, self.encoded[self._offset(first) : self._offset(last)])
            )
        except DecodeError as error:
            raise self._corrupt() from error
        return typed_to_raw(getattr(parsed, field.name), self.element)

    def _corrupt(self) -> InputError:
        return InputError(f"{self.encoded.file.name}: a tensor's {self.element.field} is corrupt")

    @property
    def _bits(self) -> int:
        """Bits of raw data to a number."""
        return 8 if self.element.bits in (2, 4) else self.element.bits

    @functools.cached_property
    def _counts(self) -> Array:
        if self.encoded[-1:] >= b"\x80":
            raise self._corrupt()
        blocks = range(-(-len(self.encoded) // _BLOCK_BYTES))
        return np.cumsum([0, *(np.count_nonzero(self._last_bytes(block)) for block in blocks)])

    def _last_bytes(self, block: int) -> Array:
        start = block * _BLOCK_BYTES
        return np.frombuffer(self.encoded[start : start + _BLOCK_BYTES], np.uint8) < 0x80

    def _offset(self, index: int) -> int:
        """Where the number `index` starts: after the last byte of the one before."""
        if index == 0:
            return 0
        block = int(np.searchsorted(self._counts, index)) - 1
        ends = np.flatnonzero(self._last_bytes(block))
        return block * _BLOCK_BYTES + int(ends[index - 1 - self._counts[block]]) + 1


Payload = bytes | Extent | Varints


def typed_to_raw(numbers: Any, element: ElementType) -> bytes:
    return element.raw(np.array(numbers, FIELD_DTYPES[element.field]))
