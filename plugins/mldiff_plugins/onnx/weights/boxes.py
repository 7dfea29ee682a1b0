"""Reading rectangular parts of a tensor, so that even a transposed one is compared in flat memory."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import attrs
import numpy as np

from mldiff_plugins.onnx.storage.elements import Array
from mldiff_plugins.onnx.storage.tensors import CHUNK_ELEMENTS, Tensor

Box = tuple[range, ...]
Shape = tuple[int, ...]

_TILE_ELEMENTS = 1 << 19
_MOST_READ_PER_ELEMENT = 16


class Values(Protocol):
    """An array that is read a box at a time."""

    @property
    def shape(self) -> Shape: ...

    def read(self, box: Box) -> Array: ...


@attrs.frozen
class Stored:
    """A tensor's own elements, under any `shape` of its size."""

    tensor: Tensor
    shape: Shape

    def read(self, box: Box) -> Array:
        lengths = [len(side) for side in box]
        count = math.prod(lengths)
        if count == self.tensor.size:
            return self.tensor.flat(0, count).reshape(lengths)
        # What lies between the box's two ends on its first long axis is one run of the tensor.
        axis = next((axis for axis, length in enumerate(lengths) if length > 1), len(box) - 1)
        run = (*lengths[: axis + 1], *self.shape[axis + 1 :])
        span = math.prod(run)
        if span == count or span <= min(_TILE_ELEMENTS, _MOST_READ_PER_ELEMENT * count):
            start = sum(box[outer].start * math.prod(self.shape[outer + 1 :]) for outer in range(axis + 1))
            inner = [slice(side.start, side.stop) for side in box[axis + 1 :]]
            return self.tensor.flat(start, start + span).reshape(run)[(*[slice(None)] * (axis + 1), *inner)]
        halves = box[axis][: lengths[axis] // 2], box[axis][lengths[axis] // 2 :]
        return np.concatenate([self.read((*box[:axis], half, *box[axis + 1 :])) for half in halves], axis)


@attrs.frozen
class Transposed:
    """`values` with its axes in the order `perm`, as in numpy."""

    values: Values
    perm: Shape

    @property
    def shape(self) -> Shape:
        return tuple(self.values.shape[axis] for axis in self.perm)

    def read(self, box: Box) -> Array:
        return self.values.read(tuple(box[axis] for axis in inverse(self.perm))).transpose(self.perm)


def inverse(perm: Sequence[int]) -> Shape:
    return tuple(perm.index(axis) for axis in range(len(perm)))


def boxes(shape: Shape, *sides: Values) -> Iterator[Box]:
    """Boxes that cover `shape`: runs of whole rows, or squarish tiles if a side is transposed."""
    if 0 < math.prod(shape) <= CHUNK_ELEMENTS:
        return iter([tuple(map(range, shape))])
    lengths = [max(length, 1) for length in shape]
    if any(isinstance(side, Transposed) for side in sides):
        while math.prod(lengths) > _TILE_ELEMENTS:
            longest = lengths.index(max(lengths))
            lengths[longest] = -(-lengths[longest] // 2)
    else:
        for axis in range(len(lengths)):
            lengths[axis] = max(1, min(lengths[axis], CHUNK_ELEMENTS // math.prod(lengths[axis + 1 :])))
    cuts = [
        [range(start, min(start + step, whole)) for start in range(0, whole, step)]
        for whole, step in zip(shape, lengths, strict=True)
    ]
    return itertools.product(*cuts)
