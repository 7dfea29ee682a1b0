"""Live transformers tokenizers, called as their users call them: `tokenizer(text)["input_ids"]`."""

import copy
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mldiff import Context, Source
from mldiff.toolkit.ids import Ids
from mldiff.toolkit.tokenizer import AddedToken, Engine, Role, Step
from mldiff_plugins.tokenizers import huggingface
from mldiff_plugins.tokenizers.live import remembered
from mldiff_plugins.tokenizers.refusals import refusing
from mldiff_plugins.tokenizers.spelling import Spelling
from mldiff_plugins.tokenizers.tables import TabledEngine, Tables

_ONLY_IDS = {"return_attention_mask": False, "return_token_type_ids": False, "verbose": False}


def load(source: Source, context: Context) -> Engine:
    live, name = source.value, source.name
    options = {key: value for key, value in vars(live).items() if isinstance(value, str | int | float | None)}
    if not live.is_fast:
        return remembered(live, (options, live.added_tokens_decoder), lambda: InPython(live, name))
    backend = huggingface.from_live(live.backend_tokenizer, name)
    return remembered(live, (options, backend), lambda: Backed(live, name, backend))


class _Called(Engine):
    """Such a call neither truncates nor pads, whatever the tokenizer's files store."""

    def __init__(self, tokenizer: Any, name: str) -> None:
        self._tokenizer = tokenizer
        self._name = name

    def encode(self, text: str, special_tokens: bool) -> list[int]:
        ids: list[int] = self._call(text, special_tokens)
        return ids

    def encode_each(self, texts: Sequence[str], special_tokens: bool) -> Iterable[Ids]:
        if len(texts) < 2:
            return super().encode_each(texts, special_tokens)
        rows: list[Ids] = self._call(list(texts), special_tokens)
        return rows

    def _call(self, text: str | list[str], special_tokens: bool) -> Any:
        with refusing(f"{self._name}: cannot encode the text"):
            return self._tokenizer(text, add_special_tokens=special_tokens, **_ONLY_IDS)["input_ids"]


class Backed(_Called):
    """One that runs on the tokenizers library, which shows its vocabulary and its stages."""

    family = huggingface.HuggingFace.family

    def __init__(self, live: Any, name: str, backend: huggingface.HuggingFace) -> None:
        # A call sets the truncation and padding of the backend, so it is made on a copy.
        super().__init__(copy.copy(live), name)
        self._backend = backend.splitting_specials(live.split_special_tokens)
        self._tokenizer._tokenizer = self._backend.encoder
        self.model_hash = backend.model_hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Backed, (self._tokenizer, self._name, self._backend)

    def vocabulary(self) -> Mapping[int, bytes]:
        return self._backend.pieces

    @functools.cached_property
    def roles(self) -> Mapping[int, Role]:
        return self._backend.roles

    @functools.cached_property
    def added(self) -> Mapping[int, AddedToken]:
        return self._backend.added

    @functools.cached_property
    def settings(self) -> Mapping[str, Sequence[Step]]:
        return self._backend.settings

    def merges(self) -> Sequence[tuple[bytes, bytes]] | None:
        return self._backend.merges()

    def scores(self) -> Mapping[int, float] | None:
        return self._backend.scores()

    def normalize(self, text: str) -> str:
        return self._backend.normalize(text)

    def pre_tokenize(self, text: str) -> Sequence[bytes]:
        return self._backend.pre_tokenize(text)


class InPython(_Called, TabledEngine):
    """One that is written in Python. Its stages are hidden, and only its pieces tell how they are spelt."""

    def read_tables(self) -> Tables:
        ids = self._tokenizer.get_vocab()
        pieces, roles = _spelling_of(ids).read({id: token for token, id in ids.items()})
        if all(chr(byte) in ids for byte in range(256)) and self.encode("é", False) == [
            ids["\xc3"],
            ids["\xa9"],
        ]:
            # As in ByT5, the pieces are bytes that are written as Latin-1 characters.
            pieces |= {ids[chr(byte)]: bytes([byte]) for byte in range(256)}
        for id, token in self._tokenizer.added_tokens_decoder.items():
            pieces[id], roles[id] = token.content.encode(), Role.ADDED | (Role.SPECIAL * token.special)
        if (unknown := self._tokenizer.unk_token_id) is not None:
            roles[unknown] = roles.get(unknown, Role.PLAIN) | Role.UNKNOWN
        return pieces, roles


def _spelling_of(tokens: Mapping[str, int]) -> Spelling:
    def is_common(mark: str) -> bool:
        return sum(mark in token for token in tokens) > len(tokens) / 100

    return Spelling(
        byte_level=is_common("Ġ"),
        byte_fallback="<0xFF>" in tokens,
        space="▁" if is_common("▁") else " ",
        continuation="##" if is_common("##") else "",
        word_end="</w>" if is_common("</w>") else "",
    )
