"""The tokenizers library, 0.23 and 1.x: `tokenizer.json` and live objects."""

import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import attrs
import numpy as np
import tokenizers

from mldiff import Context, InputError, Source
from mldiff.toolkit.ids import Ids
from mldiff.toolkit.lines import MAX_TEXT_CHARACTERS, open_bytes, too_large
from mldiff.toolkit.tokenizer import AddedToken, Role, Step
from mldiff_plugins.tokenizers.live import CACHED_ENGINES, remembered
from mldiff_plugins.tokenizers.pipeline import WORD_MARK, Pipeline, read_vocabulary
from mldiff_plugins.tokenizers.refusals import refusing
from mldiff_plugins.tokenizers.tables import TabledEngine, Tables

# From 1.0 on, a Tokenizer is a description, and what it compiles to does the encoding.
COMPILES = hasattr(tokenizers, "CompiledTokenizer")
_WHOLE_TEXT = {"padding": None, "truncation": None} if COMPILES else {}


def load(source: Source, context: Context) -> "HuggingFace":
    if source.path is not None:
        # The format is UTF-8, whatever --encoding says of the corpus.
        with open_bytes(source) as file:
            data = file.read(MAX_TEXT_CHARACTERS + 1)
        if len(data) > MAX_TEXT_CHARACTERS:
            raise too_large(source.name)
        with refusing(f"{source.name}: is not a valid tokenizer.json"):
            saved = data.decode("utf-8-sig")
        return from_json(saved, source.name, False)
    # The classes in tokenizers.implementations wrap a Tokenizer.
    return from_live(getattr(source.value, "_tokenizer", source.value), source.name)


def from_live(live: Any, name: str) -> "HuggingFace":
    """A private copy of a live tokenizer as it is now, so that the user's own is never changed."""
    from mldiff_plugins.tokenizers.fingerprint import fingerprint

    if hasattr(live, "compile"):
        # Nothing short of its whole JSON shows the added tokens of a tokenizer that is not compiled.
        return from_json(live.to_str(), name, False)
    if COMPILES:
        return remembered(live, (), lambda: from_json(live.__reduce__()[1][0].decode(), name, False))
    return remembered(
        live, fingerprint(live, name), lambda: from_json(live.to_str(), name, live.encode_special_tokens)
    )


@functools.lru_cache(CACHED_ENGINES)
def from_json(saved: str, name: str, splits_specials: bool) -> "HuggingFace":
    return HuggingFace(saved, name, splits_specials)


