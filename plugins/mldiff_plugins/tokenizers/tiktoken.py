"""tiktoken: `tiktoken:NAME` and live encodings."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mldiff import Context, InputError, Source
from mldiff.toolkit.extras import import_extra
from mldiff.toolkit.ids import Ids
from mldiff.toolkit.tokenizer import AddedToken, Engine, Role, Step
from mldiff_plugins.tokenizers.live import remembered
from mldiff_plugins.tokenizers.refusals import refusing


def load(source: Source, context: Context) -> "Tiktoken":
    encoding = _named(source) if source.scheme else source.value
    return remembered(encoding, source.name, lambda: Tiktoken(encoding, source.name))


def _named(source: Source) -> Any:
    tiktoken = import_extra("tiktoken", "tiktoken", source.name)
    if source.address not in (names := tiktoken.list_encoding_names()):
        raise InputError(f"{source.name}: tiktoken has no such encoding; there are: {', '.join(names)}")
    with refusing(f"{source.name}: cannot be fetched"):
        return tiktoken.get_encoding(source.address)


class Tiktoken(Engine):
    """It reads the attributes that tiktoken's README uses to extend an encoding.

    By default tiktoken raises for a special token in the text. Here each is matched, as other engines do.
    """

    family = "tiktoken"

    def __init__(self, encoding: Any, name: str) -> None:
        self._encoding = encoding
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return Tiktoken, (self._encoding, self._name)

    def encode(self, text: str, special_tokens: bool) -> list[int]:
        with refusing(f"{self._name}: cannot encode the text"):
            ids: list[int] = self._encoding.encode(text, allowed_special="all")
        return ids

    def encode_each(self, texts: Sequence[str], special_tokens: bool) -> Iterable[Ids]:
        with refusing(f"{self._name}: cannot encode the text"):
            return [self._encoding.encode_to_numpy(text, allowed_special="all") for text in texts]

    def vocabulary(self) -> Mapping[int, bytes]:
        ranks = self._encoding._mergeable_ranks
        specials = {id: token.content.encode() for id, token in self.added.items()}
        return dict(zip(ranks.values(), ranks, strict=True)) | specials

    @functools.cached_property
    def roles(self) -> Mapping[int, Role]:
        return dict.fromkeys(self.added, Role.SPECIAL | Role.ADDED)

    @functools.cached_property
    def added(self) -> Mapping[int, AddedToken]:
        return {id: AddedToken(text, special=True) for text, id in self._encoding._special_tokens.items()}

    @functools.cached_property
    def settings(self) -> Mapping[str, Sequence[Step]]:
        return {"normalizer": [], "pre_tokenizer": [{"type": "Split", "regex": self._encoding._pat_str}]}

    def normalize(self, text: str) -> str:
        return text

    def pre_tokenize(self, text: str) -> Sequence[bytes]:
        specials, pattern = self._patterns
        words: list[str] = []
        # Splitting at a group leaves the special tokens at the odd places.
        for place, part in enumerate(specials.split(text)):
            words += [part] if place % 2 else [match[0] for match in pattern.finditer(part)]
        return [word.encode() for word in words]

    @functools.cached_property
    def _patterns(self) -> tuple[Any, Any]:
        import regex

        specials = "|".join(map(regex.escape, self._encoding._special_tokens)) or "(?!)"
        return regex.compile(f"({specials})"), regex.compile(self._encoding._pat_str)
