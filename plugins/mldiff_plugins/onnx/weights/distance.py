"""How far apart two arrays are, summed a chunk at a time."""

import math

import attrs
import numpy as np

from mldiff_plugins.onnx.storage.elements import Array, differing
from mldiff_plugins.onnx.storage.tensors import chunk_bounds

# Outside this range, squares and their sums could overflow or vanish in float64.
_SAFE_SQUARES = (1e-200, 1e200)
_RUN = 4096


@attrs.define
class Distance:
    """B's elements against A's.

    Any NaN equals any NaN, and -0.0 differs from 0.0. `non_finite` counts the changed elements that are
    NaN or infinite on a side. The errors and the cosine are over the elements that are finite on both.
    `max_index` is the first flat index of the largest error, `first_index` of any change, and
    `non_finite_index` of one that `non_finite` counts.
    """

    size: int = 0
    changed: int = 0
    non_finite: int = 0
    first_index: int | None = None
    non_finite_index: int | None = None
    max_abs: float = 0.0
    max_index: int | None = None
    _norm_a: float = 0.0
    _norm_b: float = 0.0
    _norm_error: float = 0.0
    _cosine: float = 0.0

    @property
    def worst_index(self) -> int | None:
        """The first change to or from NaN or infinity, else the largest error, else the first change."""
        indices = self.non_finite_index, self.max_index, self.first_index
        return next((index for index in indices if index is not None), None)

    @property
    def changed_share(self) -> float:
        return self.changed / max(self.size, 1)

    @property
    def relative_l2(self) -> float:
        """‖a − b‖ / ‖a‖, which is infinite if only A is all zeros."""
        return self._norm_error / self._norm_a if self._norm_a else math.inf if self._norm_error else 0.0

    @property
    def cosine(self) -> float:
        """1 if both are all zeros, and 0 if only one is."""
        return min(1.0, max(-1.0, self._cosine)) if self._norm_error else 1.0

    def add(self, a: Array, b: Array) -> None:
        """Take in the next elements: two flat arrays of one length, which is not zero, and of any types."""
        with np.errstate(all="ignore"):
            if a.dtype.kind in "OSU" or b.dtype.kind in "OSU":
                self._count(np.asarray(a.astype(object) != b.astype(object)))
            elif _beyond_float64(a) or _beyond_float64(b):
                self._add_exactly(a, b)
            else:
                self._add_floats(a, b)
        self.size += len(a)

    def _add_floats(self, a: Array, b: Array) -> None:
        wide_a, wide_b = _widened(a, b)
        changed = differing(a, b) if a.dtype == b.dtype else differing(wide_a, wide_b)
        self._count(changed)
        errors = wide_a - wide_b
        errors = np.abs(errors, out=errors.real)  # In place, to stay in the processor's cache.
        worst = int(errors.argmax())  # The first NaN, if there is one.
        if not math.isfinite(errors[worst]):
            finite = self._count_non_finite(wide_a, wide_b, changed)
            wide_a, wide_b, errors = (np.where(finite, values, 0) for values in (wide_a, wide_b, errors))
            worst = int(errors.argmax())
        self._measure(wide_a, wide_b, errors, worst)

    def _add_exactly(self, a: Array, b: Array) -> None:
        """For integers that float64 would round, which Python subtracts without loss."""
        wide_a, wide_b = _widened(a, b)
        changed = np.asarray(a.astype(object) != b.astype(object)) | differing(wide_a, wide_b)
        self._count(changed)
        finite = self._count_non_finite(wide_a, wide_b, changed)
        errors = np.zeros(len(a), object)
        places = changed & finite
        pairs = zip(a[places].tolist(), b[places].tolist(), strict=True)
        errors[places] = [abs(_whole(x) - _whole(y)) for x, y in pairs]
        self._measure(np.where(finite, wide_a, 0), np.where(finite, wide_b, 0), errors, int(errors.argmax()))

    def _count(self, changed: Array) -> None:
        count = int(np.count_nonzero(changed))
        if count and self.first_index is None:
            self.first_index = self.size + int(changed.argmax())
        self.changed += count

    def _count_non_finite(self, a: Array, b: Array, changed: Array) -> Array:
        finite: Array = np.isfinite(a) & np.isfinite(b)
        count = int(np.count_nonzero(lost := changed & ~finite))
        if count and self.non_finite_index is None:
            self.non_finite_index = self.size + int(lost.argmax())
        self.non_finite += count
        return finite

    def _measure(self, a: Array, b: Array, errors: Array, worst: int) -> None:
        largest = errors.item(worst)
        if largest > self.max_abs:
            self.max_abs, self.max_index = largest, self.size + worst
        a, norm_a, scale_a = _normed(a)
        if not largest:
            self._merge(norm_a * scale_a, norm_a * scale_a, 0.0, cosine=1.0)
            return
        b, norm_b, scale_b = _normed(b)
        _, norm_error, scale_error = _normed(errors.astype(float, copy=False))
        cosine = _dot(a, b) / norm_a / norm_b if norm_a and norm_b else 0.0
        self._merge(norm_a * scale_a, norm_b * scale_b, norm_error * scale_error, cosine)

    def _merge(self, norm_a: float, norm_b: float, norm_error: float, cosine: float) -> None:
        total_a, total_b = math.hypot(self._norm_a, norm_a), math.hypot(self._norm_b, norm_b)
        if total_a and total_b:
            # The cosine of the whole is that of each part, weighted by the part's share of both norms.
            self._cosine *= (self._norm_a / total_a) * (self._norm_b / total_b)
            self._cosine += cosine * (norm_a / total_a) * (norm_b / total_b)
        self._norm_a, self._norm_b = total_a, total_b
        self._norm_error = math.hypot(self._norm_error, norm_error)


def distance(a: Array, b: Array) -> Distance:
    """The distance between two arrays of one size."""
    a, b = a.reshape(-1), b.reshape(-1)
    total = Distance()
    for start, stop in chunk_bounds(a.size):
        total.add(a[start:stop], b[start:stop])
    return total


def _widened(a: Array, b: Array) -> tuple[Array, Array]:
    wide = np.complex128 if "c" in (a.dtype.kind, b.dtype.kind) else np.float64
    return np.ascontiguousarray(a, wide), np.ascontiguousarray(b, wide)


def _beyond_float64(values: Array) -> bool:
    if values.itemsize < 8 or values.dtype.kind not in "iu":
        return False
    return max(int(values.max(initial=0)), -int(values.min(initial=0))) > 2**52


def _whole(number: complex) -> complex:
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _normed(values: Array) -> tuple[Array, float, float]:
    """The values over a scale at which they are safe to multiply, their norm then, and that scale."""
    values = np.ascontiguousarray(values).view(float)  # A complex array is a real one of twice the length.
    square = _dot(values, values)
    if _SAFE_SQUARES[0] < square < _SAFE_SQUARES[1]:
        return values, math.sqrt(square), 1.0
    largest = float(np.abs(values).max(initial=0))
    if largest in (0, math.inf):
        return values, largest, 1.0
    values = values / largest
    return values, math.sqrt(_dot(values, values)), largest


def _dot(a: Array, b: Array) -> float:
    # On longer runs, BLAS wakes its threads, and rounds differently for each number of them.
    whole = len(a) - len(a) % _RUN
    runs = np.vecdot(a[:whole].reshape(-1, _RUN), b[:whole].reshape(-1, _RUN)).sum() if whole else 0.0
    return float(runs + a[whole:].dot(b[whole:]))
