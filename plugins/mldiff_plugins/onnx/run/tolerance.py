"""The rule by which two values agree, and how far from it they are."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import attrs
import numpy as np

from mldiff_plugins.onnx.storage.elements import Array, is_float
from mldiff_plugins.onnx.storage.tensors import chunk_bounds
from mldiff_plugins.onnx.weights.distance import distance

RTOL = 1e-4
RTOL_16_BIT = 2e-2

Kind = Literal["values", "non_finite", "shape", "type"]


@attrs.frozen
class Tolerance:
    """An element agrees when |a − b| ≤ atol + rtol·|a|. With no `atol`, that is rtol times A's RMS."""

    rtol: float
    atol: float | None = None


@attrs.frozen(kw_only=True)
class Gap:
    """How B's value differs from A's. `kind` is None if they agree.

    `max_rel` is the largest |a − b| / (|a| + rms(a)), which the default rule holds against rtol. It and the
    other errors are infinite if shapes, types or non-finite values differ. `shown` is the worst element
    of each side, which is at `index`, or else each side's shape or type.
    """

    kind: Kind | None = None
    size: int = 0
    finite: int = 0
    outside: int = 0
    max_abs: float = 0.0
    max_rel: float = 0.0
    relative_l2: float = 0.0
    cosine: float = 1.0
    index: tuple[int, ...] | None = None
    shown: tuple[str, str] = ("", "")

    @property
    def is_exact(self) -> bool:
        return self.kind is None and self.index is None

    @property
    def severity(self) -> tuple[bool, float]:
        return self.kind is not None, self.max_rel


def _mismatch(kind: Kind, a: str, b: str, /, **known: Any) -> Gap:
    return Gap(
        kind=kind,
        shown=(a, b),
        max_abs=math.inf,
        max_rel=math.inf,
        relative_l2=math.inf,
        cosine=math.nan,
        **known,
    )


