"""Naming the breaks that no mending undoes: those of the template, the tokenizer and edited history."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from mldiff_plugins.prefix.causes.gists import PREAMBLE_ROLES, Gists, answer_of
from mldiff_plugins.prefix.causes.lineage import history
from mldiff_plugins.prefix.causes.mending import Fault, fault_at
from mldiff_plugins.prefix.causes.volatile import volatile_edits
from mldiff_plugins.prefix.logs.messages import media_of, text_of
from mldiff_plugins.prefix.logs.records import NO_RESPONSE, Chat, Item, Request
from mldiff_plugins.prefix.prompts.encoder import Encoder
from mldiff_plugins.prefix.tokens import WIDTH, common_tokens, unpack

_WINDOW = 24


@attrs.frozen
class Parting:
    """The `cached` tokens and a later `prompt` agree up to `token`."""

    cached: bytes
    prompt: bytes
    token: int
    encoder: Encoder

    @classmethod
    def of(cls, cached: bytes, prompt: bytes, encoder: Encoder) -> "Parting":
        return cls(cached, prompt, common_tokens(cached, prompt), encoder)

    def texts(self, before: int = 0) -> tuple[bytes, bytes]:
        """What each side spells from a little before the parting."""
        window = slice(max(self.token - before, 0) * WIDTH, (self.token + _WINDOW) * WIDTH)
        return self.encoder.decode(self.cached[window]), self.encoder.decode(self.prompt[window])

    @property
    def is_retokenized(self) -> bool:
        old, new = self.texts()
        return bool(old and new) and (old.startswith(new) or new.startswith(old))

    def evident_cause(self) -> str | None:
        """What the tokens alone show."""
        here = slice(self.token * WIDTH, (self.token + 1) * WIDTH)
        if min(unpack(self.cached[here] + self.prompt[here]), default=0) < 0:
            return "media"
        if self.is_retokenized:
            return "retokenized"
        if self.texts()[0].lstrip().startswith(b"<think>"):
            return "dropped_reasoning"
        old, new = (text.decode(errors="replace") for text in self.texts(before=2 * _WINDOW))
        edits = volatile_edits(old, new, margin=4, goes_on=True)
        return edits[0].cause if edits else None


def diagnose_chat(old: Request, new: Request, recurring: int, parting: Parting, gists: Gists) -> Fault | None:
    """`recurring` indexes the last assistant turn of `new` that `old` had: it is the evidence for a break."""
    assert isinstance(old.prompt, Chat)
    assert isinstance(new.prompt, Chat)
    before, messages = history(old), new.prompt.messages
    edited = _first_edited(before, messages, gists)
    for fault, restored in _suspects(old.prompt, before, new.prompt, edited):
        # A difference that the template does not show is not to blame.
        [tokens] = parting.encoder.encode([attrs.evolve(new, prompt=restored, response=NO_RESPONSE)])
        if common_tokens(parting.cached, tokens.prompt) > parting.token:
            return fault if recurring >= 0 else None
    if edited < len(before):
        return message_fault(before, messages, edited) if edited <= recurring else None
    if parting.is_retokenized:
        is_known = recurring >= len(old.prompt.messages)
        return fault_at("retokenized", f"messages[{recurring}].content") if is_known else None
    return _template_fault(before, parting)


def _first_edited(before: Sequence[Item], messages: Sequence[Item], gists: Gists) -> int:
    """The index of the first message that says something else, or the length of the shorter list."""
    for index, (old, new) in enumerate(zip(before, messages, strict=False)):
        if old is not new and gists.gist(old) != gists.gist(new):
            return index
    return min(len(before), len(messages))


def message_fault(before: Sequence[Item], messages: Sequence[Item], index: int) -> Fault:
    cause, field = _difference(before[index].value, messages[index].value)
    return fault_at(cause, f"messages[{index}].{field}", in_preamble=messages[index].role in PREAMBLE_ROLES)


def _difference(old: dict[str, Any], new: dict[str, Any]) -> tuple[str, str]:
    """The cause and the field."""
    opens_alike = old["role"] == new["role"] and text_of(old)[:16] == text_of(new)[:16]
    if opens_alike and media_of(old) != media_of(new):
        return "media", "content"
    if answer_of(old).strip() != answer_of(new).strip() or old["role"] != new["role"]:
        return "history_edit", "content"
    if old.get("reasoning_content") != new.get("reasoning_content"):
        return "dropped_reasoning", "reasoning_content"
    if text_of(old) != text_of(new):
        return "dropped_reasoning" if "</think>" in text_of(old) else "whitespace", "content"
    fields = (field for field in ("tool_calls", "tool_call_id", "name") if old.get(field) != new.get(field))
    return "history_edit", next(fields, "content")


def _suspects(old: Chat, before: Sequence[Item], new: Chat, edited: int) -> Iterator[tuple[Fault, Chat]]:
    """Differences other than an edited message, each with the request as it would be without it."""
    if old.tools != new.tools:
        pairs = itertools.zip_longest(old.tools or (), new.tools or ())
        index = next((index for index, (a, b) in enumerate(pairs) if not (a and b and a.value == b.value)), 0)
        yield fault_at("history_edit", f"tools[{index}]"), attrs.evolve(new, tools=old.tools)
    if old.variables is not new.variables:
        yield fault_at("history_edit", "chat_template_kwargs"), attrs.evolve(new, variables=old.variables)
    for index in range(edited):
        if before[index] is not new.messages[index] and before[index].value != new.messages[index].value:
            messages = (*before[: index + 1], *new.messages[index + 1 :])
            yield message_fault(before, new.messages, index), attrs.evolve(new, messages=messages)


def _template_fault(before: Sequence[Item], parting: Parting) -> Fault:
    """The place is the message whose text stood next in the cached prompt."""
    cached_text = parting.texts()[0].decode(errors="ignore")
    places = []
    for index, message in reversed(list(enumerate(before))):
        texts = {
            "reasoning_content": message.value.get("reasoning_content", ""),
            "content": text_of(message.value),
        }
        for field, text in texts.items():
            if (start := text.lstrip()[:32].rstrip()) and start in cached_text:
                fault = fault_at(
                    "template", f"messages[{index}].{field}", in_preamble=message.role in PREAMBLE_ROLES
                )
                places.append((cached_text.index(start), fault))
    return min(places, key=lambda place: place[0])[1] if places else fault_at("template", "chat_template")
