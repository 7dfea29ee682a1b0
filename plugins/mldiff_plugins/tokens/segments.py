"""Cutting two sides' tokens wherever neither has a token that crosses the cut."""

import attrs
import numpy as np

from mldiff_plugins.tokens.batch import Flags, Ints

_HALF = 32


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
    # Both sides' tokens are sorted together, each packed in one integer as start, end and side.
    # A segment begins at a token that starts no earlier than all before it have ended.
    packed = np.concatenate([_packed(starts_a, ends_a), _packed(starts_b, ends_b)])
    packed[len(starts_a) :] += 1
    packed.sort(kind="stable")
    ends_and_sides = packed.astype(np.int32)
    reach = np.maximum.accumulate(ends_and_sides >> 1)
    begins = np.ones(len(packed) + 1, bool)
    np.greater_equal(packed[1:] >> _HALF, reach[:-1], out=begins[1:-1])
    bounds = begins.nonzero()[0]
    from_b = np.zeros(len(packed) + 1, np.int32)
    (ends_and_sides & 1).cumsum(out=from_b[1:])
    bounds_b = from_b.take(bounds).astype(np.intp)
    bounds_a = bounds - bounds_b
    return Segments(bounds_a[:-1], bounds_a[1:], bounds_b[:-1], bounds_b[1:])


def _packed(starts: Ints, ends: Ints) -> Ints:
    # On a doubled axis, a token of no width gets room of its own between its neighbours.
    is_wide = ends > starts
    packed: Ints = (2 * starts + is_wide) << _HALF | (2 * ends + ~is_wide) << 1
    return packed
