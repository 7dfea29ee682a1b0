"""Laying two weights over each other, and measuring what is left."""

import itertools
import math
from collections.abc import Iterator

import attrs
import numpy as np

from mldiff_plugins.onnx.storage.elements import Array
from mldiff_plugins.onnx.storage.tensors import Sparse
from mldiff_plugins.onnx.weights.boxes import Shape, Stored, Transposed, Values, boxes, inverse
from mldiff_plugins.onnx.weights.distance import Distance, distance
from mldiff_plugins.onnx.weights.narrowing import Narrowing, narrowings
from mldiff_plugins.onnx.weights.quantised import dequantised
from mldiff_plugins.onnx.weights.values import Weight

_MOST_AXES_TO_PERMUTE = 4
_SAMPLE_LENGTH = 16
# Unrelated weights are about 1.4 apart in relative error, and 4-bit rounding is about 0.1.
_NEAR = 0.5
_MUCH_NEARER = 0.5
_MOST_SPARSE_ELEMENTS_TO_EXPAND = 1 << 26


@attrs.frozen
class Spot:
    """One element: its index in A, and both values."""

    index: Shape
    a: np.generic | bytes
    b: np.generic | bytes


@attrs.frozen
class Measure:
    """The distance over `shape`, which is A's unless only a `part` is common to both.

    `perm` is the transposition of B that was compared. `text` says that the elements are strings.
    """

    distance: Distance
    shape: Shape
    worst: Spot | None
    narrowings: list[Narrowing]
    perm: Shape | None = None
    part: bool = False
    text: bool = False


def real_values(weight: Weight) -> Values:
    found = weight.quantisation and dequantised(weight.tensor, weight.quantisation)
    return found or Stored(weight.tensor, weight.tensor.shape)


def measure(a: Values, b: Values, expected: Shape | None) -> Measure | None:
    """B against A, in the order of axes that fits best, starting from the `expected` one."""
    if _is_text(a) != _is_text(b):
        return None
    if (sparse_a := _vast_and_sparse(a)) and (sparse_b := _vast_and_sparse(b)):
        return _measure_sparse(sparse_a, sparse_b) if a.shape == b.shape else None
    if expected and Transposed(b, expected).shape == a.shape:
        best: Measure | None = _measure_transposed(a, b, expected)
    else:
        best = _measure_in_order(a, b)
    for perm in _likely_perms(a, b, best):
        other = _measure_transposed(a, b, perm)
        if _fits_better(other.distance, best.distance if best and not best.part else None):
            best = other
    return best


def expected_perm(a: Weight, b: Weight, rank: int) -> Shape | None:
    """The transposition of B's stored axes that should give A's, by how their readers take them."""
    straight = tuple(range(rank))
    perm_a, perm_b = a.perm or straight, b.perm or straight
    if perm_a == perm_b or not sorted(perm_a) == sorted(perm_b) == list(straight):
        return None
    return tuple(perm_b[axis] for axis in inverse(perm_a))


def _is_text(values: Values) -> bool:
    return isinstance(values, Stored) and values.tensor.element.name == "string"


def _vast_and_sparse(values: Values) -> Sparse | None:
    vast = math.prod(values.shape) > _MOST_SPARSE_ELEMENTS_TO_EXPAND
    return (
        values.tensor if vast and isinstance(values, Stored) and isinstance(values.tensor, Sparse) else None
    )


def _measure_in_order(a: Values, b: Values) -> Measure | None:
    if a.shape == b.shape:
        return _measure(a, b, a.shape)
    if math.prod(a.shape) == math.prod(b.shape):
        if isinstance(b, Stored):
            return _measure(a, Stored(b.tensor, a.shape), a.shape)
        if isinstance(a, Stored):
            found = _measure(Stored(a.tensor, b.shape), b, b.shape)
            if spot := found.worst:
                spot = attrs.evolve(spot, index=_unravel(_ravel(spot.index, b.shape), a.shape))
            return attrs.evolve(found, shape=a.shape, worst=spot)
    elif len(a.shape) == len(b.shape) and all(common := tuple(map(min, a.shape, b.shape))):
        return attrs.evolve(_measure(a, b, common), part=True)
    return None


