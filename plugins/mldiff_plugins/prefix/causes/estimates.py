"""The breaks that cannot be mended and replayed. Each costs the cached tokens that were prefilled again."""

import collections
from collections.abc import Iterator

import attrs

from mldiff_plugins.prefix.cache.replay import Replay
from mldiff_plugins.prefix.causes.breaks import Break, BreakGroup, dearest
from mldiff_plugins.prefix.causes.diagnosis import Parting, diagnose_chat
from mldiff_plugins.prefix.causes.lineage import Link
from mldiff_plugins.prefix.causes.mending import Fault, Group, fault_at
from mldiff_plugins.prefix.causes.recurrence import ending_of
from mldiff_plugins.prefix.causes.repairs import Repairs
from mldiff_plugins.prefix.logs.records import NO_RESPONSE, Chat
from mldiff_plugins.prefix.prompts.encoder import Encoder
from mldiff_plugins.prefix.tokens import WIDTH


def remaining_breaks(repairs: Repairs, mended: Replay, encoder: Encoder) -> Iterator[BreakGroup]:
    groups: dict[Group, list[Break]] = collections.defaultdict(list)
    for number, link in repairs.links.items():
        if found := _break(number, link, repairs, mended, encoder):
            groups[found[0].group].append(found[1])
    for (cause, _), breaks in groups.items():
        example = dearest(breaks)
        sides = mended.log[example.earlier], mended.log[example.request]
        yield BreakGroup(
            cause, breaks, sum(each.lost_tokens for each in breaks), example, sides, is_estimate=True
        )


def _break(
    number: int, link: Link, repairs: Repairs, mended: Replay, encoder: Encoder
) -> tuple[Fault, Break] | None:
    old, new, tokens = repairs.mended[link.earlier], repairs.mended[number], mended.log[link.earlier]
    is_chat = isinstance(old.prompt, Chat) and isinstance(new.prompt, Chat)
    cached, prompt = tokens.computed, mended.log[number].prompt
    if is_chat and not link.has_reply:
        # Another reply to the same request, as after a retry, is no fault.
        old, cached = attrs.evolve(old, response=NO_RESPONSE), tokens.prompt
    if prompt.startswith(cached):
        return None
    parting, matched = Parting.of(cached, prompt, encoder), int(mended.exact.possible[number])
    lost = min(len(cached) // WIDTH - parting.token, _end_of_recurrence(parting) - matched)
    if lost <= 0:
        return None
    if is_chat:
        fault = diagnose_chat(old, new, link.recurring, parting, repairs.gists)
    elif prompt.find(ending_of(tokens), max(matched * WIDTH - len(ending_of(tokens)) + WIDTH, 0)) >= 0:
        fault = fault_at(parting.evident_cause() or ("history_edit" if tokens.reply else "unknown"), "prompt")
    else:
        fault = fault_at("retokenized", "prompt") if tokens.reply and parting.is_retokenized else None
    block = mended.engine.block
    lost = ((matched + lost) // block - matched // block) * block
    return fault and (fault, Break(number, link.earlier, parting.token, fault.place, lost))


def _end_of_recurrence(parting: Parting) -> int:
    """Where the end of the cached tokens stands again in the prompt: what follows that is new."""
    for size in (16, 8, 4, 2):
        tail = parting.cached[-size * WIDTH :]
        start = parting.prompt.rfind(tail, max(parting.token - size, 0) * WIDTH)
        if start >= 0:
            return (start + len(tail)) // WIDTH
    return len(parting.prompt) // WIDTH