def measure(a: Any, b: Any, tolerance: Tolerance) -> Gap:
    """The gap between two values that the runtime returned: tensors, sequences, maps or None."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return _measure_containers(a, b, tolerance)
    if _family(a) != _family(b):
        return _mismatch("type", describe(a), describe(b))
    if a.shape != b.shape:
        return _mismatch("shape", describe(a), describe(b))
    with np.errstate(all="ignore"):
        return _measure_floats(a, b, tolerance) if is_float(a.dtype) else _measure_exactly(a, b)


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{'string' if _family(value) == 'string' else value.dtype}{list(value.shape)}"
    if isinstance(value, dict):
        return f"a map with the keys {sorted(value)!s:.80}"
    return "no value" if value is None else f"a sequence of {len(value)}"


def _family(array: Array) -> str:
    return "float" if is_float(array.dtype) else "string" if array.dtype.kind in "OSU" else "integer"


def _measure_containers(a: Any, b: Any, tolerance: Tolerance) -> Gap:
    if type(a) is not type(b):
        return _mismatch("type", describe(a), describe(b))
    if a is None:
        return Gap(size=1, finite=1)
    if len(a) != len(b) or (isinstance(a, dict) and a.keys() != b.keys()):
        return _mismatch("shape", describe(a), describe(b))
    if isinstance(a, dict):
        return measure(np.array(list(a.values())), np.array([b[key] for key in a]), tolerance)
    return merged([measure(x, y, tolerance) for x, y in zip(a, b, strict=True)])


def merged(gaps: list[Gap]) -> Gap:
    """The worst of `gaps`, with the counts of them all and the worst of each figure."""
    if not gaps:
        return Gap()
    cosines = [gap.cosine for gap in gaps]
    return attrs.evolve(
        max(gaps, key=lambda gap: gap.severity),
        size=sum(gap.size for gap in gaps),
        finite=sum(gap.finite for gap in gaps),
        outside=sum(gap.outside for gap in gaps),
        max_abs=max(gap.max_abs for gap in gaps),
        max_rel=max(gap.max_rel for gap in gaps),
        relative_l2=max(gap.relative_l2 for gap in gaps),
        cosine=math.nan if any(map(math.isnan, cosines)) else min(cosines),
    )


def _measure_exactly(a: Array, b: Array) -> Gap:
    if np.array_equal(a, b):
        return Gap(size=a.size, finite=a.size)
    apart = distance(a, b)
    counts = {"size": a.size, "finite": a.size, "outside": apart.changed}
    index = _index(apart.first_index if apart.max_index is None else apart.max_index, a)
    if _family(a) == "string":
        return _mismatch("values", repr(a[index]), repr(b[index]), index=index, **counts)
    rms = _root_mean_square(a)[0]
    return Gap(
        kind="values",
        max_abs=apart.max_abs,
        max_rel=max(
            _largest_relative(abs(x - y), abs(x), rms) for x, y in zip(_wide(a), _wide(b), strict=True)
        ),
        relative_l2=apart.relative_l2,
        cosine=apart.cosine,
        index=index,
        shown=(str(a[index]), str(b[index])),
        **counts,
    )


def _measure_floats(a: Array, b: Array, tolerance: Tolerance) -> Gap:
    # Not `==`, since the sign of a zero matters to the nodes that come after.
    if a.dtype == b.dtype and np.array_equal(a.ravel().view(np.uint8), b.ravel().view(np.uint8)):
        return Gap(size=a.size, finite=int(np.count_nonzero(np.isfinite(a))))
    if not a.size:
        return Gap()
    rms, finite = _root_mean_square(a)
    atol = tolerance.rtol * rms if tolerance.atol is None else tolerance.atol
    outside, max_rel, worst, first_broken = 0, 0.0, (-math.inf, 0), None
    for (start, _), x, y in zip(chunk_bounds(a.size), _wide(a), _wide(b), strict=True):
        if not (sound := np.isfinite(x) & np.isfinite(y)).all():
            broken = ~sound & (x != y) & ~(np.isnan(x) & np.isnan(y))
            outside += int(np.count_nonzero(broken))
            if first_broken is None and broken.any():
                first_broken = start + int(broken.argmax())
            x, y = np.where(sound, x, 0), np.where(sound, y, 0)
        errors, sizes = np.abs(x - y), np.abs(x)
        excess = errors - (atol + tolerance.rtol * sizes)
        outside += int(np.count_nonzero(excess > 0))
        worst = max(worst, (float(excess.max()), -(start + int(excess.argmax()))))
        max_rel = max(max_rel, _largest_relative(errors, sizes, rms))
    index = _index(-worst[1] if first_broken is None else first_broken, a)
    shown = str(a[index]), str(b[index])
    counts = {"size": a.size, "finite": finite, "outside": outside}
    if first_broken is not None:
        return _mismatch("non_finite", *shown, index=index, **counts)
    apart = distance(a, b)
    return Gap(
        kind="values" if outside else None,
        max_abs=float(apart.max_abs),
        max_rel=max_rel,
        relative_l2=apart.relative_l2,
        cosine=apart.cosine,
        index=index,
        shown=shown,
        **counts,
    )


def _wide(array: Array) -> Iterator[Array]:
    flat = array.reshape(-1)
    return (flat[start:stop].astype(np.result_type(flat, float)) for start, stop in chunk_bounds(flat.size))


def _root_mean_square(array: Array) -> tuple[float, int]:
    """Of the finite values, and their count."""
    norms, count = [], 0
    for chunk in _wide(array):
        sizes = np.abs(chunk)
        if not math.isfinite(largest := float(sizes.max())):
            sizes = sizes[np.isfinite(sizes)]
            largest = float(sizes.max(initial=0))
        count += len(sizes)
        # Scaled first, since squares that overflowed would make every difference tolerable.
        if largest:
            sizes /= largest
            norms.append((largest, float(np.einsum("i,i", sizes, sizes))))
    return math.hypot(*(largest * math.sqrt(squares / count) for largest, squares in norms)), count


def _largest_relative(errors: Array, sizes: Array, rms: float) -> float:
    # Where A is all zeros, an element that agrees gives 0 / 0, which fmax skips.
    return float(np.fmax.reduce(errors / (sizes + rms), initial=0))


def _index(flat: Any, array: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, array.shape)))
