"""Pairing tensors by their values, where a rewrite left the matcher nothing to go on."""

from collections.abc import Iterable, Mapping

import numpy as np

from mldiff_plugins.onnx.storage.elements import Array, is_float

# A tensor's shape, and a sample of its values.
Sketch = tuple[tuple[int, ...], Array]

_SAMPLED = 512
_FEWEST_ELEMENTS = 8
# As a relative L2 error. Unrelated tensors of one scale are √2 apart.
_FARTHEST = 0.7


def sketches(values: Iterable[tuple[str, Array]]) -> dict[str, Sketch]:
    """Of the tensors that hold enough finite floats to be told from others."""
    found = {}
    for name, value in values:
        if is_float(value.dtype) and value.dtype.kind != "c" and value.size >= _FEWEST_ELEMENTS:
            places = np.random.default_rng(0).integers(value.size, size=_SAMPLED)
            sample = value.ravel()[places].astype(float)
            if np.isfinite(sample).all() and np.ptp(sample):
                found[name] = value.shape, sample
    return found


def lookalikes(a: Mapping[str, Sketch], b: Mapping[str, Sketch]) -> dict[str, str]:
    """A's name for each tensor of B that is near one of A's, where each is the other's nearest."""
    pairs = {}
    for shape in dict.fromkeys(shape for shape, _ in b.values()):
        # Latest first, so that of equal tensors the one nearest to the fault wins.
        names_a, names_b = (
            [name for name in reversed(list(side)) if side[name][0] == shape] for side in (a, b)
        )
        if not names_a:
            continue
        samples = np.array([a[name][1] for name in names_a])
        with np.errstate(all="ignore"):
            errors = np.array([np.linalg.norm(samples - b[name][1], axis=1) for name in names_b])
            errors /= np.linalg.norm(samples, axis=1)
        for row, column in enumerate(errors.argmin(axis=1)):
            if errors[row, column] < _FARTHEST and errors[:, column].argmin() == row:
                pairs[names_b[row]] = names_a[column]
    return pairs
