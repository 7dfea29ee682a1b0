"""Cutting a text down to the least that still differs for the same cause."""

import bisect
import unicodedata
from collections.abc import Callable, Iterator, Sequence

_MOST_ROUNDS = 40
_MOST_CUTS = 16
# Where ASCII ends, then Latin with its accents, then the alphabets.
_SCRIPT_BOUNDS = (0x80, 0x370, 0x2000)

FirstThatShows = Callable[[Sequence[str]], str | None]


def shrink(texts: Sequence[str], first_that_shows: FirstThatShows) -> str | None:
    """A part of the first of the texts that shows the cause, or None if none does."""
    shortest = first_that_shows(texts)
    for _ in range(_MOST_ROUNDS):
        if shortest is None or (smaller := first_that_shows(_candidates(shortest))) is None:
            break
        shortest = smaller
    return shortest


def oddness(text: str) -> tuple[int, bool]:
    """Low for what is easy to read and to type: Latin letters first, and then the commoner scripts."""
    reach = bisect.bisect(_SCRIPT_BOUNDS, ord(max(text, default="a")))
    return len(_SCRIPT_BOUNDS) + 1 if _starts_with_mark(text) else reach, not text.strip().isalnum()


def _candidates(text: str) -> list[str]:
    """Shortest first. None begins with a combining mark, which could be neither read nor typed."""
    parts = (part for part in _parts(text) if part and not _starts_with_mark(part))
    return sorted(dict.fromkeys(parts), key=lambda part: (len(part), oddness(part)))


def _starts_with_mark(text: str) -> bool:
    return bool(text) and unicodedata.category(text[0]).startswith("M")


def _parts(text: str) -> Iterator[str]:
    """Slices of the text, and the text without them, from halves down to single characters."""
    size = len(text)
    while size > 1:
        size //= 2
        starts = range(0, len(text), size)
        # In a long text, only cuts near either end are tried at a fine grain.
        for start in (*starts[: _MOST_CUTS // 2], *starts[-_MOST_CUTS // 2 :]):
            yield text[start : start + size]
            yield text[:start] + text[start + size :]
