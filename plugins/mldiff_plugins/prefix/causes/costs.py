"""What each mendable fault costs: the fall in prefill when it is undone and the log is played again."""

import collections
from collections.abc import Iterator

import numpy as np

from mldiff_plugins.prefix.cache.replay import Replay
from mldiff_plugins.prefix.causes.breaks import Break, BreakGroup, dearest
from mldiff_plugins.prefix.causes.mending import Group
from mldiff_plugins.prefix.causes.repairs import Repairs
from mldiff_plugins.prefix.prompts.encoder import Encoder
from mldiff_plugins.prefix.tokens import common_tokens


def mend_and_replay(repairs: Repairs, replay: Replay, encoder: Encoder) -> tuple[list[BreakGroup], Replay]:
    """The groups, and the replay with all of them mended.

    One fault hides those behind it, so they are mended cumulatively in prompt order, and their costs sum.
    """
    places: dict[Group, dict[int, str]] = collections.defaultdict(dict)
    for number, faults in repairs.faults.items():
        for fault in faults:
            places[fault.group].setdefault(number, fault.place)
    order = sorted(places, key=lambda group: _position(group, list(places[group]), repairs, replay, encoder))
    found = []
    for done, group in enumerate(order, 1):
        numbers, log = list(places[group]), list(replay.log)
        for number, tokens in zip(
            numbers, encoder.encode(repairs.partly_mended(numbers, order[:done])), strict=True
        ):
            log[number] = tokens
        if log == replay.log:
            continue
        before, replay = replay, Replay(log, replay.engine)
        if breaks := list(_breaks(before, replay, places[group], repairs)):
            example = dearest(breaks)
            sides = before.log[example.earlier], before.log[example.request]
            lost = max(int(before.prefill.sum() - replay.prefill.sum()), 0)
            found.append(BreakGroup(group[0], breaks, lost, example, sides, is_estimate=False))
    return found, replay


def _position(
    group: Group, numbers: list[int], repairs: Repairs, replay: Replay, encoder: Encoder
) -> tuple[bool, int]:
    """Whether the group is in the history, and its first token in the request with most other groups."""
    number = max(numbers, key=lambda number: len({fault.group for fault in repairs.faults[number]}))
    [mended] = encoder.encode(repairs.partly_mended([number], [group]))
    return group[1].startswith("messages[*]"), common_tokens(mended.prompt, replay.log[number].prompt)


def _breaks(before: Replay, after: Replay, places: dict[int, str], repairs: Repairs) -> Iterator[Break]:
    gains = (before.lengths - before.exact.possible) - (after.lengths - after.exact.possible)
    reaches_further = after.exact.possible > before.exact.possible
    for number in np.flatnonzero((gains > 0) & reaches_further).tolist():
        link = repairs.links.get(number)
        for earlier in ([link.earlier] if link else []) + [after.exact.earlier[number]]:
            # A request that is as it was first seen can still have been broken by a fault in the earlier one.
            place = places.get(number) or places.get(earlier)
            token = common_tokens(before.log[earlier].whole, before.log[number].prompt)
            if place and token < common_tokens(after.log[earlier].whole, after.log[number].prompt):
                yield Break(number, earlier, token, place, int(gains[number]))
                break
