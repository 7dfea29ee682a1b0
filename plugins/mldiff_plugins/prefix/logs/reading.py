"""Turning each record of a log into requests, and noting the fields that were not used."""

import collections
import contextlib
import itertools
import struct
from array import array
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import xxhash

from mldiff import InputError
from mldiff_plugins.prefix.logs import responses
from mldiff_plugins.prefix.logs.fields import (
    ANY,
    MAX_NESTING,
    OBJECT,
    RAW,
    RAW_LIST,
    TEXT,
    BadRecordError,
    Fields,
    Shape,
    parse,
    too_deep,
)
from mldiff_plugins.prefix.logs.messages import checked_message
from mldiff_plugins.prefix.logs.records import (
    NO_RESPONSE,
    UNTIMED,
    Blocks,
    Chat,
    Item,
    Prompt,
    Request,
    Response,
)
from mldiff_plugins.prefix.logs.sources import numbered_records
from mldiff_plugins.prefix.tokens import UNKNOWN_MEDIA, pack

_IDS = ("input_ids", "prompt_token_ids", "token_ids", "ids", "tokens")
_TIMES = ("timestamp", "time", "created", "created_at", "ts")
_SALTS = ("cache_salt", "extra_key", "lora_path", "lora")
_VARIABLES = ("documents", "reasoning_effort", "add_generation_prompt", "continue_final_message")
_OF_EVERY_TRACE = frozenset({"timestamp", "output_length"})
_LENGTH = Shape(Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)])
_ID_LIST = Shape(list[int])
_HASH_LIST = Shape(list[int | str])
_PROMPT = Shape(str | list[Any])


