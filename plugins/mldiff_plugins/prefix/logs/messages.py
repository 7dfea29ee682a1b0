"""Messages as servers hand them to a chat template."""

import contextlib
import re
from typing import Any

import msgspec

from mldiff_plugins.prefix.logs.fields import BadRecordError

REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_THOUGHT_PARTS = ("thinking", "reasoning")
_MEDIA_PART = re.compile("image|audio|video|file|document|uuid")


def checked_message(given: dict[str, Any], place: str) -> dict[str, Any]:
    """Without null fields, with call arguments parsed, and with its reasoning as `reasoning_content`."""
    message = {name: value for name, value in given.items() if value is not None}
    if not isinstance(message.get("role"), str):
        raise BadRecordError(f"{place} has no role")
    content = message.get("content", "")
    if isinstance(content, list):
        message["content"] = [_checked_part(part, f"{place}.content") for part in content]
    elif not isinstance(content, str):
        raise BadRecordError(f"{place}.content is neither text nor a list of parts")
    if calls := message.get("tool_calls"):
        if not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
            raise BadRecordError(f"{place}.tool_calls is not a list of objects")
        message["tool_calls"] = list(map(_with_parsed_arguments, calls))
    else:
        message.pop("tool_calls", None)
    if reasonings := [message.pop(name) for name in REASONING_FIELDS if name in message]:
        if not isinstance(reasonings[0], str):
            raise BadRecordError(f"the reasoning of {place} is not text")
        message["reasoning_content"] = reasonings[0]
    return message


def _checked_part(part: Any, place: str) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if not isinstance(part, dict):
        raise BadRecordError(f"{place} has a part that is not an object")
    kind = part.get("type") or next(iter(part), "")
    if not (isinstance(kind, str) and (kind in _TEXT_PARTS + _THOUGHT_PARTS or _MEDIA_PART.search(kind))):
        raise BadRecordError(f"{place} has a part of type {kind!r:.40}, which is not in OpenAI's chat format")
    if kind not in _TEXT_PARTS:
        return part
    text = part.get("text", part.get("refusal"))
    if not isinstance(text, str):
        raise BadRecordError(f"{place} has a text part without text")
    return {"type": "text", "text": text}


def _with_parsed_arguments(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function")
    if not (isinstance(function, dict) and isinstance(arguments := function.get("arguments") or "{}", str)):
        return call
    # Models do write arguments that are not JSON; those stay text.
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return {**call, "function": {**function, "arguments": msgspec.json.decode(arguments)}}
    return call


def parts_of(message: dict[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content", "")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(message: dict[str, Any]) -> str:
    return "\n".join(part["text"] for part in parts_of(message) if part.get("type") == "text")


def is_media(part: dict[str, Any]) -> bool:
    return part.get("type") not in ("text", *_THOUGHT_PARTS)


def media_identity(part: dict[str, Any]) -> bytes:
    """Equal for equal content: the id that the client vouches for, or else the data or address itself."""
    described = {name: value for name, value in part.items() if name != "cache_control"}
    return msgspec.json.encode(part.get("uuid") or described, order="sorted")


def media_of(message: dict[str, Any]) -> list[bytes]:
    return [media_identity(part) for part in parts_of(message) if is_media(part)]
