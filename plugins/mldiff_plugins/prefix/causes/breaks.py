"""Breaks, their groups, and what to do about each cause."""

import re

import attrs

from mldiff_plugins.prefix.tokens import Tokens

ADVICE = {
    "timestamp": "Move the time to the newest message, or make it coarser.",
    "volatile_id": "Move the id to the newest message, or out of the prompt.",
    "whitespace": "Send the text byte for byte as before: do not strip or reformat it.",
    "tool_order": "Send the tools in one fixed order, such as by name.",
    "key_order": "Keep JSON keys in one order, and call arguments as the model wrote them.",
    "dropped_reasoning": "Send the reasoning back with the assistant's turn: this template keeps it.",
    "template": "The template rewrites earlier turns: use an append-only one, or its switch to keep them.",
    "retokenized": "The same text became other tokens: send the generated ids, not their text.",
    "history_edit": "Only append. If the history must be cut or edited, do so rarely and in large steps.",
    "media": "Send the same bytes, address or uuid for earlier media each time.",
    "evicted": "It had been cached: give the cache more room or slots, or keep each conversation together.",
    "unknown": "The prompts part here for no known reason: put what varies last.",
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
