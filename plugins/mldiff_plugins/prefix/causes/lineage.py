"""Finding the earlier chat request that each one continues, from its messages alone."""

import collections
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
    """`recurring` is the index in the later request of the last assistant turn that the `earlier` one had."""

    earlier: int
    recurring: int = -1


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
        self._by_ending: dict[Hashable, dict[int, int]] = collections.defaultdict(dict)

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
        for index in reversed(range(len(chat.messages))):
            turn = chat.messages[index]
            if turn.role == "assistant" and gist(turn) in map(gist, reversed(before)):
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
        for position in reversed(range(len(turns))):
            for ending in self._endings(
                chat.messages[: turns[position]], turns[:position], chat.messages[turns[position]]
            ):
                candidates = list(self._by_ending.get((request.scope, ending), {}).values())
                if (earlier := self._most_alike(chat, candidates)) is not None:
                    return earlier
        return None

    def _most_alike(self, chat: Chat, candidates: list[int]) -> int | None:
        if not candidates:
            return None
        gist = self._gists.gist
        present = {gist(message) for message in chat.messages if message.role not in PREAMBLE_ROLES}
        shares = {
            number: list(
                {
                    gist(turn): turn for turn in history(self._requests[number]) if gist(turn) in present
                }.values()
            )
            for number in reversed(candidates)
        }
        best = max(shares, key=lambda number: len(shares[number]))
        shared = shares[best]
        if len(candidates) > 1:
            # Several conversations had this ending, so it is stock text.
            return best if sum(turn.role == "assistant" for turn in shared) > 1 else None
        is_long = sum(len(answer_of(turn.value)) for turn in shared) >= _TELLING_CHARACTERS
        return (
            best
            if is_long or len(shared) >= _TELLING_TURNS or any("tool_calls" in turn.value for turn in shared)
            else None
        )

    def _endings(self, messages: Sequence[Item], turns: list[int], reply: Item | None) -> Iterator[Hashable]:
        """Keys for the end of a request, most telling first. `turns` indexes its assistant messages."""
        gist = self._gists.gist
        if reply and messages:
            yield gist(messages[-1]), gist(reply)
        if turns:
            yield gist(messages[turns[-1]]), gist(messages[-1])
        if reply:
            yield gist(reply)

    def _remember(self, number: int, chat: Chat, wordings: tuple[int, ...], turns: list[int]) -> None:
        request = self._requests[number]
        conversation = hash((request.scope, wordings))
        self._by_history[conversation] = number
        if reply := request.response.message:
            self._by_history[hash((request.scope, (*wordings, self._gists.wording(reply))))] = number
        for ending in self._endings(chat.messages, turns, reply):
            latest = self._by_ending[request.scope, ending]
            latest[conversation] = number
            if len(latest) > _CANDIDATES:
                del latest[next(iter(latest))]
