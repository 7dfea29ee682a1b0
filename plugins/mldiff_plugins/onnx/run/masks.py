"""Additive masks, whose huge negative fill would swamp any measure of the values beside it."""

from typing import Any

import numpy as np

from mldiff_plugins.onnx.storage.elements import is_float

# Fills run from -10,000, plus the score that was there, to the lowest float.
_HIGHEST_FILL = -9000.0
# A fill is at least this many times as large as any real value.
_CLEARANCE = 20


def without_masks(a: Any, b: Any) -> tuple[Any, Any]:
    """Both values with 0 where both hold a mask's fill, of whatever size; or else just as they are."""
    are_floats = all(isinstance(v, np.ndarray) and is_float(v.dtype) and v.dtype.kind != "c" for v in (a, b))
    if not are_floats or a.shape != b.shape or not float(a.min(initial=0)) <= _HIGHEST_FILL:
        return a, b
    filled = a <= _HIGHEST_FILL
    if filled.all() or _CLEARANCE * float(np.abs(a[~filled]).max()) > -float(a[filled].max()):
        return a, b
    masked = filled & (b <= _HIGHEST_FILL)
    return np.where(masked, np.zeros((), a.dtype), a), np.where(masked, np.zeros((), b.dtype), b)
