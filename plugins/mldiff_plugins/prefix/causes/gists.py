"""Digests of messages and tools that are blind to the faults which mldiff can name."""

import contextlib
import functools
from typing import Any

import msgspec
import xxhash

from mldiff_plugins.prefix.causes.volatile import masked, opening, squeezed
from mldiff_plugins.prefix.logs.fields import too_deep
from mldiff_plugins.prefix.logs.messages import media_of, text_of
from mldiff_plugins.prefix.logs.records import Item

PREAMBLE_ROLES = ("system", "developer")
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Gists:
    """Remembers its digests for the length of one audit.

    A message's `wording` leaves out whitespace, key order, reasoning and call ids. Its `gist` also leaves
    out timestamps, ids and media, except in a reply, where they are what tells it from similar replies.
    """

    def __init__(self) -> None:
        self.wording = functools.cache(self._wording)
        self.gist = functools.cache(self._gist)
        self.of_tool = functools.cache(_of_tool)

    def _wording(self, message: Item) -> int:
        if message.role in PREAMBLE_ROLES:
            return self.gist(message)
        value = message.value
        calls = [call.get("function", call) for call in value.get("tool_calls", ())]
        return _digest([message.role, squeezed(_sorted_if_json(answer_of(value))), calls, media_of(value)])

    def _gist(self, message: Item) -> int:
        if message.role == "assistant":
            return self.wording(message)
        # A tool's result can be very long, and its start is enough to line turns up.
        steady = masked if message.role in PREAMBLE_ROLES else opening
        return _digest([message.role, steady(_sorted_if_json(text_of(message.value)))])


def answer_of(message: dict[str, Any]) -> str:
    """The text of a message, less any reasoning written into it."""
    text = text_of(message)
    return text.rpartition("</think>")[2] if message["role"] == "assistant" else text


def embedded_json(text: str) -> Any:
    """The object or list that `text` spells, or None."""
    if text.startswith(("{", "[")):
        with contextlib.suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            value = msgspec.json.decode(text)
            return None if too_deep(value) else value
    return None


def _sorted_if_json(text: str) -> str:
    value = embedded_json(text)
    return text if value is None else _sorted_json(value).decode()


def _of_tool(tool: Item) -> int:
    return _digest(_steady(tool.value))


def _steady(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _steady(member) for name, member in value.items()}
    if isinstance(value, list):
        members = list(map(_steady, value))
        return sorted(members) if all(isinstance(member, str) for member in members) else members
    return masked(value) if isinstance(value, str) else value


def _digest(value: Any) -> int:
    return xxhash.xxh3_64_intdigest(_sorted_json(value))
