"""Spans without the whitespace at their ends, for comparing with a side that drops it."""

import numpy as np

from mldiff_plugins.tokens.batch import Batch, Ints, Tokens, offsets
from mldiff_plugins.tokens.spans.lexicon import Lexicon


class Trimmer:
    def __init__(self, batch: Batch) -> None:
        characters, which = batch.alphabet
        is_solid = np.array([not character.isspace() for character in characters]).take(which)
        solid_bytes = is_solid.repeat(np.diff(batch.character_starts))
        self._places = solid_bytes.nonzero()[0]
        self._ranks = offsets(solid_bytes)

    def trim(self, tokens: Tokens, lexicon: Lexicon) -> tuple[Tokens, Ints]:
        """The tokens with trimmed spans, and which of them still count: all but those of whitespace alone."""
        first, stop = self._ranks.take(tokens.starts), self._ranks.take(tokens.ends)
        has_text = stop > first
        starts = np.where(has_text, self._places.take(first), tokens.starts)
        ends = np.where(has_text, self._places.take(stop - 1) + 1, tokens.ends)
        counts = has_text | lexicon.is_special.take(tokens.rows) | ~tokens.exact
        return Tokens(tokens.ids, tokens.rows, starts, ends, tokens.exact), counts.nonzero()[0]

    def count_with_whitespace(self, tokens: Tokens) -> int:
        solid = self._ranks.take(tokens.ends) - self._ranks.take(tokens.starts)
        return int(np.count_nonzero(solid < tokens.ends - tokens.starts))