def _measure_transposed(a: Values, b: Values, perm: Shape) -> Measure:
    if perm == tuple(range(len(perm))):
        return _measure(a, b, a.shape)
    return attrs.evolve(_measure(a, Transposed(b, perm), a.shape), perm=perm)


def _likely_perms(a: Values, b: Values, tried: Measure | None) -> Iterator[Shape]:
    """The other orders of B's axes that give A's shape, and under which a corner is near A's."""
    rank = len(a.shape)
    if not 2 <= rank == len(b.shape) <= _MOST_AXES_TO_PERMUTE or not all(a.shape):
        return
    if tried and not tried.part and not tried.distance.changed:
        return
    if sum(length > 1 for length in a.shape) < 2:
        return
    done = tried and (tried.perm or tuple(range(rank)))
    corner = tuple(range(min(length, _SAMPLE_LENGTH)) for length in a.shape)
    for perm in itertools.permutations(range(rank)):
        moved = Transposed(b, perm)
        if perm == done or moved.shape != a.shape:
            continue
        if _fits_better(distance(a.read(corner), moved.read(corner)), None):
            yield perm


def _fits_better(new: Distance, old: Distance | None) -> bool:
    if not new.changed:
        return old is None or old.changed > 0
    near = 0 < new.relative_l2 < _NEAR
    return near and (old is None or new.relative_l2 < _MUCH_NEARER * old.relative_l2)


def _measure(a: Values, b: Values, shape: Shape) -> Measure:
    tally = _Tally(_narrowings(a, b))
    worst = None
    for box in boxes(shape, a, b):
        if found := tally.add(a.read(box).ravel(), b.read(box).ravel()):
            within = _unravel(found.index[0], tuple(map(len, box)))
            worst = Spot(tuple(side[i] for side, i in zip(box, within, strict=True)), found.a, found.b)
    return Measure(tally.distance, shape, worst, tally.narrowings, text=_is_text(a))


def _measure_sparse(a: Sparse, b: Sparse) -> Measure:
    """Elements that neither side lists are zero on both, and add to nothing but the size."""
    places = np.union1d(a.places, b.places)
    tally = _Tally(narrowings(a.element, b.element))
    worst = tally.add(a.at(places), b.at(places)) if len(places) else None
    if worst:
        worst = attrs.evolve(worst, index=_unravel(int(places[worst.index[0]]), a.shape))
    whole = attrs.evolve(tally.distance, size=a.size)
    return Measure(whole, a.shape, worst, tally.narrowings, text=_is_text(Stored(a, a.shape)))


@attrs.frozen
class _Tally:
    narrowings: list[Narrowing]
    distance: Distance = attrs.Factory(Distance)

    def add(self, a: Array, b: Array) -> Spot | None:
        """Take in two flat arrays, and return the worst element so far if it is among them."""
        start = self.distance.size
        self.distance.add(a, b)
        for narrowing in self.narrowings:
            narrowing.add(a, b)
        worst = self.distance.worst_index
        if worst is None or worst < start:
            return None
        return Spot((worst - start,), a[worst - start], b[worst - start])


def _narrowings(a: Values, b: Values) -> list[Narrowing]:
    a, b = (side.values if isinstance(side, Transposed) else side for side in (a, b))
    if isinstance(a, Stored) and isinstance(b, Stored):
        return narrowings(a.tensor.element, b.tensor.element)
    return []


def _ravel(index: Shape, shape: Shape) -> int:
    return int(np.ravel_multi_index(index, shape)) if shape else 0


def _unravel(flat: int, shape: Shape) -> Shape:
    return tuple(map(int, np.unravel_index(flat, shape)))
