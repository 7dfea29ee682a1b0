"""The shape in which one template wants its messages, learnt by trying it on a tiny conversation."""

import functools
import itertools
import json
import re
from collections.abc import Callable
from typing import Any

from mldiff_plugins.prefix.logs.messages import REASONING_FIELDS, is_media, media_identity, parts_of

Message = dict[str, Any]

MEDIA = re.compile("\ufdd0([0-9]{1,8})\ufdd1")
"""Stands for one image, sound or file in rendered text. Unicode reserves these characters for such use."""

QUESTION: Message = {"role": "user", "content": "Hello"}
ANSWER: Message = {"role": "assistant", "content": "Hi"}
_PROBE = "Xyzzy"
_CALL: Message = {
    "role": "assistant",
    "tool_calls": [{"id": "call12345", "type": "function", "function": {"name": "f", "arguments": {"x": 1}}}],
}


class Dialect:
    """`attempt` renders messages with no generation prompt, or gives "" if the template refuses them."""

    def __init__(self, attempt: Callable[[list[Message]], str], media_numbers: dict[bytes, int]) -> None:
        self._attempt = attempt
        self._media_numbers = media_numbers
        self.shows = functools.cache(self._shows)

    def adapt(self, given: Message) -> Message:
        message = self._with_calls(given, *self._call_form) if "tool_calls" in given else dict(given)
        if "reasoning_content" in message:
            message |= dict.fromkeys(REASONING_FIELDS, message["reasoning_content"])
        if "content" in given:
            message["content"] = self._content(given)
        elif "tool_calls" not in given:
            message["content"] = ""
        # Most messages need no change, and then need no copy.
        return given if message == given else message

    @functools.cached_property
    def ending(self) -> tuple[str, str]:
        """What the template puts after a reply: the stop token that a model writes, and then the rest."""
        rendered = self._attempt([self.adapt(QUESTION), self.adapt(ANSWER | {"content": _PROBE})])
        after = rendered.rpartition(_PROBE)[2] if _PROBE in rendered else ""
        stop = re.match(r"\s*<[^<>]+>|", after)
        assert stop is not None
        return stop[0], after[stop.end() :]

    def _content(self, message: Message) -> Any:
        role, parts = message["role"], parts_of(message)
        is_listed = isinstance(message["content"], list)
        if not is_listed and (self.shows(role, as_parts=False) or not self.shows(role, as_parts=True)):
            return message["content"]
        marked = [
            each
            for part in parts
            for each in ((self._placeholder(part), part) if is_media(part) else (part,))
        ]
        if self.shows(role, as_parts=True):
            return marked
        texts = (part.get(part["type"], part.get("text", "")) for part in marked if not is_media(part))
        return "\n".join(map(str, texts))

    def _placeholder(self, part: Message) -> Message:
        number = self._media_numbers.setdefault(media_identity(part), len(self._media_numbers))
        return {"type": "text", "text": f"\ufdd0{number}\ufdd1"}

    def _shows(self, role: str, *, as_parts: bool) -> bool | None:
        """Whether the text of such a message reaches the prompt, and not as a repr; None if it is refused."""
        probe = {"role": role, "content": [{"type": "text", "text": _PROBE}] if as_parts else _PROBE}
        if role == "user":
            messages = [probe]
        elif role in ("system", "developer"):
            messages = [probe, self.adapt(QUESTION)]
        elif role == "assistant":
            messages = [self.adapt(QUESTION), probe]
        else:
            messages = [self.adapt(QUESTION), self.adapt(_CALL), probe | {"tool_call_id": "call12345"}]
        rendered = self._attempt(messages)
        return _PROBE in rendered and f"'{_PROBE}'" not in rendered if rendered else None

    @functools.cached_property
    def _call_form(self) -> tuple[bool, bool]:
        """Some templates need a call's arguments as text, and some need content beside it."""
        forms = itertools.product((False, True), (False, True))
        works = (
            form for form in forms if self._attempt([self.adapt(QUESTION), self._with_calls(_CALL, *form)])
        )
        return next(works, (False, False))

    @staticmethod
    def _with_calls(given: Message, text_arguments: bool, needs_content: bool) -> Message:
        message = {"content": "", **given} if needs_content else dict(given)
        if text_arguments:
            message["tool_calls"] = list(map(_with_text_arguments, given["tool_calls"]))
        return message


def _with_text_arguments(call: Message) -> Message:
    function = call.get("function")
    if not isinstance(function, dict) or isinstance(function.get("arguments", ""), str):
        return call
    return {
        **call,
        "function": {**function, "arguments": json.dumps(function["arguments"], ensure_ascii=False)},
    }
