"""Laying the pieces beside the folded text.

Tokenizers add, drop and merge whitespace, so only the other bytes, the solid ones, are paired off.
Whitespace in a piece then takes the whitespace nearest before the next solid byte.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from mldiff_plugins.tokens.batch import SEPARATOR, Flags, Ints, offsets, ranges, runs
from mldiff_plugins.tokens.spans.folding import Folded
from mldiff_plugins.tokens.spans.folds import WHITESPACE
from mldiff_plugins.tokens.spans.lexicon import Lexicon, solid_flags
from mldiff_plugins.tokens.spans.resync import Stretch, stretches

ANCHOR_BYTES = 8


def mapped_spans(rows: Ints, counts: Ints, folded: Folded, lexicon: Lexicon) -> tuple[Ints, Ints, Flags]:
    """Each token's start and end in the text, and whether they are exact."""
    spelt = lexicon.spell(rows)
    firsts = offsets(counts)
    # For each bound between tokens: its offset in the pieces, and how many solid bytes come before it.
    bounds = offsets(lexicon.lengths.take(rows))
    ranks = offsets(lexicon.solid_lengths.take(rows))
    misfits = list(_misfits(solid(spelt), ranks[firsts], solid(folded.data)))
    rank_ahead, rank_behind = _ranks_in_text(ranks, misfits)

    in_spelt, in_folded = _solid_places(spelt), _solid_places(folded.data)
    spaces_ahead = in_spelt[1:].take(ranks) - bounds
    spaces_behind = bounds - in_spelt.take(ranks) - 1
    after_solid = in_folded.take(rank_ahead) + 1
    cuts = np.maximum(in_folded[1:].take(rank_ahead) - spaces_ahead, after_solid)
    stops = np.where(spaces_behind, cuts, after_solid)
    if misfits:
        # Where text has no tokens, whitespace that ends a token stays with what comes before.
        gaps = (rank_ahead != rank_behind).nonzero()[0]
        behind = rank_behind[gaps]
        stops[gaps] = np.minimum(in_folded[behind] + 1 + spaces_behind[gaps], in_folded[behind + 1])
        blank = gaps[spaces_behind[gaps + 1] > spaces_behind[gaps]]
        blank = blank[ranks[blank + 1] == ranks[blank]]
        cuts[blank] = stops[blank]

    starts = folded.start_in_text(cuts[:-1])
    ends = np.where(stops[1:] > cuts[:-1], folded.end_in_text(stops[1:]), starts)
    _pin_opening_tokens(starts, ends, bounds, firsts)
    exact = _fitting(ranks, misfits)
    if misfits:
        _widen(starts, ends, exact)
    return starts, np.maximum.accumulate(ends), exact


def solid(data: bytes) -> bytes:
    return data.translate(None, WHITESPACE)


def _solid_places(data: bytes) -> Ints:
    """The offset of each solid byte, between -1 and the length."""
    places = solid_flags(SEPARATOR + data + SEPARATOR).nonzero()[0]
    places -= 1
    return places


def _misfits(spelt: bytes, document_ranks: Ints, folded: bytes) -> Iterator[Stretch]:
    """Where the solid bytes of the pieces are not those of the folded text."""
    if spelt == folded and spelt.count(SEPARATOR) == len(document_ranks) - 1:
        return
    at_folded, bounds = 0, document_ranks.tolist()
    for at_spelt, stop, document in zip(bounds, bounds[1:], folded.split(SEPARATOR), strict=False):
        for found in _cautious(stretches(spelt[at_spelt : stop - 1], document, ANCHOR_BYTES)):
            yield Stretch(
                at_spelt + found.start_a,
                at_spelt + found.stop_a,
                at_folded + found.start_b,
                at_folded + found.stop_b,
            )
        at_folded += len(document) + 1


def _cautious(found: Iterable[Stretch]) -> list[Stretch]:
    """An agreement shorter than the misfits on its two sides may be chance, so it joins them."""
    joined: list[Stretch] = []
    for misfit in found:
        while joined and misfit.start_a - joined[-1].stop_a < 2 * min(joined[-1].size, misfit.size):
            earlier = joined.pop()
            misfit = misfit._replace(start_a=earlier.start_a, start_b=earlier.start_b)
        joined.append(misfit)
    return joined


def _ranks_in_text(ranks: Ints, misfits: list[Stretch]) -> tuple[Ints, Ints]:
    """Each bound's rank in the folded text, as the solid byte after it and the one before it see it.

    The two differ only where text has no tokens at all. Every bound inside a misfit falls back to its start.
    """
    if not misfits:
        return ranks, ranks
    start_a, stop_a, start_b, stop_b = np.array([(-1, -1, -1, -1), *misfits]).T

    def past(latest: Ints) -> Ints:
        return np.where(ranks < stop_a[latest], start_b[latest], ranks + (stop_b - stop_a)[latest])

    return past(start_a.searchsorted(ranks, "right") - 1), past(start_a.searchsorted(ranks, "left") - 1)


def _fitting(ranks: Ints, misfits: list[Stretch]) -> Flags:
    exact = np.ones(len(ranks) - 1, bool)
    for misfit in misfits:
        exact[ranks.searchsorted(misfit.start_a, "right") - 1 : ranks.searchsorted(misfit.stop_a)] = False
    return exact


def _widen(starts: Ints, ends: Ints, exact: Flags) -> None:
    """Give each run of inexact tokens the span of the whole run."""
    firsts, stops = runs(~exact)
    starts[~exact] = np.minimum(starts[firsts], ends[stops - 1]).repeat(stops - firsts)
    ends[~exact] = ends[stops - 1].repeat(stops - firsts)
    starts[::-1] = np.minimum.accumulate(starts[::-1])


def _pin_opening_tokens(starts: Ints, ends: Ints, bounds: Ints, firsts: Ints) -> None:
    """A BOS stands at the very start of its document, before any text that was dropped there."""
    counts = bounds.searchsorted(bounds[firsts[:-1]], "right") - 1 - firsts[:-1]
    opening = ranges(firsts[:-1], counts)
    document_starts = np.concatenate([[0], ends[firsts[1:-1] - 1]])
    starts[opening] = ends[opening] = document_starts.repeat(counts)
