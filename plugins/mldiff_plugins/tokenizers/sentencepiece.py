"""SentencePiece: `.model` files and live processors."""

import base64
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mldiff import Context, InputError, Source
from mldiff.toolkit.extras import import_extra
from mldiff.toolkit.ids import Ids
from mldiff.toolkit.lines import open_bytes
from mldiff.toolkit.tokenizer import AddedToken, Role, Step
from mldiff_plugins.tokenizers.live import CACHED_ENGINES
from mldiff_plugins.tokenizers.refusals import refusing
from mldiff_plugins.tokenizers.spelling import Spelling
from mldiff_plugins.tokenizers.tables import TabledEngine, Tables

# The types of piece in sentencepiece_model.proto: 2 UNKNOWN, 3 CONTROL, 4 USER_DEFINED and 5 UNUSED.
_ROLES = {2: Role.UNKNOWN | Role.SPECIAL, 3: Role.SPECIAL, 4: Role.ADDED}
_UNMATCHED_TYPES = {"unknown_piece": 2, "control_pieces": 3, "unused_pieces": 5}
_SPACE_OPTIONS = ("add_dummy_prefix", "remove_extra_whitespaces", "escape_whitespaces")
_MODEL_OPTIONS = ("byte_fallback", "treat_whitespace_as_suffix")


def load(source: Source, context: Context) -> "SentencePiece":
    if source.path is not None:
        with open_bytes(source) as file:
            return _from_proto(file.read(), source.name, False, False)
    live = source.value
    if live._enable_sampling or live._reverse:
        raise InputError(f"{source.name}: samples or reverses its ids; make a processor that does neither")
    with refusing(f"{source.name}: has no model"):
        frame = live.encode("", out_type=int)
    return _from_proto(
        live.serialized_model_proto(), source.name, live.bos_id() in frame, live.eos_id() in frame
    )


@functools.lru_cache(CACHED_ENGINES)
def _from_proto(proto: bytes, name: str, add_bos: bool, add_eos: bool) -> "SentencePiece":
    return SentencePiece(proto, name, add_bos, add_eos)


class SentencePiece(TabledEngine):
    family = "sentencepiece"

    def __init__(self, proto: bytes, name: str, add_bos: bool, add_eos: bool) -> None:
        self._recipe = (proto, name, add_bos, add_eos)
        self._special_options = {"add_bos": add_bos, "add_eos": add_eos}
        library = import_extra("sentencepiece", "sentencepiece", name)
        schema = import_extra("sentencepiece.sentencepiece_model_pb2", "sentencepiece", name)
        with refusing(f"{name}: is not a valid SentencePiece model"):
            self._model = schema.ModelProto.FromString(proto)
            self._processor = library.SentencePieceProcessor(model_proto=proto)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_proto, self._recipe

    def encode(self, text: str, special_tokens: bool) -> list[int]:
        ids: list[int] = self._processor.encode(text, **self._special_options if special_tokens else {})
        return ids

    def encode_each(self, texts: Sequence[str], special_tokens: bool) -> Iterable[Ids]:
        # A batch starts threads, which takes longer than a few short texts do.
        if sum(map(len, texts)) < 10_000:
            return super().encode_each(texts, special_tokens)
        rows: list[Ids] = self._processor.encode(
            list(texts), **self._special_options if special_tokens else {}
        )
        return rows

    def read_tables(self) -> Tables:
        spelling = Spelling(space="▁", byte_fallback=self._model.trainer_spec.byte_fallback)
        stored = dict(enumerate(self._model.pieces))
        pieces, roles = spelling.read({id: entry.piece for id, entry in stored.items()})
        return pieces, roles | {
            id: _ROLES[entry.type] for id, entry in stored.items() if entry.type in _ROLES
        }

    @functools.cached_property
    def added(self) -> Mapping[int, AddedToken]:
        return {id: AddedToken(self.pieces[id].decode()) for id in self.ids_with(Role.ADDED)}

    @functools.cached_property
    def settings(self) -> Mapping[str, Sequence[Step]]:
        rules, training = self._model.normalizer_spec, self._model.trainer_spec
        table = base64.b64encode(rules.precompiled_charsmap).decode()
        normalizer = [{"type": "Precompiled", "precompiled_charsmap": table}] if table else []
        spaces = {"type": "Spaces"} | {option: getattr(rules, option) for option in _SPACE_OPTIONS}
        model = {"type": training.ModelType.Name(training.model_type).capitalize().replace("Bpe", "BPE")}
        model |= {option: True for option in _MODEL_OPTIONS if getattr(training, option)}
        for name, piece_type in _UNMATCHED_TYPES.items():
            model[name] = [entry.piece for entry in self._model.pieces if entry.type == piece_type]
        return {"normalizer": [*normalizer, spaces], "model": [model]}

    def scores(self) -> Mapping[int, float]:
        return {id: entry.score for id, entry in enumerate(self._model.pieces)}

    def normalize(self, text: str) -> str:
        normalized: str = self._processor.normalize(text)
        return normalized.replace("▁", " ")

    def pre_tokenize(self, text: str) -> Sequence[bytes]:
        """SentencePiece has no such stage: its model takes the whole text."""
        return [self.normalize(text).encode()]
