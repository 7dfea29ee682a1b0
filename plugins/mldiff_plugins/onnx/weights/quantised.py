"""The real numbers that a quantised tensor stands for."""

import math

import attrs
import numpy as np
from onnx import TensorProto

from mldiff_plugins.onnx.storage.elements import Array, element_type
from mldiff_plugins.onnx.storage.tensors import Numbers, Tensor
from mldiff_plugins.onnx.weights.boxes import Box, Shape, Stored, Transposed, Values

_PACKED_TYPES = {2: "UINT2", 4: "UINT4", 8: "UINT8"}


@attrs.frozen
class Quantisation:
    """`(q - zero_point) * scale`, for the whole tensor, along `axis`, or in blocks along it.

    With `bits`, codes and uint8 zero points are packed along the last axis, and the default zero point is
    the middle code. With `matrix`, the codes are MatMulNBits' layout of a weight of that shape, (K, N).
    """

    scale: Tensor
    zero_point: Tensor | None = None
    axis: int = 1
    block_size: int = 0
    bits: int = 0
    matrix: tuple[int, int] | None = None

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in (self.scale, self.zero_point) if tensor is not None]

    def __str__(self) -> str:
        if self.block_size:
            return f"in {f'{self.bits}-bit ' if self.bits else ''}blocks of {self.block_size}"
        return "per tensor" if all(t.size == 1 for t in self.tensors) else "per channel"


@attrs.frozen
class _Parameter:
    """A scale or zero point: each element of `grid` covers a block of the weight, `blocks` in size."""

    grid: Values
    blocks: Shape

    def read(self, box: Box) -> Array:
        """The parameter for each element of `box`, in a shape that broadcasts to it."""
        sides = list(zip(box, self.blocks, strict=True))
        cells = tuple(range(side.start // block, (side.stop - 1) // block + 1) for side, block in sides)
        values = self.grid.read(cells).astype(float)
        for axis, (side, block) in enumerate(sides):
            if 1 < len(cells[axis]) < len(side):
                values = values.take(np.arange(side.start, side.stop) // block - cells[axis].start, axis)
        return values


@attrs.frozen
class _Dequantised:
    codes: Values
    shape: Shape
    scale: _Parameter
    zero_point: _Parameter | int
    dtype: np.dtype

    def read(self, box: Box) -> Array:
        zero_point = self.zero_point if isinstance(self.zero_point, int) else self.zero_point.read(box)
        with np.errstate(all="ignore"):
            exact = (self.codes.read(box).astype(float) - zero_point) * self.scale.read(box)
            return np.asarray(exact, self.dtype)


class _MisfitError(Exception):
    """The parameters do not fit the tensor."""


def dequantised(tensor: Tensor, quantisation: Quantisation) -> Values | None:
    """The values in the scale's type, as a runtime makes them, or None if the parameters do not fit."""
    if any(t.element.dtype.kind in "Oc" or not t.size for t in (tensor, *quantisation.tensors)):
        return None
    try:
        if quantisation.matrix is None:
            codes = _unpacked(tensor, tensor.shape[:-1], quantisation.bits)
            return _dequantised(codes, codes.shape, quantisation)
        k, n = quantisation.matrix
        codes = _unpacked(tensor, (n,), quantisation.bits)
        if not quantisation.bits or not 0 < k <= codes.shape[1]:
            return None
        return Transposed(_dequantised(codes, (n, k), quantisation), (1, 0))
    except _MisfitError:
        return None


def _dequantised(codes: Values, shape: Shape, quantisation: Quantisation) -> Values:
    scale, zero_point, bits = quantisation.scale, quantisation.zero_point, quantisation.bits
    offset: _Parameter | int = (1 << bits) // 2
    if zero_point is not None:
        offset = _parameter(zero_point, shape, quantisation)
    # A scale of 8 bits is only an exponent, and an integer one is not a scale that rounds.
    rounds = scale.element.is_float and scale.element.bits > 8
    dtype = scale.element.dtype if rounds else np.dtype(np.float32)
    return _Dequantised(codes, shape, _parameter(scale, shape, quantisation), offset, dtype)


def _parameter(tensor: Tensor, shape: Shape, quantisation: Quantisation) -> _Parameter:
    packed = quantisation.bits and tensor.element.code == TensorProto.UINT8
    if tensor.size == 1 and not packed:
        return _Parameter(Stored(tensor, (1,) * len(shape)), shape)
    if not -len(shape) <= quantisation.axis < len(shape) or quantisation.block_size < 0:
        raise _MisfitError
    blocks = [1] * len(shape) if quantisation.block_size else list(shape)
    blocks[quantisation.axis] = quantisation.block_size or 1
    grid = tuple(-(-length // block) for length, block in zip(shape, blocks, strict=True))
    values = _unpacked(tensor, grid[:-1], quantisation.bits) if packed else Stored(tensor, grid)
    if values.shape[-1] < grid[-1] or (not packed and tensor.size != math.prod(grid)):
        raise _MisfitError
    return _Parameter(values, tuple(blocks))


def _unpacked(tensor: Tensor, leading: Shape, bits: int) -> Values:
    """Bytes read as codes of `bits` each, in rows whose padding is left on."""
    if not bits:
        return Stored(tensor, tensor.shape)
    element = element_type(dict(TensorProto.DataType.items()).get(_PACKED_TYPES.get(bits, ""), 0))
    rows = math.prod(leading)
    if element is None or not isinstance(tensor, Numbers) or rows <= 0 or len(tensor.payload) % rows:
        raise _MisfitError
    shape = (*leading, len(tensor.payload) // rows * 8 // bits)
    return Stored(Numbers(tensor.name, element, shape, tensor.storage, tensor.payload), shape)
