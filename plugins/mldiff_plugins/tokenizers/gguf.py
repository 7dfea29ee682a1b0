"""GGUF files, tokenized by llama.cpp itself through llama-cpp-python."""

import ctypes
import functools
import logging
import mmap
import os
import re
import struct
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mldiff import Context, InputError, Source
from mldiff.toolkit.extras import import_extra
from mldiff.toolkit.ids import Ids
from mldiff.toolkit.tokenizer import AddedToken, Role, Step
from mldiff_plugins.tokenizers.live import CACHED_ENGINES
from mldiff_plugins.tokenizers.spelling import Spelling
from mldiff_plugins.tokenizers.tables import TabledEngine, Tables

# From llama.h: llama_vocab_type and llama_token_attr.
_SPM, _BPE, _WORDPIECE, _UNIGRAM = 1, 2, 3, 4
_UNKNOWN, _CONTROL, _USER_DEFINED, _LSTRIP, _RSTRIP = 1 << 0, 1 << 3, 1 << 4, 1 << 7, 1 << 8
_SPELLINGS = {
    _SPM: Spelling(space="▁", byte_fallback=True),
    _BPE: Spelling(byte_level=True),
    _WORDPIECE: Spelling(continuation="##"),
    _UNIGRAM: Spelling(space="▁", byte_fallback=True),
}
_MODELS = {_SPM: "BPE", _BPE: "BPE", _WORDPIECE: "WordPiece", _UNIGRAM: "Unigram"}
_SETTINGS = {"normalizer": ("remove_extra_whitespaces",), "pre_tokenizer": ("pre", "add_space_prefix")}


def load(source: Source, context: Context) -> "LlamaCpp":
    path = (source.path or _file_of(source.value, source.name)).absolute()
    context.protect(path)
    return _from_file(path, source.name, path.stat().st_mtime_ns)


def _file_of(llama: Any, name: str) -> Path:
    is_overridden = any(key.startswith("tokenizer.") for key in llama.kv_overrides or ())
    if is_overridden or type(llama.tokenizer_).__name__ != "LlamaTokenizer":
        raise InputError(f"{name}: does not use its file's tokenizer as it is; pass a function that calls it")
    return Path(llama.model_path)


@functools.lru_cache(CACHED_ENGINES)
def _from_file(path: Path, name: str, modified: int) -> "LlamaCpp":
    return LlamaCpp(path, name, modified)


