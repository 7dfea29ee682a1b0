"""Breaks, their groups, and what to do about each cause."""

import re
from typing import NamedTuple

import attrs

from mldiff_plugins.prefix.tokens import Tokens


class Cause(NamedTuple):
    words: str
    advice: str


CAUSES = {
    "timestamp": Cause("a timestamp", "Move the time to the newest message, or make it coarser."),
    "volatile_id": Cause("a changing id", "Move the id to the newest message, or out of the prompt."),
    "whitespace": Cause(
        "changed whitespace", "Send the text back byte for byte: do not strip or reformat it."
    ),
    "tool_order": Cause("the order of tools", "Send the tools in one fixed order, such as by name."),
    "key_order": Cause(
        "the order of JSON keys", "Keep keys in one order, and arguments as the model wrote them."
    ),
    "dropped_reasoning": Cause("dropped reasoning", "Send the reasoning back: this template would keep it."),
    "template": Cause("the chat template", "It rewrites earlier turns: use an append-only template."),
    "retokenized": Cause("the same text in other tokens", "Send the generated ids back, not their text."),
    "history_edit": Cause(
        "edited history", "Only append, or else cut the history rarely and in large steps."
    ),
    "media": Cause("media", "Send the same bytes or uuid each time, to an engine that caches media."),
    "evicted": Cause("eviction", "Give the cache more room or slots, or keep each conversation together."),
    "unknown": Cause("an unknown change", "Put whatever varies after all that does not."),
}


@attrs.frozen
class Break:
    """Request number `request` parts at `token` from number `earlier`, which it should have continued."""

    request: int
    earlier: int
    token: int
    place: str
    lost_tokens: int


@attrs.frozen
class BreakGroup:
    """Breaks of one cause and place. `sides` holds the tokens of both requests of the `example`."""

    cause: str
    breaks: list[Break]
    lost_tokens: int
    example: Break
    sides: tuple[Tokens, Tokens] | None
    is_estimate: bool

    @property
    def where(self) -> str:
        """The place of every break, with `*` for each index in which they differ."""
        split = [re.split(r"(?<=\[)(\d+)", place) for place in {each.place for each in self.breaks}]
        return "".join(parts[0] if len(set(parts)) == 1 else "*" for parts in zip(*split, strict=True))


def dearest(breaks: list[Break]) -> Break:
    return max(breaks, key=lambda each: each.lost_tokens)
