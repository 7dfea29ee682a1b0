"""Spans for the documents that their pieces spell byte for byte."""

import numpy as np

from mldiff_plugins.tokens.batch import Batch, Flags, Ints, offsets, ranges
from mldiff_plugins.tokens.spans.lexicon import WORD_BYTES, Lexicon, words_of

_MASKS = np.array([(1 << 8 * length) - 1 for length in range(WORD_BYTES + 1)], np.uint64)


def literal_spans(rows: Ints, counts: Ints, batch: Batch, lexicon: Lexicon) -> tuple[Ints, Ints, Flags]:
    """Each token's start and end with the pieces laid end to end, and in which documents that is right."""
    lengths = lexicon.lengths.take(rows)
    firsts, bounds = offsets(counts), offsets(lengths)
    drift = bounds[firsts] - batch.starts
    surplus = drift[1:] - drift[:-1]
    is_literal = surplus == 0
    if not is_literal.any():
        return lengths, lengths, is_literal
    if not is_literal.all():
        # Each document is put back at its own start, so that a wrong one does not shift the rest.
        bounds[:-1] -= drift[:-1].repeat(counts)
        bounds[-1] -= drift[-1]
    wrong = _misplaced(rows, bounds[:-1], lengths, batch.data, lexicon)
    is_literal[firsts.searchsorted(wrong, "right") - 1] = False
    return bounds[:-1], bounds[1:].copy(), is_literal


def _misplaced(rows: Ints, starts: Ints, lengths: Ints, data: bytes, lexicon: Lexicon) -> Ints:
    """The tokens whose piece is not what the text holds at their start."""
    # Eight bytes are compared at once, as an integer. That settles most tokens; the longer ones go on.
    text = words_of(data)
    differences = text.take(starts, mode="clip")
    differences ^= lexicon.first_words.take(rows)
    differences &= _MASKS.take(lengths, mode="clip")
    wrong: Ints = differences.astype(bool).nonzero()[0]
    if not len(longer := (lengths > WORD_BYTES).nonzero()[0]):
        return wrong
    further = (lengths[longer] - 1) // WORD_BYTES
    token, skip = longer.repeat(further), WORD_BYTES * ranges(np.ones_like(further), further)
    later = text.take(starts[token] + skip, mode="clip") ^ lexicon.words[lexicon.offsets[rows[token]] + skip]
    later &= _MASKS.take(lengths[token] - skip, mode="clip")
    return np.concatenate([wrong, token[later != 0]])
