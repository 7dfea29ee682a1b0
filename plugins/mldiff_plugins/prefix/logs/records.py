"""What a log holds."""

from datetime import UTC, datetime
from typing import Any

import attrs

UNTIMED = datetime(2025, 1, 1, tzinfo=UTC)
"""What a template's clock shows until the log gives a time."""


@attrs.frozen(eq=False)
class Item:
    """A message, a tool or a set of template variables.

    Each is read once however often the log repeats it, so identity stands for equality, key order included.
    """

    value: dict[str, Any]

    @property
    def role(self) -> str:
        return str(self.value["role"])


@attrs.frozen(eq=False)
class Chat:
    messages: tuple[Item, ...]
    tools: tuple[Item, ...] | None
    variables: Item
    time: datetime


@attrs.frozen(slots=False)
class Blocks:
    """A prompt of `length` tokens in a trace, which gives only packed ids for its blocks."""

    ids: bytes
    length: int


Prompt = Chat | str | bytes | Blocks
"""A conversation, the text of a completion request, packed token ids, or blocks."""


@attrs.frozen
class Response:
    """What the server logged, each part being optional. `cut_short` means that no stop token came."""

    message: Item | None = None
    text: str = ""
    ids: bytes = b""
    cut_short: bool = False
    cached_tokens: int | None = None
    prompt_tokens: int | None = None


NO_RESPONSE = Response()


@attrs.frozen(eq=False, slots=False)
class Request:
    """`line` counts from 1, in the input called `origin`. Only requests of one `model` and `salt` share."""

    origin: str
    line: int
    prompt: Prompt
    response: Response = NO_RESPONSE
    model: str = ""
    salt: str = ""

    @property
    def scope(self) -> tuple[str, str]:
        return self.model, self.salt
