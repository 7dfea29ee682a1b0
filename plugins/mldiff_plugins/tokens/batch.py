"""Many documents as one run of bytes, and their tokens as one array, so that no loop runs over either."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from mldiff import InputError

Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

# Bytes that UTF-8 never holds.
FOREIGN = b"\xfd"
"""How an id outside the vocabulary is spelt."""
SEPARATOR = b"\xfe"
"""Ends each document of a batch."""
UNKNOWN = b"\xff"
"""How the unknown token is spelt."""

MAX_BYTES = 1 << 28
"""Offsets are packed into 29 bits."""

END_ID = -(1 << 63)
"""The id of the token that spells a separator."""

# Freeing one large block teaches glibc to keep freed memory. Without that it returns each shard's
# arrays to the system, and faulting them in again takes as long as the work on them.
np.empty(31 << 20, np.uint8)


@attrs.frozen(slots=False, eq=False)
class Batch:
    """`data` holds each text as UTF-8 and then a separator. `starts` has each one's offset, then the end."""

    texts: Sequence[str]
    data: bytes
    starts: Ints

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Batch":
        encoded = [text.encode() for text in texts]
        if sum(map(len, encoded)) > MAX_BYTES:
            raise InputError(f"a text is past the limit of {MAX_BYTES:,} bytes; compare it in parts")
        return cls(texts, SEPARATOR.join([*encoded, b""]), offsets(np.array([len(e) + 1 for e in encoded])))

    @functools.cached_property
    def joined(self) -> str:
        """`data` as a string, with a surrogate for each separator."""
        return "\udcfe".join([*self.texts, ""])

    @functools.cached_property
    def character_starts(self) -> Ints:
        """Where each character of `joined` starts in `data`, then the end."""
        is_start = np.frombuffer(self.data + b"\0", np.int8) >= -0x40
        return is_start.nonzero()[0]

    @functools.cached_property
    def alphabet(self) -> tuple[list[str], Ints]:
        """The distinct characters of `joined`, the separator first, and which stands at each place."""
        codes = np.frombuffer(self.joined.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.intp)
        codes += 1
        codes[codes == 0xDCFE + 1] = 0
        used = np.bincount(codes).astype(bool).nonzero()[0]
        places = np.empty(used[-1] + 1, np.intp)
        places[used] = np.arange(len(used))
        return ["\udcfe", *map(chr, (used[1:] - 1).tolist())], places.take(codes)


@attrs.frozen(eq=False)
class Encoded:
    """The ids of several documents, end to end, and how many each has."""

    ids: Ints
    counts: Ints

    @classmethod
    def of(cls, rows: Sequence[Any]) -> "Encoded":
        arrays = [np.asarray(row, np.int64) for row in rows]
        return cls(np.concatenate(arrays), np.array([len(array) for array in arrays]))

    def only(self, wanted: Flags) -> "Encoded":
        return self if wanted.all() else Encoded(self.ids[wanted.repeat(self.counts)], self.counts[wanted])

    def closed(self) -> "Encoded":
        """With a token for the separator after each document."""
        counts = self.counts + 1
        ids = np.full(len(self.ids) + len(counts), END_ID)
        is_text = np.ones(len(ids), bool)
        is_text[counts.cumsum() - 1] = False
        ids[is_text] = self.ids
        return Encoded(ids, counts)


@attrs.frozen(eq=False)
class Tokens:
    """One side's tokens in a batch, separators included. `rows` index the tables of its lexicon.

    Neither `starts` nor `ends` ever decreases. Tokens that are not `exact` share a span that holds them all.
    """

    ids: Ints
    rows: Ints
    starts: Ints
    ends: Ints
    exact: Flags

    def only(self, at: Ints) -> "Tokens":
        return Tokens(self.ids[at], self.rows[at], self.starts[at], self.ends[at], self.exact[at])


def offsets(lengths: Ints | Flags) -> Ints:
    """Where each of these lengths starts when they are laid end to end, and where the last one ends."""
    laid = np.zeros(len(lengths) + 1, np.intp)
    lengths.cumsum(out=laid[1:])
    return laid


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """`range(start, start + length)` for each pair, end to end."""
    laid = offsets(lengths)
    indices: Ints = (starts - laid[:-1]).repeat(lengths) + np.arange(laid[-1])
    return indices


def sums(values: NDArray[Any], lengths: Ints) -> NDArray[Any]:
    """The sum of each of the runs with these lengths, some of which may be empty."""
    running = np.zeros(len(values) + 1, np.intp if values.dtype == bool else values.dtype)
    values.cumsum(out=running[1:])
    at_bounds = running[offsets(lengths)]
    return at_bounds[1:] - at_bounds[:-1]


def runs(flags: Flags) -> tuple[Ints, Ints]:
    """Where each run of true flags starts and stops."""
    padded = np.zeros(len(flags) + 2, bool)
    padded[1:-1] = flags
    edges = (padded[1:] != padded[:-1]).nonzero()[0]
    return edges[::2], edges[1::2]
