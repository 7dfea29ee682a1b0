"""What a tokenizer makes of each character, learnt by encoding it alone."""

import bisect
import functools
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mldiff_plugins.tokens.batch import SEPARATOR, UNKNOWN

WHITESPACE = b" \t\n\r"

# Letters that few vocabularies have and that no normaliser touches.
_RARE_LETTERS = "\U00012000\U00013000\U00010280\ua66e\u16a0"
_LONG_WORDS = range(8, 512)
_MOST_REMEMBERED = 1 << 18


class Fold(NamedTuple):
    """What a unit of text is spelt as. One that `joins` is swallowed by an unknown token next to it."""

    spelling: bytes
    joins: bool = False


def _unchanged(texts: Sequence[str]) -> list[bytes]:
    return [text.encode() for text in texts]


class Folds:
    """`spell` encodes texts and joins the pieces of each; `retry` folds a unit that is unknown alone."""

    def __init__(
        self,
        spell: Callable[[Sequence[str]], list[bytes]] = _unchanged,
        retry: Callable[[str], bytes] = str.encode,
    ) -> None:
        self._spell = spell
        self._retry = retry
        self._known = {"\udcfe": Fold(SEPARATOR)}

    def of(self, units: Sequence[str]) -> list[Fold]:
        known = self._known
        if new := [unit for unit in units if unit not in known]:
            # A new dictionary takes the place of a full one, so that no thread sees an entry vanish.
            if len(known) > _MOST_REMEMBERED:
                self._known = {"\udcfe": Fold(SEPARATOR)}
            known.update(zip(new, self._learn(new), strict=True))
        return [known[unit] for unit in units]

    @functools.cached_property
    def longest_word(self) -> int:
        """A word of more characters than this is one unknown token, as in WordPiece."""

        def is_unknown(length: int) -> bool:
            return self._spelt(["a" * length]) == [UNKNOWN]

        if is_unknown(_LONG_WORDS[0]) or not is_unknown(_LONG_WORDS[-1]):
            return sys.maxsize
        return _LONG_WORDS[bisect.bisect_left(_LONG_WORDS, True, key=is_unknown)] - 1

    @functools.cached_property
    def unknown_letter(self) -> str:
        """A letter that is an unknown token, if two of them are one such token too."""
        doubled = self._spelt([letter * 2 for letter in _RARE_LETTERS])
        return next((c for c, spelt in zip(_RARE_LETTERS, doubled, strict=True) if spelt == UNKNOWN), "")

    def _learn(self, units: list[str]) -> list[Fold]:
        letter = self.unknown_letter
        between = self._spelt([letter + unit + letter for unit in units]) if letter else [b""] * len(units)
        folds = []
        for unit, spelling, wrapped in zip(units, self._spelt(units), between, strict=True):
            joins = wrapped == UNKNOWN
            parts_words = not joins if letter else unit.isspace()
            if spelling == UNKNOWN:
                spelling = self._retry(unit)
            folds.append(Fold(spelling or (b" " if parts_words else b""), joins))
        return folds

    def _spelt(self, texts: Sequence[str]) -> list[bytes]:
        # Whitespace at the ends is the tokenizer's own doing, such as a prefix space.
        return [spelling.strip(WHITESPACE) for spelling in self._spell(texts)]
