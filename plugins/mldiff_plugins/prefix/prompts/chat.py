"""Rendering a conversation, and the reply that the model wrote to it, with one chat template."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from mldiff import InputError
from mldiff_plugins.prefix.logs.fields import BadRecordError
from mldiff_plugins.prefix.logs.messages import REASONING_FIELDS, text_of
from mldiff_plugins.prefix.logs.records import UNTIMED, Chat, Item
from mldiff_plugins.prefix.prompts.dialect import ANSWER, QUESTION, Dialect, Message
from mldiff_plugins.prefix.prompts.sandbox import LimitError, Sandbox
from mldiff_plugins.prefix.prompts.templates import TemplateSet

_GO_ON = "GO_ON_FROM_HERE"
_SWITCHES = ("add_generation_prompt", "continue_final_message")


class ChatTemplate:
    def __init__(self, templates: TemplateSet, name: str, media_numbers: dict[bytes, int]) -> None:
        self._source = templates.sources[name]
        self._defaults = {"tools": None, "documents": None, **templates.special_tokens}
        self._sandbox = Sandbox()
        self._dialect = Dialect(self._attempt, media_numbers)
        try:
            self._template = self._sandbox.load(self._source)
        except Exception as error:
            raise InputError(
                f"{templates.origin}: the chat template is not valid: {_reason(error)}"
            ) from error
        self._adapted = functools.cache(lambda item: self._dialect.adapt(item.value))
        self._opening = functools.cache(lambda variables: self._after_question([], variables, prompt=True))

    def render(self, chat: Chat) -> str:
        variables = dict(chat.variables.value)
        if chat.tools is not None:
            variables["tools"] = [tool.value for tool in chat.tools]
        messages = list(map(self._adapted, chat.messages))
        if not variables.pop("continue_final_message", False):
            return self._render(messages, {"add_generation_prompt": True, **variables}, chat.time)
        last = chat.messages[-1].value
        messages[-1] = self._dialect.adapt(last | {"content": f"{text_of(last)}{_GO_ON} "})
        rendered = self._render(messages, {**variables, "add_generation_prompt": False}, chat.time)
        before, found, after = rendered.rpartition(_GO_ON)
        if not found:
            raise BadRecordError("continue_final_message is set, but the template drops that message")
        # If the template trimmed the space after the tag, it would have trimmed the message too.
        return before if after.startswith(" ") else before.rstrip()

    @property
    def sample(self) -> str:
        """A few rendered turns."""
        return self._attempt([self._dialect.adapt(message) for message in (QUESTION, ANSWER) * 2])

    def clock(self, time: datetime) -> list[str]:
        """What the template shows of the time."""
        return [time.strftime(pattern) for pattern in self._sandbox.clock_formats]

    @property
    def missing_tokens(self) -> set[str]:
        """The special tokens that the template writes and the tokenizer's files do not name."""
        return set(re.findall(r"\b[be]os_token\b", self._source)) - self._defaults.keys()

    def unread(self, chats: Iterable[Chat]) -> Iterator[str]:
        """The fields of these requests that the template never looks at, with repeats."""
        words = set(re.findall(r"\w+", self._source))
        words.update(_SWITCHES, REASONING_FIELDS if words.intersection(REASONING_FIELDS) else ())
        messages: set[Item] = set()
        for chat in chats:
            messages.update(chat.messages)
            yield from (name for name in chat.variables.value if name not in words)
            yield from ["tools"] if chat.tools and "tools" not in words else []
        for role in {message.role for message in messages} & {"system", "developer", "tool"}:
            as_text, as_parts = (self._dialect.shows(role, as_parts=form) for form in (False, True))
            if as_text is False and not as_parts:
                yield f"{role} messages"
        yield from (f"messages[*].{name}" for item in messages for name in item.value if name not in words)

    def generated(self, reply: Item, variables: Item, cut_short: bool) -> str:
        """The text that the model wrote, markup included, judged by how the template shows a last turn."""
        stop, rest = self._dialect.ending
        if variables.value.get("continue_final_message"):
            return text_of(reply.value) + ("" if cut_short else stop)
        opening = self._opening(variables)
        whole = self._after_question([self._adapted(reply)], variables, prompt=False)
        start = len(opening if whole.startswith(opening) else os.path.commonprefix([opening, whole]))  # noqa: RUF071
        # The two may part inside a tag, which is one token.
        if start < len(opening) and whole.rfind("<", 0, start) > whole.rfind(">", 0, start):
            start = whole.rfind("<", 0, start)
        text = whole[start:].removesuffix(rest) if opening and whole else text_of(reply.value) + stop
        text = _with_dropped_text(text, reply.value, is_thinking=opening.rstrip().endswith("<think>"))
        return text.removesuffix(stop) if cut_short else text

    def _after_question(self, messages: list[Message], variables: Item, *, prompt: bool) -> str:
        question = self._dialect.adapt(QUESTION)
        return self._attempt([question, *messages], variables.value | {"add_generation_prompt": prompt})

    def _attempt(self, messages: list[Message], variables: dict[str, Any] | None = None) -> str:
        try:
            return self._render(messages, variables or {"add_generation_prompt": False}, UNTIMED)
        except BadRecordError as error:
            if isinstance(error.__cause__, LimitError):
                raise
            return ""

    def _render(self, messages: list[Message], variables: dict[str, Any], time: datetime) -> str:
        try:
            return self._sandbox.render(
                self._template, self._defaults | variables | {"messages": messages}, time
            )
        # A template is someone else's code, and may fail in any way.
        except Exception as error:
            raise BadRecordError(f"the chat template fails: {_reason(error)}") from error


def _with_dropped_text(text: str, reply: Message, *, is_thinking: bool) -> str:
    """A template may trim a reply or leave out its reasoning, but the cache holds what was written."""
    content = text_of(reply)
    thought, _, answer = content.rpartition("</think>")
    written = thought.replace("<think>", "").strip() or content
    if written not in text and answer.strip():
        before, found, after = text.partition(answer.strip())
        if found:
            text = before + (content.lstrip() if before[-1:].isspace() else content) + after
    if (reasoning := reply.get("reasoning_content", "").strip()) not in text:
        text = ("" if is_thinking else "<think>\n") + f"{reasoning}\n</think>\n\n{text}"
    return text


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
