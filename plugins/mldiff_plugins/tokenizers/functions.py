"""Tokenizers written in Python: a function from text to ids, or an object that is a `Tokenizer` already."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from mldiff import Context, InputError, Source
from mldiff.kinds import Tokenizer
from mldiff.toolkit.tokenizer import Engine
from mldiff_plugins.tokenizers.idlists import ids_of


def load(source: Source, context: Context) -> Tokenizer:
    return source.value if isinstance(source.value, Tokenizer) else Function(source.value, source.name)


class Function(Engine):
    """It has no vocabulary, and no switch for special tokens: those are the ids that it gives for no text."""

    def __init__(self, function: Callable[[str], Any], name: str) -> None:
        self.function = function
        self._name = name

    def encode(self, text: str, special_tokens: bool) -> list[int]:
        ids = self._call(text)
        if special_tokens:
            return ids
        before, after = map(list, self.frame)
        start = len(before) if ids[: len(before)] == before else 0
        return ids[start : -len(after) if after and ids[-len(after) :] == after else None]

    def vocabulary(self) -> Mapping[int, bytes]:
        return {}

    @functools.cached_property
    def frame(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        alone, framed = tuple(self._call("")), tuple(self._call("a"))
        for cut in range(len(alone), -1, -1):
            before, after = alone[:cut], alone[cut:]
            if framed[:cut] == before and framed[len(framed) - len(after) :] == after:
                return before, after
        return (), ()

    def _call(self, text: str) -> list[int]:
        try:
            result = self.function(text)
        except Exception as error:
            shown = text if len(text) <= 40 else f"{text[:40]}..."
            raise InputError(f"{self._name}: raised {error!r} on the text {shown!r}") from error
        ids: list[int] = ids_of(result, f"the result of {self._name}").tolist()
        return ids
