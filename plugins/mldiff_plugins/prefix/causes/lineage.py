"""Finding the earlier chat request that each one continues, from its messages alone."""

import itertools
from collections.abc import Hashable, Iterator, Sequence

import attrs

from mldiff_plugins.prefix.causes.gists import PREAMBLE_ROLES, Gists, answer_of
from mldiff_plugins.prefix.logs.records import Chat, Item, Request

_CANDIDATES = 4
# Less than this, such as "Thanks" and "You're welcome", may recur in unrelated conversations.
_TELLING_CHARACTERS = 32
_TELLING_TURNS = 3


@attrs.frozen
class Link:
    """`recurring` is the index in the later request of the last assistant turn that the `earlier` one had.

    `has_reply` says that this turn is the logged reply, which a client that sampled again would not send.
    """

    earlier: int
    recurring: int = -1
    has_reply: bool = False


def history(request: Request) -> tuple[Item, ...]:
    """The messages of a chat request, and its logged reply."""
    assert isinstance(request.prompt, Chat)
    reply = request.response.message
    return (*request.prompt.messages, reply) if reply else request.prompt.messages


class Lineage:
    def __init__(self, requests: Sequence[Request], gists: Gists) -> None:
        self._requests = requests
        self._gists = gists
        self._by_history: dict[int, int] = {}
        # For each pair of turns that a request ended with: the latest request of each conversation.
        self._by_ending: dict[int, tuple[int, ...]] = {}
        self._conversations: dict[int, int] = {}

    def link(self, number: int, chat: Chat) -> Link | None:
        """Call this for each chat request, in order."""
        request = self._requests[number]
        wordings = tuple(map(self._gists.wording, chat.messages))
        turns = [index for index, message in enumerate(chat.messages) if message.role == "assistant"]
        earlier = self._continued(request, wordings, turns)
        if earlier is None:
            earlier = self._resembled(request, chat, turns)
        self._remember(number, chat, wordings, turns)
        return None if earlier is None else self.link_to(earlier, chat)

    def link_to(self, earlier: int, chat: Chat) -> Link:
        gist, before = self._gists.gist, history(self._requests[earlier])
        reply = self._requests[earlier].response.message
        for index, turn in reversed(list(enumerate(chat.messages))):
            if turn.role != "assistant":
                continue
            if reply and (
                gist(turn) == gist(reply) or (index == len(before) - 1 and _end_alike(turn, reply))
            ):
                return Link(earlier, index, has_reply=True)
            if gist(turn) in map(gist, reversed(before)):
                return Link(earlier, index)
        return Link(earlier)

    def _continued(self, request: Request, wordings: tuple[int, ...], turns: list[int]) -> int | None:
        """The request that was answered by the last assistant turn, if the history is as it was then."""
        for end in (turns[-1] + 1, turns[-1]) if turns else ():
            if (earlier := self._by_history.get(hash((request.scope, wordings[:end])))) is not None:
                return earlier
        return None

    def _resembled(self, request: Request, chat: Chat, turns: list[int]) -> int | None:
        """The request whose ending recurs latest in a history that is no longer as it was."""
        for before, turn in reversed(list(itertools.pairwise([None, *turns]))):
            assert turn is not None
            for ending in self._endings(request.scope, chat.messages, turn, before, chat.messages[turn]):
                if (earlier := self._most_alike(chat, self._by_ending.get(ending, ()))) is not None:
                    return earlier
        return None

    def _most_alike(self, chat: Chat, candidates: Sequence[int]) -> int | None:
        if not candidates:
            return None
        gist = self._gists.gist
        turns = {gist(message): message for message in chat.messages}
        shares = {number: turns.keys() & map(gist, history(self._requests[number])) for number in candidates}
        best = max(candidates, key=lambda number: (len(shares[number]), number))
        shared = [turns[key] for key in shares[best] if turns[key].role not in PREAMBLE_ROLES]
        if len(candidates) > 1:
            # Several conversations had this ending, so it is stock text.
            return best if sum(turn.role == "assistant" for turn in shared) > 1 else None
        characters = sum(
            len(answer_of(turn.value)) + len(str(turn.value.get("tool_calls", ""))) for turn in shared
        )
        return best if characters >= _TELLING_CHARACTERS or len(shared) >= _TELLING_TURNS else None

    def _endings(
        self, scope: Hashable, messages: Sequence[Item], end: int, turn: int | None, reply: Item | None
    ) -> Iterator[int]:
        """Keys for a request of `messages[:end]`, most telling first. `turn` is its last assistant turn."""
        gist = self._gists.gist
        opening = messages[0].role in PREAMBLE_ROLES and gist(messages[0])
        if reply and end:
            last_turn = turn and gist(messages[turn])
            yield hash((scope, opening, last_turn, gist(messages[end - 1]), gist(reply)))
            yield hash((scope, gist(messages[end - 1]), gist(reply)))
        if turn is not None:
            yield hash((scope, gist(messages[turn]), gist(messages[end - 1])))
        if reply:
            yield hash((scope, gist(reply)))

    def _remember(self, number: int, chat: Chat, wordings: tuple[int, ...], turns: list[int]) -> None:
        scope, reply = self._requests[number].scope, self._requests[number].response.message
        conversation = self._conversations[number] = hash((scope, wordings))
        self._by_history[conversation] = number
        if reply:
            self._by_history[hash((scope, (*wordings, self._gists.wording(reply))))] = number
        for ending in self._endings(scope, chat.messages, len(wordings), turns[-1] if turns else None, reply):
            others = [n for n in self._by_ending.get(ending, ()) if self._conversations[n] != conversation]
            self._by_ending[ending] = (*others, number)[-_CANDIDATES:]


def _end_alike(turn: Item, reply: Item) -> bool:
    """A reply that the client edited still recurs, from the edit on."""
    ending = answer_of(reply.value).rstrip()[-_TELLING_CHARACTERS:]
    return len(ending) == _TELLING_CHARACTERS and answer_of(turn.value).rstrip().endswith(ending)
