"""Laying the pieces beside the folded text.

Tokenizers add, drop and merge whitespace, so only the other bytes, the solid ones, are paired off.
Whitespace in a piece then takes the whitespace nearest before the next solid byte.
"""

import numpy as np

from mldiff_plugins.tokens.batch import SEPARATOR, Flags, Ints, offsets, ranges
from mldiff_plugins.tokens.spans.folding import Folded
from mldiff_plugins.tokens.spans.folds import WHITESPACE
from mldiff_plugins.tokens.spans.lexicon import Lexicon, solid_flags
from mldiff_plugins.tokens.spans.misfits import find_misfits, fitting_tokens, ranks_in_text, widen


def mapped_spans(rows: Ints, counts: Ints, folded: Folded, lexicon: Lexicon) -> tuple[Ints, Ints, Flags]:
    """Each token's start and end in the text, and whether they are exact."""
    spelt, firsts = lexicon.spell(rows), offsets(counts)
    # For each bound between tokens: its offset in the pieces, and how many solid bytes come before it.
    bounds = offsets(lexicon.lengths.take(rows))
    ranks = offsets(lexicon.solid_lengths.take(rows))
    misfits = list(find_misfits(solid(spelt), ranks[firsts], solid(folded.data)))
    in_spelt = _solid_places(spelt)
    spaces = (in_spelt[1:].take(ranks) - bounds, bounds - in_spelt.take(ranks) - 1)
    opens, closes = _folded_spans(_solid_places(folded.data), *ranks_in_text(ranks, misfits), *spaces)

    starts = folded.start_in_text(opens)
    ends = np.where(closes > opens, folded.end_in_text(closes), starts)
    _pin_opening_tokens(starts, ends, bounds, firsts, closing=len(lexicon.engine.frame[1]))
    exact = fitting_tokens(ranks, misfits)
    if misfits:
        widen(starts, ends, exact, takes_whitespace=not lexicon.drops_whitespace)
    return starts, np.maximum.accumulate(ends), exact


def _folded_spans(
    solids: Ints, rank_ahead: Ints, rank_behind: Ints, spaces_ahead: Ints, spaces_behind: Ints
) -> tuple[Ints, Ints]:
    """Spans in the folded text, from each bound's rank and the whitespace that the pieces have round it."""
    after_solid = solids.take(rank_ahead) + 1
    opens = np.maximum(solids[1:].take(rank_ahead) - spaces_ahead, after_solid)
    closes = np.where(spaces_behind, opens, after_solid)
    # Where text has no tokens, whitespace that ends a token stays with what comes before.
    if len(gaps := (rank_ahead != rank_behind).nonzero()[0]):
        behind = rank_behind[gaps]
        closes[gaps] = np.minimum(solids[behind] + 1 + spaces_behind[gaps], solids[behind + 1])
        blank = gaps[(rank_behind[gaps + 1] == behind) & (spaces_behind[gaps + 1] > spaces_behind[gaps])]
        opens[blank] = closes[blank]
    return opens[:-1], closes[1:]


def solid(data: bytes) -> bytes:
    return data.translate(None, WHITESPACE)


def _solid_places(data: bytes) -> Ints:
    """The offset of each solid byte, between -1 and the length."""
    places = solid_flags(SEPARATOR + data + SEPARATOR).nonzero()[0]
    places -= 1
    return places


def _pin_opening_tokens(starts: Ints, ends: Ints, bounds: Ints, firsts: Ints, closing: int) -> None:
    """A BOS stands at the very start of its document, before any text that was dropped there."""
    counts = bounds.searchsorted(bounds[firsts[:-1]], "right") - 1 - firsts[:-1]
    # If all of the text was dropped, the tokens that close a document are in that run too, and stay last.
    counts = np.clip(firsts[1:] - firsts[:-1] - 1 - closing, 0, counts) if closing else counts
    opening = ranges(firsts[:-1], counts)
    document_starts = np.concatenate([[0], ends[firsts[1:-1] - 1]])
    starts[opening] = ends[opening] = document_starts.repeat(counts)
