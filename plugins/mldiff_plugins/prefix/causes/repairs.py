"""The log as a faultless client would have sent it."""

from collections.abc import Collection, Hashable, Sequence
from datetime import datetime

import attrs

from mldiff_plugins.prefix.cache.replay import Replay
from mldiff_plugins.prefix.causes.gists import PREAMBLE_ROLES, Gists
from mldiff_plugins.prefix.causes.lineage import Lineage, Link, history
from mldiff_plugins.prefix.causes.mending import Fault, Group, Mender, Tools
from mldiff_plugins.prefix.causes.recurrence import link_by_endings
from mldiff_plugins.prefix.causes.volatile import STEADY_CHARACTERS, opening
from mldiff_plugins.prefix.logs.messages import text_of
from mldiff_plugins.prefix.logs.records import Chat, Item, Request
from mldiff_plugins.prefix.prompts.encoder import Encoder


class Repairs:
    """`mended` is each request with its `faults` undone, and `links` names the one that it continues.

    A system prompt or a tool goes back to the form in which it was first seen, and a turn to the form that
    it had in the linked request. In a `pair`, the second request is taken to continue the first.
    """

    def __init__(self, requests: Sequence[Request], replay: Replay, encoder: Encoder, *, pair: bool) -> None:
        self.requests = requests
        self.gists = Gists()
        self.mended = list(requests)
        self.faults: dict[int, list[Fault]] = {}
        self._encoder = encoder
        self._pair = pair
        self._mender = Mender(margin=1 if pair else STEADY_CHARACTERS)
        self._lineage = Lineage(requests, self.gists)
        self._first_messages: dict[Hashable, Item] = {}
        self._first_tools: dict[Hashable, Tools] = {}
        self._first_times: dict[Hashable, datetime] = {}
        self._first_texts: dict[Hashable, str] = {}
        plain = [number for number, request in enumerate(requests) if not isinstance(request.prompt, Chat)]
        self.links = {1: Link(0)} if pair else link_by_endings(replay.log, plain, replay.exact)
        for number, request in enumerate(requests):
            if isinstance(request.prompt, Chat):
                self._mend_chat(number, request.prompt)
            elif isinstance(request.prompt, str):
                self._mend_text(number, request.prompt)

    def partly_mended(self, numbers: Sequence[int], groups: Collection[Group]) -> list[Request]:
        """These requests with only the faults of these groups undone."""
        mender = Mender(groups)
        return [
            self.mended[number]
            if all(fault.group in groups for fault in self.faults[number])
            else self._apply(mender, self.mended[number].prompt, self.requests[number])[0]
            for number in numbers
        ]

    def _apply(self, mender: Mender, old: object, request: Request) -> tuple[Request, list[Fault]]:
        new: Chat | str
        if isinstance(old, Chat) and isinstance(request.prompt, Chat):
            new, faults = mender.chat(old, request.prompt, self._encoder.template(old).clock)
        else:
            assert isinstance(old, str)
            assert isinstance(request.prompt, str)
            new, faults = mender.prompt(old, request.prompt)
        return attrs.evolve(request, prompt=new) if faults else request, faults

    def _mend(self, number: int, old: Chat | str) -> None:
        self.mended[number], faults = self._apply(self._mender, old, self.requests[number])
        if faults:
            self.faults[number] = faults

    def _mend_text(self, number: int, text: str) -> None:
        link = self.links.get(number)
        earlier = self.mended[link.earlier] if link else None
        if earlier and isinstance(earlier.prompt, str):
            self._mend(number, earlier.prompt + earlier.response.text)
        elif len(text) > STEADY_CHARACTERS:
            # The mark keeps two prompts from agreeing to the end: there, another id is another question.
            key = self.requests[number].scope, opening(text)
            self._mend(number, self._first_texts.setdefault(key, text + "\0"))

    def _mend_chat(self, number: int, chat: Chat) -> None:
        if self._pair:
            if number and isinstance(first := self.requests[0].prompt, Chat):
                self.links[1] = self._lineage.link_to(0, chat)
                self._mend(1, attrs.evolve(first, messages=history(self.requests[0])))
            return
        scope, gist = self.requests[number].scope, self.gists.gist
        messages = list(chat.messages)
        if link := self._lineage.link(number, chat):
            self.links[number] = link
            for index, turn in enumerate(history(self.mended[link.earlier])[: link.recurring + 1]):
                if turn is not messages[index] and gist(turn) != gist(messages[index]):
                    break
                messages[index] = turn
        preamble = next(
            (n for n, turn in enumerate(messages) if turn.role not in PREAMBLE_ROLES), len(messages)
        )
        messages[:preamble] = [self._first_form(scope, message) for message in chat.messages[:preamble]]
        tools = self._first_tools.setdefault(
            (scope, *sorted(map(self.gists.of_tool, chat.tools or ()))), chat.tools
        )
        time = self._first_times.setdefault(scope, chat.time)
        self._mend(number, Chat(tuple(messages), tools, chat.variables, time))

    def _first_form(self, scope: Hashable, message: Item) -> Item:
        key = scope, self.gists.gist(message)
        if key not in self._first_messages:
            # Another system prompt may open in the same way, and then go on to documents or a user's profile.
            alike = self._first_messages.setdefault((scope, opening(text_of(message.value))), message)
            self._first_messages[key] = self._mender.item(alike, message, "messages[0]")[0]
        return self._first_messages[key]
