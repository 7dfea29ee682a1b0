"""Spans for the documents that their pieces spell byte for byte."""

import numpy as np

from mldiff_plugins.tokens.batch import Batch, Flags, Ints, offsets, ranges
from mldiff_plugins.tokens.spans.lexicon import WORD_BYTES, Lexicon, words_at

_MASKS = np.array([(1 << 8 * length) - 1 for length in range(WORD_BYTES + 1)], np.uint64)


def literal_spans(rows: Ints, counts: Ints, batch: Batch, lexicon: Lexicon) -> tuple[Ints, Ints, Flags]:
    """Each token's start and end with the pieces laid end to end, and in which documents that is right."""
    lengths = lexicon.lengths.take(rows)
    firsts = offsets(counts)
    surplus = np.add.reduceat(lengths, firsts[:-1]) - (batch.starts[1:] - batch.starts[:-1])
    is_literal = surplus == 0
    if not is_literal.any():
        return lengths, lengths, is_literal
    # Each separator takes up the slack, so that one wrong document does not shift the rest.
    lengths[firsts[1:] - 1] -= surplus
    bounds = offsets(lengths)
    lengths[firsts[1:] - 1] = 1
    wrong = _misplaced(
        rows, bounds[:-1], lengths, batch.data + bytes(max(surplus.max(), 0) + WORD_BYTES), lexicon
    )
    is_literal[firsts.searchsorted(wrong, "right") - 1] = False
    return bounds[:-1], bounds[1:].copy(), is_literal


def _misplaced(rows: Ints, starts: Ints, lengths: Ints, data: bytes, lexicon: Lexicon) -> Ints:
    """The tokens whose piece is not what the text holds at their start."""
    # Eight bytes are compared at once, as an integer. That settles most tokens; the longer ones go on.
    differences = words_at(data, starts)
    differences ^= lexicon.first_words.take(rows)
    differences &= _MASKS.take(lengths, mode="clip")
    wrong = differences.astype(bool).nonzero()[0]
    if not len(longer := (lengths > WORD_BYTES).nonzero()[0]):
        return wrong
    further = (lengths[longer] - 1) // WORD_BYTES
    token, skip = longer.repeat(further), WORD_BYTES * ranges(np.ones_like(further), further)
    later = words_at(data, starts[token] + skip) ^ lexicon.words_of(rows[token], skip)
    later &= _MASKS.take(lengths[token] - skip, mode="clip")
    return np.concatenate([wrong, token[later != 0]])
