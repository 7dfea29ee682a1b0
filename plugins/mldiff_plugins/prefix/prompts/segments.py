"""Encoding each recurring part of a rendered chat only once."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from mldiff.toolkit.tokenizer import Engine
from mldiff_plugins.prefix.prompts.cuts import LINE_START, can_cut_lines, find_separator
from mldiff_plugins.prefix.prompts.dialect import MEDIA
from mldiff_plugins.prefix.tokens import WIDTH, pack

_REMEMBERED_CHARACTERS = 1 << 23
# A segment this long, such as a system prompt with tools, is worth looking up line by line.
_LONG_SEGMENT = 1 << 10


def encode_packed(tokenizer: Engine, texts: Sequence[str], *, special_tokens: bool) -> list[bytes]:
    if not texts:
        return []
    ids, counts = tokenizer.encode_batch(texts, special_tokens)
    packed = ids.astype(np.intc).tobytes()
    return [packed[start:end] for start, end in itertools.pairwise([0, *(counts.cumsum() * WIDTH).tolist()])]


class SegmentEncoder:
    """`sample` is a rendered conversation, which shows the token that ends a turn."""

    def __init__(self, tokenizer: Engine, sample: str) -> None:
        self._tokenizer = tokenizer
        self._separator = find_separator(tokenizer, sample)
        self._cuts_lines = can_cut_lines(tokenizer)
        self._known: dict[str, bytes] = {}
        self._characters = 0

    def encode(self, texts: Sequence[str]) -> list[tuple[bytes, ...]]:
        """The ids of each text, in parts. Equal parts share one object."""
        if self._characters > _REMEMBERED_CHARACTERS:
            self._known, self._characters = {}, 0
        split = list(map(self._split, texts))
        lines = {segment: self._lines(segment) for segment in self._unknown(split)}
        new = self._unknown(lines.values())
        for text, ids in zip(new, encode_packed(self._tokenizer, new, special_tokens=False), strict=True):
            media = MEDIA.fullmatch(text)
            self._remember(text, pack([~int(media[1])]) if media else ids)
        for segment, parts in lines.items():
            if len(parts) > 1:
                self._remember(segment, b"".join(map(self._known.__getitem__, parts)))
        return [tuple(map(self._known.__getitem__, segments)) for segments in split]

    def _unknown(self, lists: Iterable[list[str]]) -> list[str]:
        return list(dict.fromkeys(itertools.filterfalse(self._known.__contains__, itertools.chain(*lists))))

    def _remember(self, text: str, ids: bytes) -> None:
        self._known[text] = ids
        self._characters += len(text)

    def _split(self, text: str) -> list[str]:
        first, *others = text.split(self._separator) if self._separator else [text]
        return [first, *map(self._separator.__add__, others)]

    def _lines(self, segment: str) -> list[str]:
        cuts = [cut for media in MEDIA.finditer(segment) for cut in media.span()]
        if self._cuts_lines and len(segment) >= _LONG_SEGMENT:
            cuts += [line_feed.end() for line_feed in LINE_START.finditer(segment)]
        return [segment[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), len(segment)])]
