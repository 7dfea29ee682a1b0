"""The fields of one JSON object, parsed as they are taken, so that what is left over is known."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

MAX_NESTING = 100


class BadRecordError(Exception):
    """A record cannot be used. Whoever catches it adds the file and line."""


@functools.cache
def _decoder(shape: Any) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(shape).decode


def parse(raw: msgspec.Raw | str, shape: Any, place: str) -> Any:
    try:
        return _decoder(shape)(raw)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadRecordError(f"{place}: {error}") from error
    except RecursionError as error:
        raise BadRecordError(f"{place}: the JSON is nested too deeply") from error


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        groups = (part.values() if type(part) is dict else part for part in level)
        if not (level := [part for group in groups for part in group if type(part) in (dict, list)]):
            return False
    return True


_OBJECT = dict[str, msgspec.Raw]
_NULL = msgspec.Raw(b"null")


class Fields:
    def __init__(self, raw: msgspec.Raw, place: str) -> None:
        self.left: dict[str, msgspec.Raw] = parse(raw, _OBJECT, place)

    def take(self, name: str, shape: Any) -> Any:
        """The value of a field as the msgspec type `shape`, or None if it is missing or null."""
        raw = self.left.pop(name, _NULL)
        return None if raw == _NULL else parse(raw, shape, name)

    def first(self, names: Iterable[str], shape: Any) -> Any:
        for name in names:
            if name in self.left and (value := self.take(name, shape)) is not None:
                return value
        return None

    def unwrap(self, name: str) -> None:
        """Lift the fields of an inner object, which some loggers store as a string, to this level."""
        if (raw := self.take(name, msgspec.Raw)) is not None:
            self.left |= parse(
                parse(raw, str, name) if memoryview(raw)[0] == ord('"') else raw, _OBJECT, name
            )

    def unread(self) -> list[str]:
        return [name for name, raw in self.left.items() if raw != _NULL]
