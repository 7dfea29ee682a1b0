"""The fallback, for pieces that do not spell the folded text: find the misfits, and widen spans round them.

Places are ranks: counts of the solid bytes before them. Side `a` of a `Stretch` is the pieces, `b` the text.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from mldiff_plugins.tokens.batch import SEPARATOR, Flags, Ints, runs
from mldiff_plugins.tokens.spans.resync import Stretch, stretches

ANCHOR_BYTES = 8


def find_misfits(spelt: bytes, document_ranks: Ints, folded: bytes) -> Iterator[Stretch]:
    """Where the solid bytes of the pieces are not those of the folded text."""
    if spelt == folded and spelt.count(SEPARATOR) == len(document_ranks) - 1:
        return
    at_folded, bounds = 0, document_ranks.tolist()
    for at_spelt, stop, document in zip(bounds, bounds[1:], folded.split(SEPARATOR), strict=False):
        for found in _cautious(stretches(spelt[at_spelt : stop - 1], document, ANCHOR_BYTES)):
            yield found.moved(at_spelt, at_folded)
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


def ranks_in_text(ranks: Ints, misfits: list[Stretch]) -> tuple[Ints, Ints]:
    """Each bound's rank in the folded text, as the solid byte after it and the one before it see it.

    The two differ only where text has no tokens at all. Every bound inside a misfit falls back to its start.
    """
    if not misfits:
        return ranks, ranks
    start_a, stop_a, start_b, stop_b = np.array([(-1, -1, -1, -1), *misfits]).T

    def past(latest: Ints) -> Ints:
        moved: Ints = np.where(ranks < stop_a[latest], start_b[latest], ranks + (stop_b - stop_a)[latest])
        return moved

    return past(start_a.searchsorted(ranks, "right") - 1), past(start_a.searchsorted(ranks, "left") - 1)


def fitting_tokens(ranks: Ints, misfits: list[Stretch]) -> Flags:
    """The tokens that reach into no misfit."""
    exact = np.ones(len(ranks) - 1, bool)
    for misfit in misfits:
        exact[ranks.searchsorted(misfit.start_a, "right") - 1 : ranks.searchsorted(misfit.stop_a)] = False
    return exact


def widen(starts: Ints, ends: Ints, exact: Flags, takes_whitespace: bool) -> None:
    """Give each run of inexact tokens the span of the whole run, with the whitespace up to the next token."""
    firsts, stops = runs(~exact)
    run_ends = np.maximum(ends[stops - 1], starts[stops] * takes_whitespace)
    starts[~exact] = np.minimum(starts[firsts], run_ends).repeat(stops - firsts)
    ends[~exact] = run_ends.repeat(stops - firsts)
    starts[::-1] = np.minimum.accumulate(starts[::-1])
