"""Spans for the documents that their pieces spell byte for byte."""

import numpy as np

from mldiff_plugins.tokens.batch import Batch, Flags, Ints, offsets
from mldiff_plugins.tokens.spans.lexicon import WORD_BYTES, Lexicon, words_of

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
    wrong = _misplaced(rows, bounds[:-1], lengths, batch.data, lexicon)
    is_literal[firsts.searchsorted(wrong, "right") - 1] = False
    return bounds[:-1], bounds[1:].copy(), is_literal


def _misplaced(rows: Ints, starts: Ints, lengths: Ints, data: bytes, lexicon: Lexicon) -> Ints:
    """The tokens whose piece is not what the text holds at their start."""
    # Eight bytes are compared at once, as an integer. That settles most tokens; the longer ones go on.
    text, pieces = words_of(data), lexicon.words
    last = len(data) - 1
    differences = text[starts.clip(max=last)] ^ lexicon.first_words.take(rows)
    differences &= _MASKS.take(lengths, mode="clip")
    longer = (lengths > WORD_BYTES).nonzero()[0]
    further = (lengths[longer] - 1) // WORD_BYTES
    token = longer.repeat(further)
    skip = WORD_BYTES * (np.arange(1, len(token) + 1) - offsets(further)[:-1].repeat(further))
    later = text[(starts[token] + skip).clip(max=last)] ^ pieces[lexicon.offsets[rows[token]] + skip]
    later &= _MASKS.take(lengths[token] - skip, mode="clip")
    return np.concatenate([differences.nonzero()[0], token[later != 0]])
