"""What the engine itself loses, though the client sent the same tokens again."""

from collections.abc import Iterator

import numpy as np

from mldiff_plugins.prefix.cache.engines import Counts
from mldiff_plugins.prefix.cache.replay import Replay, before_media
from mldiff_plugins.prefix.causes.breaks import Break, BreakGroup, dearest
from mldiff_plugins.prefix.tokens import WIDTH

# Unrelated prompts share their first few tokens by chance, and a slot cannot be blamed for dropping those.
_CHANCE_TOKENS = 16


def engine_losses(replay: Replay) -> Iterator[BreakGroup]:
    matchable = replay.pool.possible
    if not replay.engine.matches_media:
        matchable = np.minimum(
            matchable, [len(before_media(tokens.prompt)) // WIDTH for tokens in replay.log]
        )
        yield from _group("media", matchable, replay.pool.possible, replay)
    if replay.engine.capacity is not None or (matchable - replay.reused).max() >= _CHANCE_TOKENS:
        yield from _group("evicted", replay.reused, matchable, replay)


def _group(cause: str, got: Counts, wanted: Counts, replay: Replay) -> Iterator[BreakGroup]:
    numbers = np.flatnonzero(got < wanted)
    if breaks := [
        Break(number, replay.pool.earlier[number], token, "cache", lost)
        for number, token, lost in np.column_stack([numbers, got[numbers], (wanted - got)[numbers]]).tolist()
    ]:
        yield BreakGroup(cause, breaks, int((wanted - got).sum()), dearest(breaks), None, is_estimate=True)
