"""The kinds of artifact that several plugins share, and what a loader of each kind returns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, runtime_checkable

TOKENIZER = "tokenizer"
"""The kind of a `Tokenizer`."""

IDS = "ids"
"""The kind of a token sequence: a one-dimensional numpy array of int64."""

CORPUS = "corpus"
"""The kind of a `Corpus`."""


@runtime_checkable
class Tokenizer(Protocol):
    """The least that an engine supplies: ids, and the bytes of each piece. mldiff derives the spans.

    To tell more, such as added tokens, settings or stages, subclass `mldiff.toolkit.tokenizer.Engine`.
    """

    def encode(self, text: str, special_tokens: bool) -> Sequence[int]:
        """The ids of all of `text`, never truncated or padded.

        With `special_tokens`, add those that the engine adds by default, such as a BOS.
        """

    def vocabulary(self) -> Mapping[int, bytes]:
        """The bytes that each id stands for in text: `b" the"`, not `Ġthe` or `▁the`."""


class Corpus(Protocol):
    """Documents to tokenize."""

    def documents(self, field: str | None) -> Iterable[str]:
        """The documents in order. `field` names the key or column that holds the text, if the user did."""