class HuggingFace(TabledEngine):
    family = "tokenizers"

    def __init__(self, saved: str, name: str, splits_specials: bool) -> None:
        self._recipe = (saved, name, splits_specials)
        self._name = name
        self._splits_specials = splits_specials
        with refusing(f"{name}: {_why_unreadable(saved)}"):
            self._tokens, self._scores = read_vocabulary(saved)
            description = tokenizers.Tokenizer.from_str(saved)
            self.pipeline = Pipeline(description.to_str())
            self.encoder = _encoder(description, splits_specials)
        self.truncation = self.pipeline.parts.get("truncation")
        self.padding = self.pipeline.parts.get("padding")
        self.model_hash = self.pipeline.tables_hash
        if self.pipeline.model.get("dropout"):
            raise InputError(
                f"{name}: has BPE dropout, so its ids are random; set the model's dropout to null"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return from_json, self._recipe

    def splitting_specials(self, splits: bool) -> "HuggingFace":
        """The same tokenizer, which with `splits` takes a special token in the text as plain text."""
        return from_json(self._recipe[0], self._name, splits)

    def encode(self, text: str, special_tokens: bool) -> list[int]:
        ids: list[int] = self._encodings([text], special_tokens)[0].ids
        return ids

    def encode_each(self, texts: Sequence[str], special_tokens: bool) -> Iterable[Ids]:
        encodings = self._encodings(texts, special_tokens)
        # An array costs more to set up than a short list does to read.
        if COMPILES and sum(map(len, encodings)) > 32 * len(encodings):
            return [cast(Ids, np.from_dlpack(encoding.ids_dlpack)) for encoding in encodings]
        return [encoding.ids for encoding in encodings]

    def _encodings(self, texts: Sequence[str], special_tokens: bool) -> Any:
        encode = self.encoder.encode_batch if COMPILES else self.encoder.encode_batch_fast
        with refusing(f"{self._name}: cannot encode the text"):
            if len(texts) == 1 and len(texts[0]) < 1000:
                # A batch wakes the library's threads, which takes longer than a short text does.
                return [self.encoder.encode(texts[0], add_special_tokens=special_tokens, **_WHOLE_TEXT)]
            return encode(texts, add_special_tokens=special_tokens, **_WHOLE_TEXT)

    def read_tables(self) -> Tables:
        pieces, roles = self.pipeline.spelling.read(self._tokens)
        for id, token in self._all_added.items():
            # An added token that the model has too, such as "Ġthe", still stands for the model's piece.
            if token.special or id not in pieces:
                pieces[id], roles[id] = token.content.encode(), Role.SPECIAL if token.special else Role.PLAIN
        model = self.pipeline.model
        unknown = (
            self.encoder.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
        )
        for role, ids in (
            (Role.ADDED, self.added),
            (Role.SPECIAL, sum(self.frame, ())),
            (Role.UNKNOWN, [unknown]),
        ):
            roles |= {id: roles.get(id, Role.PLAIN) | role for id in ids if id in pieces}
        return pieces, roles

    @functools.cached_property
    def _all_added(self) -> dict[int, AddedToken]:
        flags = [name for name in attrs.fields_dict(AddedToken) if name != "content"]
        return {
            id: AddedToken(token.content, **{flag: getattr(token, flag, False) for flag in flags})
            for id, token in sorted(_added_tokens(self.encoder).items())
        }

    @functools.cached_property
    def added(self) -> Mapping[int, AddedToken]:
        unmatched = self._splits_specials
        return {id: token for id, token in self._all_added.items() if not (unmatched and token.special)}

    @functools.cached_property
    def settings(self) -> Mapping[str, Sequence[Step]]:
        return self.pipeline.settings() | {"post_processor": [self._pair_template()]}

    def _pair_template(self) -> Step:
        """What it does to a pair of texts. `frame` shows the rest of a post-processor of any type."""

        def encode(text: str) -> Any:
            return (
                self.encoder.encode((text, text), **_WHOLE_TEXT)
                if COMPILES
                else self.encoder.encode(text, text)
            )

        with refusing(f"{self._name}: cannot encode a pair of texts"):
            type_ids = [type_id for type_id, _ in itertools.groupby(encode("a").type_ids)]
            return {
                "type": "Pair",
                "special_tokens": [*map(self.label, encode("").ids)],
                "type_ids": type_ids,
            }

    def merges(self) -> Sequence[tuple[bytes, bytes]] | None:
        if (merges := self.pipeline.merges()) is None:
            return None
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in merges)
        return self.pipeline.spelling.merges(itertools.chain.from_iterable(pairs))

    def scores(self) -> Mapping[int, float] | None:
        return self._scores

    def normalize(self, text: str) -> str:
        if self.pipeline.parts.get("normalizer") is None:
            return text
        return "".join(self._normalizer.words(text)).replace(self.pipeline.spelling.space, " ")

    def pre_tokenize(self, text: str) -> Sequence[bytes]:
        # Format 2.0 leaves the byte-level spelling to the model, so there the words are plain text.
        spelling = self.pipeline.spelling
        if self.pipeline.model.get("byte_level"):
            spelling = attrs.evolve(spelling, byte_level=False)
        return spelling.to_bytes(self._pre_tokenizer.words(text))

    @functools.cached_property
    def _normalizer(self) -> "_Window":
        return _Window(self.pipeline.window("normalizer"), self._splits_specials)

    @functools.cached_property
    def _pre_tokenizer(self) -> "_Window":
        stages = ("added_tokens", "normalizer", "piece_normalizer", "pre_tokenizer")
        return _Window(self.pipeline.window(*stages), self._splits_specials)


class _Window:
    """Runs a `Pipeline.window`."""

    def __init__(self, saved: str, splits_specials: bool) -> None:
        self._encoder = _encoder(tokenizers.Tokenizer.from_str(saved), splits_specials)
        added = _added_tokens(self._encoder)
        self._pieces = {byte: bytes([byte]) for byte in range(256)}
        self._pieces |= {id: (token.content + WORD_MARK).encode() for id, token in added.items() if id > 255}

    def words(self, text: str) -> list[str]:
        ids = self._encoder.encode(text).ids
        return b"".join(map(self._pieces.__getitem__, ids)).decode().split(WORD_MARK)[:-1]


def _encoder(description: Any, splits_specials: bool) -> Any:
    if COMPILES:
        return description.compile()
    description.no_truncation()
    description.no_padding()
    description.encode_special_tokens = splits_specials
    return description


def _added_tokens(encoder: Any) -> Any:
    return encoder.added_tokens if COMPILES else encoder.get_added_tokens_decoder()


def _why_unreadable(saved: str) -> str:
    if not COMPILES and re.search(r'"version":\s*"2\.', saved):
        return f"was saved by tokenizers 1.x; upgrade from {tokenizers.__version__} to read it"
    return "is not a valid tokenizer.json"
