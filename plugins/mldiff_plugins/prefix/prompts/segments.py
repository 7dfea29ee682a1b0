"""Encoding each recurring part of a rendered chat only once."""

import itertools
from collections.abc import Sequence

import numpy as np

from mldiff.toolkit.tokenizer import Engine
from mldiff_plugins.prefix.prompts.dialect import MEDIA, MEDIA_OPEN
from mldiff_plugins.prefix.tokens import WIDTH, pack

_REMEMBERED_CHARACTERS = 1 << 25


def encode_packed(tokenizer: Engine, texts: Sequence[str], *, special_tokens: bool) -> list[bytes]:
    if not texts:
        return []
    ids, counts = tokenizer.encode_batch(texts, special_tokens)
    packed = ids.astype(np.intc).tobytes()
    return [packed[start:end] for start, end in itertools.pairwise([0, *(counts.cumsum() * WIDTH).tolist()])]


def find_separator(tokenizer: Engine, sample: str) -> str:
    """The commonest token in `sample` before which text can be cut with no change to its ids, or "".

    The tokenizers library first splits text at the added tokens that are not normalised, and then treats
    each part alone. So a cut is safe before one that matches wherever it occurs and takes nothing from its
    left. The token stays at the head of its segment, so no later text is mistaken for the start of a prompt.
    """
    added = list((tokenizer.added or {}).values())
    if tokenizer.family != "tokenizers" or any(token.single_word for token in added):
        return ""

    def is_safe(separator: str) -> bool:
        return not separator[0].isspace() and not any(
            (token.content.startswith(separator) and (token.lstrip or token.normalized))
            or _overlaps(token.content, separator)
            for token in added
        )

    present = [token.content for token in added if token.content and token.content in sample]
    return max(
        filter(is_safe, present), key=lambda text: (sample.count(text), sample.rfind(text)), default=""
    )


def _overlaps(token: str, separator: str) -> bool:
    """Whether a match of `token` could cover the start of a later `separator`."""
    tails = (token[start:] for start in range(1, len(token)) if token[start] == separator[0])
    return any(tail.startswith(separator) or separator.startswith(tail) for tail in tails)


class SegmentEncoder:
    def __init__(self, tokenizer: Engine, separator: str) -> None:
        self._tokenizer = tokenizer
        self._separator = separator
        self._known: dict[str, bytes] = {}
        self._characters = 0

    def split(self, text: str) -> list[str]:
        first, *others = text.split(self._separator) if self._separator else [text]
        segments = [first, *map(self._separator.__add__, others)]
        if MEDIA_OPEN not in text:
            return segments
        return [part for segment in segments for part in _round_media(segment)]

    def encode(self, texts: Sequence[Sequence[str]]) -> list[tuple[bytes, ...]]:
        """The ids of each segment of each text. Equal segments share one object."""
        if self._characters > _REMEMBERED_CHARACTERS:
            self._known, self._characters = {}, 0
        known = self._known
        new = list(dict.fromkeys(itertools.filterfalse(known.__contains__, itertools.chain(*texts))))
        for segment, ids in zip(new, encode_packed(self._tokenizer, new, special_tokens=False), strict=True):
            media = MEDIA.fullmatch(segment)
            known[segment] = pack([~int(media[1])]) if media else ids
            self._characters += len(segment)
        return [tuple(map(known.__getitem__, segments)) for segments in texts]


def _round_media(text: str) -> list[str]:
    cuts = [0, *(cut for media in MEDIA.finditer(text) for cut in media.span()), len(text)]
    return [text[start:end] for start, end in itertools.pairwise(cuts)]
