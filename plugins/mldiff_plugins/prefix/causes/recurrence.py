"""Finding the earlier request that a prompt without messages continues: the one whose ending recurs in it."""

import collections
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mldiff_plugins.prefix.cache.pool import NOBODY, Pool
from mldiff_plugins.prefix.causes.lineage import Link
from mldiff_plugins.prefix.tokens import WIDTH, Tokens

_WINDOW = 16
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def link_by_endings(log: Sequence[Tokens], numbers: Sequence[int], exact: Pool) -> dict[int, Link]:
    """Links for the requests at `numbers`, which come in order."""
    owners = _owners_of_endings(log, numbers)
    endings = np.array([*sorted(owners), np.iinfo(np.uint64).max], np.uint64)
    links = {}
    for number in numbers:
        tokens, matched, nearest = log[number], int(exact.possible[number]), exact.earlier[number]
        # An ending that lies wholly in the match was reused, and one at the very end is only asked again.
        unmatched = tokens.prompt[max(matched - _WINDOW + 1, 0) * WIDTH : -2 * WIDTH]
        hashes = _window_hashes(unmatched)
        found = hashes[endings[endings.searchsorted(hashes)] == hashes]
        candidates = [owners.get(ending, number) for ending in found.tolist()]
        if nearest != NOBODY and matched >= log[nearest].length - 1:
            candidates.append(nearest)
        scope = tokens.model, tokens.salt
        if earlier := [n for n in candidates if n < number and (log[n].model, log[n].salt) == scope]:
            links[number] = Link(max(earlier))
    return links


def ending_of(tokens: Tokens) -> bytes:
    """The last tokens but one, which may merge with what follows it or be trimmed."""
    return tokens.whole[-(_WINDOW + 1) * WIDTH : -WIDTH]


def _owners_of_endings(log: Sequence[Tokens], numbers: Sequence[int]) -> dict[int, int]:
    """An ending that different requests share is stock text, and tells nothing."""
    owners: dict[int, dict[int, int]] = collections.defaultdict(dict)
    for number in numbers:
        for ending in _window_hashes(ending_of(log[number])).tolist():
            owners[ending].setdefault(hash(log[number].whole), number)
    return {ending: min(versions.values()) for ending, versions in owners.items() if len(versions) == 1}


def _window_hashes(packed: bytes) -> NDArray[np.uint64]:
    # Each round joins neighbouring windows into ones twice as long.
    hashes = np.frombuffer(packed, np.uintc).astype(np.uint64)
    for half in (1, 2, 4, 8):
        hashes = (hashes[:-half] ^ hashes[:-half] >> np.uint64(29)) * _MULTIPLIER + hashes[half:]
    return hashes