class LogReader:
    """Reads one log, or both sides of a pair.

    `unread` holds the fields that were not used, and `placeholders` the negative ids as they were given.
    """

    def __init__(self) -> None:
        self.unread: set[str] = set()
        self._items: dict[str, dict[bytes, Any]] = collections.defaultdict(dict)
        self._block_ids: dict[int | str, int] = collections.defaultdict(itertools.count().__next__)
        self.placeholders = array("q")
        self._time = UNTIMED

    def read(self, log: Any, name: str) -> list[Request]:
        requests: list[Request] = []
        for line, record in numbered_records(log, name):
            try:
                requests += self._requests(record, name, line)
            except BadRecordError as error:
                raise InputError(f"{name}: line {line}: {error}") from error
        if not requests:
            raise InputError(f"{name}: holds no requests")
        return requests

    def _requests(self, record: msgspec.Raw, name: str, line: int) -> list[Request]:
        if memoryview(record)[0] == ord("["):
            return [Request(name, line, self._packed(parse(record, _ID_LIST, "a list of token ids")))]
        fields = Fields(record, "a request")
        if "hash_ids" in fields.left:
            return [self._traced(fields, name, line)]
        for wrapper in ("request", "body", "extra_body"):
            fields.unwrap(wrapper)
        scope, logged = _scope(fields), _logged_response(fields)
        prompts = list(self._prompts(fields, logged))
        # The choices and counts of a batch of prompts cannot be told apart.
        response = self._response(logged, prompts[0]) if logged and len(prompts) == 1 else NO_RESPONSE
        self.unread.update(fields.unread(), ["response"] if logged and response == NO_RESPONSE else [])
        return [Request(name, line, prompt, response, *scope) for prompt in prompts]

    def _traced(self, fields: Fields, name: str, line: int) -> Request:
        hashes, length = fields.take("hash_ids", _HASH_LIST), fields.take("input_length", _LENGTH)
        if hashes is None or length is None:
            raise BadRecordError("a trace needs both hash_ids and input_length")
        blocks = Blocks(self._packed_hashes(hashes), length)
        if fields.left.keys() <= _OF_EVERY_TRACE:
            return Request(name, line, blocks)
        scope, cached = _scope(fields), responses.cached_tokens(_logged_response(fields))
        self.unread.update(fields.unread())
        return Request(name, line, blocks, Response(cached_tokens=cached), *scope)

    def _packed_hashes(self, hashes: list[Any]) -> bytes:
        """Small numbers stand for themselves, and any other hash gets a negative number of its own."""
        try:
            if min(hashes, default=0) >= 0:
                return pack(hashes)
        except (TypeError, struct.error):
            pass
        return pack([h if isinstance(h, int) and 0 <= h < 1 << 31 else ~self._block_ids[h] for h in hashes])

    def _prompts(self, fields: Fields, logged: dict[str, Any]) -> Iterator[Prompt]:
        if (messages := fields.take("messages", RAW_LIST)) is not None:
            yield self._chat(messages, fields, logged)
        elif (ids := fields.first(_IDS, _ID_LIST)) is not None:
            yield self._packed(ids)
        elif (prompt := fields.take("prompt", _PROMPT)) is not None:
            is_batch = isinstance(prompt, list) and prompt and isinstance(prompt[0], str | list)
            for each in prompt if is_batch else [prompt]:
                yield each if isinstance(each, str) else self._packed(each)
        else:
            raise BadRecordError("has none of the fields messages, prompt, input_ids and hash_ids")

    def _packed(self, ids: Any) -> bytes:
        try:
            has_media = min(ids, default=0) < 0
            return pack([self._placeholder(id_) if id_ < 0 else id_ for id_ in ids] if has_media else ids)
        except (TypeError, OverflowError, struct.error) as error:
            raise BadRecordError("token ids are integers below 2**31") from error

    def _placeholder(self, id_: int) -> int:
        """A placeholder says nothing of the media that it stands for, so each gets an id of its own."""
        self.placeholders.append(id_)
        return UNKNOWN_MEDIA - (len(self.placeholders) - 1)

    def _chat(self, messages: list[msgspec.Raw], fields: Fields, logged: dict[str, Any]) -> Chat:
        if not messages:
            raise BadRecordError("messages is empty")
        variables = fields.present(_VARIABLES) | (fields.take("chat_template_kwargs", OBJECT) or {})
        self._time = _as_time(fields.first(_TIMES, ANY) or logged.get("created")) or self._time
        return Chat(
            self._listed(messages, "messages"),
            self._tools(fields.take("tools", RAW)),
            self._item(msgspec.json.encode(variables), "chat_template_kwargs", "chat_template_kwargs"),
            self._time,
        )

    def _tools(self, raw: msgspec.Raw | None) -> tuple[Item, ...] | None:
        if raw is None:
            return None
        known, digest = self._items["lists of tools"], xxhash.xxh3_128_digest(raw)
        if digest not in known:
            known[digest] = self._listed(parse(raw, RAW_LIST, "tools"), "tools")
        tools: tuple[Item, ...] = known[digest]
        return tools

    def _listed(self, raws: list[msgspec.Raw], field: str) -> tuple[Item, ...]:
        known = self._items[field]
        return tuple(
            known.get(xxhash.xxh3_128_digest(raw)) or self._item(raw, field, f"{field}[{index}]")
            for index, raw in enumerate(raws)
        )

    def _item(self, raw: Any, field: str, place: str) -> Item:
        known: dict[bytes, Item] = self._items[field]
        if (digest := xxhash.xxh3_128_digest(raw)) not in known:
            value = parse(raw, OBJECT, place)
            value = checked_message(value, place) if field == "messages" else value
            if too_deep(value):
                raise BadRecordError(f"{place} is nested past the limit of {MAX_NESTING} levels")
            known[digest] = Item(value)
        return known[digest]

    def _response(self, logged: dict[str, Any], prompt: Prompt) -> Response:
        choice = responses.first_choice(logged)
        text = choice["text"] if isinstance(choice.get("text"), str) else ""
        message, given = None, choice.get("message") or (text and {"content": text})
        if isinstance(prompt, Chat) and isinstance(given, dict):
            encoded = msgspec.json.encode({"role": "assistant", **given})
            message, text = self._item(encoded, "messages", "the response's message"), ""
        return Response(
            message,
            text,
            self._packed(responses.reply_ids(logged, choice)),
            choice.get("finish_reason") == "length",
            responses.cached_tokens(logged),
            responses.prompt_tokens(logged),
        )


def _scope(fields: Fields) -> tuple[str, str]:
    """The model, and whatever else keeps a request's blocks from other requests."""
    salts = [f"{name}={salt!r}" for name, salt in fields.present(_SALTS).items() if salt]
    return fields.take("model", TEXT) or "", "".join(salts)


def _logged_response(fields: Fields) -> dict[str, Any]:
    beside = fields.present(responses.RESPONSE_FIELDS)
    response = fields.take("response", ANY)
    if isinstance(response, str):
        # Either the reply itself, or the response's JSON stored as a string.
        is_json = response.startswith("{") and '"choices"' in response
        response = parse(response, ANY, "response") if is_json else {"text": response}
    if isinstance(response, dict):
        return beside | (response["body"] if isinstance(response.get("body"), dict) else response)
    return beside if response is None else beside | {"output_ids": _only_ids(response)}


def _only_ids(response: Any) -> list[int]:
    """A list of anything else, such as streamed chunks, is left unread."""
    return response if isinstance(response, list) and all(type(id_) is int for id_ in response) else []


def _as_time(given: Any) -> datetime | None:
    """ISO 8601, or seconds, milliseconds, microseconds or nanoseconds since 1970."""
    with contextlib.suppress(TypeError, ValueError, OverflowError, OSError):
        if isinstance(given, str) and not given.replace(".", "").isdigit():
            return datetime.fromisoformat(given)
        seconds = float(given)
        unit = next((unit for unit in (1, 1e3, 1e6) if seconds / unit < 1e11), 1e9)
        return datetime.fromtimestamp(seconds / unit, UTC)
    return None
