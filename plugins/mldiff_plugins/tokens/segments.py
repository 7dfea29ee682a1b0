"""Cutting two sides' tokens wherever neither has a token that crosses the cut."""

import attrs
import numpy as np
from numpy.typing import NDArray

from mldiff_plugins.tokens.batch import Flags, Ints

_PACKED = np.dtype([("end", "<i4"), ("start", "<i4")])


@attrs.frozen(eq=False)
class Segments:
    """Ranges of tokens on both sides that cover the same stretch of text."""

    first_a: Ints
    stop_a: Ints
    first_b: Ints
    stop_b: Ints

    def __getitem__(self, chosen: Ints | Flags) -> "Segments":
        return Segments(self.first_a[chosen], self.stop_a[chosen], self.first_b[chosen], self.stop_b[chosen])


def segments(starts_a: Ints, ends_a: Ints, starts_b: Ints, ends_b: Ints) -> Segments:
    """Every token is in one segment, and segments are in order. Offsets are below 2**29."""
    # Both sides' tokens are sorted together by their starts, each packed in one integer.
    # A segment begins at a token that starts no earlier than all before it have ended.
    tokens = np.empty(len(starts_a) + len(starts_b), _PACKED)
    _pack(tokens[: len(starts_a)], starts_a, ends_a, side=0)
    _pack(tokens[len(starts_a) :], starts_b, ends_b, side=1)
    tokens.view("<i8").sort(kind="stable")
    begins = np.empty(len(tokens) + 1, bool)
    begins[0] = begins[-1] = True
    np.greater_equal(tokens["start"][1:], np.maximum.accumulate(tokens["end"][:-1]), out=begins[1:-1])
    bounds = begins.nonzero()[0]
    from_b = np.zeros(len(tokens) + 1, np.int32)
    (tokens["end"] & 1).cumsum(out=from_b[1:])
    bounds_b = from_b.take(bounds).astype(np.intp)
    bounds_a = bounds - bounds_b
    return Segments(bounds_a[:-1], bounds_a[1:], bounds_b[:-1], bounds_b[1:])


def _pack(tokens: NDArray[np.void], starts: Ints, ends: Ints, side: int) -> None:
    # The axis is stretched by two bits. The higher one gives a token of no width room of its own
    # between its neighbours, and the lower one of each end tells the side.
    starts, ends = starts.astype(np.int32), ends.astype(np.int32)
    room = (starts == ends) * np.int8(2)
    tokens["start"] = 4 * starts + (3 - room)
    tokens["end"] = 4 * ends + (room + side)
