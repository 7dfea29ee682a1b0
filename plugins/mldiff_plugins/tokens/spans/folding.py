"""Folding a batch as its tokenizer would, while remembering where each folded byte came from."""

import functools
import itertools
import re
import unicodedata
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from mldiff_plugins.tokens.batch import UNKNOWN, Batch, Flags, Ints, offsets, ranges, runs
from mldiff_plugins.tokens.spans.folds import WHITESPACE, Fold, Folds
from mldiff_plugins.tokens.spans.lexicon import Lexicon


@attrs.frozen(eq=False)
class Folded:
    """The folded `data`, made of units: a character, or a run of them that folds as one.

    A `verbatim` unit is unchanged, so a token may end inside it. Any other is only covered whole.
    """

    data: bytes
    unit_of_byte: Ints
    unit_offsets: Ints
    text_starts: Ints
    text_ends: Ints
    verbatim: Flags

    def start_in_text(self, places: Ints) -> Ints:
        unit = self.unit_of_byte.take(places)
        within = (places - self.unit_offsets.take(unit)) * self.verbatim.take(unit)
        starts: Ints = self.text_starts.take(unit) + within
        return starts

    def end_in_text(self, stops: Ints) -> Ints:
        unit = self.unit_of_byte.take(stops - 1)
        short = (self.unit_offsets[1:].take(unit) - stops) * self.verbatim.take(unit)
        ends: Ints = self.text_ends.take(unit) - short
        return ends


@attrs.define
class _Units:
    """The units of a batch: each one's text, as an index into `texts` and `folds`, and its span."""

    texts: list[str]
    folds: list[Fold]
    which: Ints
    starts: Ints
    ends: Ints

    def add(self, text: str, fold: Fold) -> int:
        self.texts.append(text)
        self.folds.append(fold)
        return len(self.folds) - 1

    def fuse(self, firsts: Ints, stops: Ints, which: Ints | int) -> None:
        """Make one unit of each run. The others in it are emptied, for `drop_empty` to remove."""
        self.which[ranges(firsts, stops - firsts)] = self.add("", Fold(b""))
        self.which[firsts] = which
        self.ends[firsts] = self.ends[stops - 1]

    def drop_empty(self) -> None:
        kept = self.spread([bool(fold.spelling) for fold in self.folds])
        if not kept.all():
            at = kept.nonzero()[0]
            self.which, self.starts, self.ends = self.which.take(at), self.starts.take(at), self.ends.take(at)

    def spread(self, values: list[bool] | list[int]) -> NDArray[Any]:
        """A value for each unit, from one for each distinct text."""
        spread: NDArray[Any] = np.array(values).take(self.which)
        return spread


def fold(batch: Batch, rows: Ints, lexicon: Lexicon) -> Folded:
    characters, which = batch.alphabet
    bounds = batch.character_starts
    units = _Units([*characters], lexicon.folds.of(characters), which.copy(), bounds[:-1], bounds[1:].copy())
    _fuse_sequences(units, batch.joined, lexicon.whole_texts(rows), lexicon.folds)
    units.drop_empty()
    if lexicon.folds.unknown_letter:
        _fuse_unknown_words(units, lexicon.folds.longest_word)

    spellings = [fold.spelling for fold in units.folds]
    table_offsets = offsets(np.array([len(spelling) for spelling in spellings]))
    lengths = (table_offsets[1:] - table_offsets[:-1]).take(units.which)
    unit_offsets = offsets(lengths)
    unit_of_byte = np.arange(len(lengths)).repeat(lengths)
    in_table = (table_offsets.take(units.which) - unit_offsets[:-1]).take(unit_of_byte)
    in_table += np.arange(len(in_table))
    data = np.frombuffer(b"".join(spellings), np.uint8).take(in_table).tobytes()
    unchanged = [t.encode(errors="surrogateescape") == s for t, s in zip(units.texts, spellings, strict=True)]
    return Folded(data, unit_of_byte, unit_offsets, units.starts, units.ends, units.spread(unchanged))


def _fuse_sequences(units: _Units, text: str, whole_texts: list[str], folds: Folds) -> None:
    """Added tokens, and letters with their marks, may fold otherwise than their characters do one by one."""
    pattern = "|".join(
        re.escape(whole) for whole in sorted(whole_texts, key=len, reverse=True) if whole in text
    )
    places = [match.span() for match in re.finditer(pattern, text)] if pattern else []
    extends = [_extends(character) for character in units.texts]
    if any(extends):
        is_free = units.which != 0
        for start, stop in places:
            is_free[start:stop] = False
        firsts, stops = runs(units.spread(extends) & is_free)
        places += zip((firsts - is_free[firsts - 1]).tolist(), stops.tolist(), strict=True)
    if not places:
        return
    sequences = [text[start:stop] for start, stop in places]
    distinct = list(dict.fromkeys(sequences))
    index = {
        sequence: units.add(sequence, whole) if _differs(whole, folds.of(sequence)) else -1
        for sequence, whole in zip(distinct, folds.of(distinct), strict=True)
    }
    if max(index.values()) >= 0:
        which = np.array([index[sequence] for sequence in sequences])
        firsts, stops = np.array(places)[which >= 0].T
        units.fuse(firsts, stops, which[which >= 0])


def _differs(whole: Fold, parts: list[Fold]) -> bool:
    """Whether it folds otherwise than its parts do, once each unknown has swallowed those that join it."""
    spelling = b""
    for joins, run in itertools.groupby(parts, lambda part: part.joins):
        joined = b"".join([part.spelling for part in run])
        spelling += UNKNOWN if joins and UNKNOWN in joined else joined
    return whole.spelling != spelling.strip(WHITESPACE)


@functools.cache
def _extends(character: str) -> bool:
    """Whether it may compose with the character before: a mark, a Hangul vowel or final, a voicing sign."""
    return unicodedata.category(character)[0] == "M" or "\u1160" <= character <= "\u11ff" or character in "ﾞﾟ"


def _fuse_unknown_words(units: _Units, longest_word: int) -> None:
    """A run of joining units that holds an unknown one, or is too long, is one unknown token."""
    firsts, stops = runs(units.spread([fold.joins for fold in units.folds]))
    # An unknown unit weighs enough to tip its run over the limit by itself.
    limit = min(longest_word, 1 << 31)
    weights = [limit + 1 if UNKNOWN in s else len(s.decode(errors="ignore")) for s, _ in units.folds]
    running = offsets(units.spread(weights))
    unknown = running[stops] - running[firsts] > limit
    if unknown.any():
        units.fuse(firsts[unknown], stops[unknown], units.add("", Fold(UNKNOWN)))
        units.drop_empty()
