"""The fields of one JSON object, parsed as they are taken, so that what is left over is known."""

from collections.abc import Iterable
from typing import Any

import msgspec

MAX_NESTING = 100


class BadRecordError(Exception):
    """A record cannot be used. Whoever catches it adds the file and line."""


Shape = msgspec.json.Decoder[Any]

ANY = Shape()
RAW = Shape(msgspec.Raw)
TEXT = Shape(str)
OBJECT = Shape(dict[str, Any])
RAW_LIST = Shape(list[msgspec.Raw])
_RAW_OBJECT = Shape(dict[str, msgspec.Raw])
_NULL = msgspec.Raw(b"null")


def parse(raw: msgspec.Raw | bytes | str, shape: Shape, place: str) -> Any:
    try:
        return shape.decode(raw)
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


class Fields:
    def __init__(self, raw: msgspec.Raw, place: str) -> None:
        self.left: dict[str, msgspec.Raw] = parse(raw, _RAW_OBJECT, place)

    def take(self, name: str, shape: Shape) -> Any:
        """The value of a field, or None if it is missing or null."""
        raw = self.left.pop(name, _NULL)
        return None if raw == _NULL else parse(raw, shape, name)

    def first(self, names: Iterable[str], shape: Shape) -> Any:
        for name in names:
            if name in self.left and (value := self.take(name, shape)) is not None:
                return value
        return None

    def present(self, names: Iterable[str]) -> dict[str, Any]:
        values = {name: self.take(name, ANY) for name in names if name in self.left}
        return {name: value for name, value in values.items() if value is not None}

    def unwrap(self, name: str) -> None:
        """Lift the fields of an inner object, which some loggers store as a string, to this level."""
        if (raw := self.take(name, RAW)) is not None:
            is_text = memoryview(raw)[0] == ord('"')
            self.left |= parse(parse(raw, TEXT, name) if is_text else raw, _RAW_OBJECT, name)

    def unread(self) -> list[str]:
        return [name for name, raw in self.left.items() if raw != _NULL]
