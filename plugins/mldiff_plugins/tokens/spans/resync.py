"""Finding where two nearly equal strings part, and where they are back in step."""

from collections.abc import Iterator
from typing import AnyStr, NamedTuple

_FIRST_WINDOW = 64
_FIRST_STEP = 256


class Stretch(NamedTuple):
    """`a[start_a:stop_a]` stands where `b[start_b:stop_b]` does. One of the two may be empty."""

    start_a: int
    stop_a: int
    start_b: int
    stop_b: int

    def moved(self, by_a: int, by_b: int) -> "Stretch":
        return Stretch(self.start_a + by_a, self.stop_a + by_a, self.start_b + by_b, self.stop_b + by_b)

    @property
    def size(self) -> int:
        return max(self.stop_a - self.start_a, self.stop_b - self.start_b)


def stretches(a: AnyStr, b: AnyStr, anchor: int) -> Iterator[Stretch]:
    """What lies between the equal parts. Each ends where `anchor` items agree, or all the rest do."""
    at_a = at_b = _common_length(a, 0, b, 0)
    # In text that repeats itself an anchor can mislead, and the common end cannot.
    common_end = _common_length(a[at_a:][::-1], 0, b[at_b:][::-1], 0)
    a, b = a[: len(a) - common_end], b[: len(b) - common_end]
    while True:
        common = _common_length(a, at_a, b, at_b)
        start_a, start_b = at_a + common, at_b + common
        if start_a == len(a) and start_b == len(b):
            return
        at_a, at_b = _next_agreement(a, start_a, b, start_b, anchor)
        while at_a > start_a and at_b > start_b and a[at_a - 1] == b[at_b - 1]:
            at_a, at_b = at_a - 1, at_b - 1
        yield Stretch(start_a, at_a, start_b, at_b)


def _common_length(a: AnyStr, at_a: int, b: AnyStr, at_b: int) -> int:
    # Steps double until one holds a difference, and then halve, so the cost follows the answer.
    limit = min(len(a) - at_a, len(b) - at_b)
    length, step, growing = 0, _FIRST_STEP, True
    while step and length < limit:
        stop = min(length + step, limit)
        if a[at_a + length : at_a + stop] == b[at_b + length : at_b + stop]:
            length = stop
        else:
            growing = False
        step = step * 2 if growing else step // 2
    return length


def _next_agreement(a: AnyStr, at_a: int, b: AnyStr, at_b: int, anchor: int) -> tuple[int, int]:
    """The nearest place, by the longer of the two skips, at which an anchor agrees."""
    to_the_end = max(len(a) - at_a, len(b) - at_b)
    window = _FIRST_WINDOW
    while True:
        best, found = min(window, to_the_end), None
        skip = 0
        while skip < best and at_a + skip + anchor <= len(a):
            place = b.find(a[at_a + skip : at_a + skip + anchor], at_b, at_b + best + anchor - 1)
            if place >= 0:
                best, found = max(skip, place - at_b), (at_a + skip, place)
            # Far anchors are only sampled; the caller walks back to where the agreement began.
            skip += 1 + skip // 16
        if found or window >= to_the_end:
            return found or (len(a), len(b))
        window *= 16
