"""Token sequences as packed bytes, which compare at the speed of memory and share their parts."""

import struct
from collections.abc import Sequence

import attrs
import numpy as np

_ID = np.dtype(np.intc)
WIDTH = _ID.itemsize

UNKNOWN_MEDIA = -(1 << 30)
"""Negative ids above this name media by content. Those from here down are placeholders, each used once."""


def pack(ids: Sequence[int]) -> bytes:
    return struct.pack(f"{len(ids)}i", *ids)


def unpack(packed: bytes) -> list[int]:
    return memoryview(packed).cast("i").tolist()


def common_tokens(a: bytes, b: bytes) -> int:
    length = min(len(a), len(b)) // WIDTH
    if not length:
        return 0
    differs = np.frombuffer(a, _ID, length) != np.frombuffer(b, _ID, length)
    first = int(differs.argmax())
    return first if differs[first] else length


@attrs.frozen(slots=False)
class Tokens:
    """One request as a cache sees it. In a trace, each id names a block of the prompt's `length` tokens.

    `unfed` is 1 if the reply ends with the last token sampled, whose keys and values no server computes.
    """

    model: str
    salt: str
    segments: tuple[bytes, ...]
    length: int
    reply: bytes = b""
    unfed: int = 0

    @property
    def prompt(self) -> bytes:
        return b"".join(self.segments)

    @property
    def whole(self) -> bytes:
        return b"".join((*self.segments, self.reply))

    @property
    def computed(self) -> bytes:
        return b"".join((*self.segments, self.reply[: -WIDTH * self.unfed or None]))