class LlamaCpp(TabledEngine):
    """Special tokens in the text are matched, as llama-server does with a prompt."""

    family = "llama.cpp"

    def __init__(self, path: Path, name: str, modified: int) -> None:
        self._recipe = (path, name, modified)
        self._library = library = import_extra("llama_cpp", "gguf", name)
        # Until its level is set, this logger prints all of llama.cpp's chatter.
        if (logger := logging.getLogger("llama-cpp-python")).level == logging.NOTSET:
            logger.setLevel(logging.CRITICAL)
        parameters = library.llama_model_default_params()
        parameters.vocab_only = True
        self._model = library.llama_model_load_from_file(os.fsencode(path), parameters)
        if not self._model:
            raise InputError(
                f"{name}: llama.cpp cannot read it; it is damaged, or needs a newer llama-cpp-python"
            )
        weakref.finalize(self, library.llama_model_free, self._model)
        self._vocab = library.llama_model_get_vocab(self._model)
        self._type = library.llama_vocab_type(self._vocab)
        if self._type not in _SPELLINGS:
            raise InputError(f"{name}: has no SentencePiece, BPE, WordPiece or Unigram vocabulary")

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_file, self._recipe

    def encode(self, text: str, special_tokens: bool) -> list[int]:
        ids: list[int] = self._tokenize(text.encode(), special_tokens).tolist()
        return ids

    def encode_each(self, texts: Sequence[str], special_tokens: bool) -> Iterable[Ids]:
        return [self._tokenize(text.encode(), special_tokens) for text in texts]

    def _tokenize(self, text: bytes, special_tokens: bool, room: int = 0) -> NDArray[np.int32]:
        room = room or len(text) + 8
        ids = (ctypes.c_int32 * room)()
        count = self._library.llama_tokenize(self._vocab, text, len(text), ids, room, special_tokens, True)
        # A negative count is the room that is needed.
        if count < 0:
            return self._tokenize(text, special_tokens, -count)
        return np.frombuffer(memoryview(ids), np.int32, count)

    def read_tables(self) -> Tables:
        texts = self._texts
        if self._type == _WORDPIECE:
            texts = {id: _as_wordpiece(text) for id, text in texts.items()}
        pieces, roles = _SPELLINGS[self._type].read(texts)
        for id, token in self.added.items():
            pieces[id], roles[id] = token.content.encode(), Role.ADDED | (Role.SPECIAL * token.special)
            if self._attributes(id) & _UNKNOWN or (token.special and token.content in ("[UNK]", "<unk>")):
                roles[id] |= Role.UNKNOWN
        return pieces, roles | {id: roles.get(id, Role.PLAIN) | Role.SPECIAL for id in sum(self.frame, ())}

    @functools.cached_property
    def _texts(self) -> dict[int, str]:
        """Converters fill the vocabulary to the size of the embedding with `[PAD123]`, which is no piece."""
        ids = range(self._library.llama_vocab_n_tokens(self._vocab))
        texts = (self._library.llama_vocab_get_text(self._vocab, id).decode(errors="replace") for id in ids)
        return {id: text for id, text in zip(ids, texts, strict=True) if text != f"[PAD{id}]"}

    def _attributes(self, id: int) -> int:
        return int(self._library.llama_vocab_get_attr(self._vocab, id))

    @functools.cached_property
    def added(self) -> Mapping[int, AddedToken]:
        return {
            id: AddedToken(text, not flags & _USER_DEFINED, bool(flags & _LSTRIP), bool(flags & _RSTRIP))
            for id, text in self._texts.items()
            if (flags := self._attributes(id)) & (_UNKNOWN | _CONTROL | _USER_DEFINED)
        }

    @functools.cached_property
    def settings(self) -> Mapping[str, Sequence[Step]]:
        return {"model": [{"type": _MODELS[self._type]}]} | {
            stage: [{"type": "tokenizer.ggml", key: value} for key in keys if (value := self._metadata(key))]
            for stage, keys in _SETTINGS.items()
        }

    def _metadata(self, key: str) -> str:
        value = ctypes.create_string_buffer(256)
        self._library.llama_model_meta_val_str(
            self._model, f"tokenizer.ggml.{key}".encode(), value, len(value)
        )
        return value.value.decode(errors="replace")

    def merges(self) -> Sequence[tuple[bytes, bytes]] | None:
        if self._type != _BPE:
            return None
        stored = _strings(self._recipe[0], b"tokenizer.ggml.merges")
        return _SPELLINGS[_BPE].merges(half for merge in stored for half in merge.partition(" ")[::2])

    def scores(self) -> Mapping[int, float] | None:
        if self._type not in (_SPM, _UNIGRAM):
            return None
        return {id: self._library.llama_vocab_get_score(self._vocab, id) for id in self._texts}


def _strings(path: Path, key: bytes) -> Iterator[str]:
    """An array of strings in the metadata. llama.cpp has checked it, but has no call that returns it."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        # A key is followed by its type (9, an array), its members' type (8, a string) and their number.
        header = key + struct.pack("<II", 9, 8)
        data.seek(data.find(header) + len(header))
        for _ in range(int.from_bytes(data.read(8), "little")):
            yield data.read(int.from_bytes(data.read(8), "little")).decode(errors="replace")


def _as_wordpiece(text: str) -> str:
    """Converters mark the start of a word and not its continuation, and may leave `[unused0]` alone."""
    return text.removeprefix("▁") if re.match(r"▁|\[.+\]$", text) else f"##{text}"
