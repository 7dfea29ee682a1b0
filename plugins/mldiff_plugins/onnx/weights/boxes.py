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
_MOST_READ_PER_ELEMENT = 8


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
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(box))]
        start = sum(side.start * stride for side, stride in zip(box, strides, strict=True))
        span = 1 + sum((length - 1) * stride for length, stride in zip(lengths, strides, strict=True))
        if span == count:
            return self.tensor.flat(start, start + count).reshape(lengths)
        if span <= min(_TILE_ELEMENTS, _MOST_READ_PER_ELEMENT * count):
            steps = np.ix_(*(np.arange(n) * stride for n, stride in zip(lengths, strides, strict=True)))
            return np.asarray(self.tensor.flat(start, start + span)[sum(steps)])
        axis = next(axis for axis, length in enumerate(lengths) if length > 1)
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
