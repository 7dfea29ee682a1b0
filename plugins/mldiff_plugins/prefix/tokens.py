"""Token sequences as packed bytes, which compare at the speed of memory and share their parts."""

from array import array
from collections.abc import Iterable
from typing import AnyStr

import attrs

WIDTH = array("i").itemsize

UNKNOWN_MEDIA = -(1 << 30)
"""Negative ids above this name media by content. Those from here down are placeholders, each used once."""


def pack(ids: Iterable[int]) -> bytes:
    return array("i", ids).tobytes()


def unpack(packed: bytes) -> list[int]:
    return array("i", packed).tolist()


def common_length(a: AnyStr, b: AnyStr, a_start: int = 0, b_start: int = 0) -> int:
    """How far `a` and `b` agree from the given starts, at a cost that follows the answer."""

    def agree(low: int, high: int) -> bool:
        return a.startswith(b[b_start + low : b_start + high], a_start + low)

    limit = min(len(a) - a_start, len(b) - b_start)
    low, high = 0, min(limit, 512)
    while low < high and agree(low, high):
        low, high = high, min(limit, high * 16)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if agree(low, middle) else (low, middle)
    return low


def common_tokens(a: bytes, b: bytes) -> int:
    return common_length(a, b) // WIDTH


@attrs.frozen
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
