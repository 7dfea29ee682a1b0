"""Numbering tensors, so that two share a number only if they were compared in full and found equal."""

import collections
import itertools
from collections.abc import Hashable, Iterator, Sequence

import xxhash
from onnx import SparseTensorProto, TensorProto

from mldiff_plugins.onnx.storage.elements import Array, canonical_bytes
from mldiff_plugins.onnx.storage.model import TENSOR_FIELDS, Model
from mldiff_plugins.onnx.storage.tensors import Numbers, Tensor
from mldiff_plugins.onnx.structure.protos import NOTES, Fields, other_fields

_SMALL_ELEMENTS = 1024
_FEW = 4
_TENSOR_FIELDS = NOTES | TENSOR_FIELDS


class Values:
    """A small tensor is looked up by its very bytes. For any other, a hash finds those to compare it with."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._small = collections.defaultdict[Hashable, int](self._numbers.__next__)
        self._large: dict[Hashable, list[tuple[Tensor, int]]] = {}

    def number(self, tensor: Tensor) -> int:
        if tensor.size <= _SMALL_ELEMENTS and _is_canonical(values := tensor.flat(0, tensor.size)):
            return self._small[tensor.element.code, tensor.shape, values.tobytes()]
        for known in self._candidates(tensor):
            for other, number in known:
                if other.equals(tensor):
                    return number
        known.append((tensor, next(self._numbers)))
        return known[-1][1]

    def _candidates(self, tensor: Tensor) -> Iterator[list[tuple[Tensor, int]]]:
        known = self._large.setdefault(tensor.fingerprint, [])
        yield known
        # Many tensors may differ only outside the sample that a fingerprint reads.
        if len(known) == _FEW:
            yield self._large.setdefault((tensor.fingerprint, _digest(tensor)), [])

    def read_all(
        self, model: Model, protos: Sequence[TensorProto], headers: list[bytes]
    ) -> list[tuple[Tensor, int, Fields]]:
        """Each tensor with its number and details. Of those with one header, only one is checked."""
        raws = [proto.raw_data for proto in protos]
        alike: dict[tuple[bytes, int], list[int]] = {}
        for row, key in enumerate(zip(headers, map(len, raws), strict=True)):
            alike.setdefault(key, []).append(row)
        found = {}
        for rows in alike.values():
            first, details = model.tensor(protos[rows[0]]), tensor_details(protos[rows[0]])
            element, shape = first.element, first.shape
            if _are_plain(first, [raws[row] for row in rows]):
                for row in rows:
                    tensor: Tensor = Numbers(protos[row].name, element, shape, "raw", raws[row])
                    found[row] = tensor, self._small[element.code, shape, raws[row]], details
            else:
                for row in rows:
                    tensor = model.tensor(protos[row])
                    found[row] = tensor, self.number(tensor), details
        return [found[row] for row in range(len(protos))]


def tensor_details(proto: TensorProto | SparseTensorProto) -> Fields:
    """Whatever a tensor holds besides its values and its notes, which is nearly always nothing."""
    if isinstance(proto, TensorProto):
        return other_fields(proto, _TENSOR_FIELDS)
    own = other_fields(proto, ("values", "indices", "dims"))
    return (*own, *tensor_details(proto.values), *tensor_details(proto.indices))


def _are_plain(first: Tensor, raws: list[bytes]) -> bool:
    """Whether the raw data of tensors like `first` is what `number` would look each of them up by."""
    if not raws[0] or first.storage != "raw" or first.size > _SMALL_ELEMENTS or first.element.bits < 8:
        return False
    return _is_canonical(first.element.unpack(b"".join(raws), first.size * len(raws)))


def _is_canonical(values: Array) -> bool:
    """Whether only these very bytes are equal values, which is not so with a NaN or with strings."""
    return canonical_bytes(values) == values.tobytes()


def _digest(tensor: Tensor) -> int:
    digest = xxhash.xxh3_64()
    for chunk in tensor.chunks():
        digest.update(canonical_bytes(chunk))
    return digest.intdigest()
