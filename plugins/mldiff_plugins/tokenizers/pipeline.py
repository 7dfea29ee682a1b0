"""A tokenizer.json, as either major of the tokenizers library writes it, read for what it does."""

import functools
from collections.abc import Iterator, Mapping

import msgspec
import xxhash

from mldiff.toolkit.tokenizer import Step
from mldiff_plugins.tokenizers.spelling import BYTE_PIECES, Spelling

ID_LIMIT = 1 << 24
WORD_MARK = "\U0010fffe"
GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

_MEMBERS = ("normalizers", "pretokenizers", "processors", "decoders")
_MODEL_DEFAULTS = {"max_input_chars_per_word": 100, "dropout": 0}
_STEP_DEFAULTS = {"behavior": "Isolated", "invert": False}


class _Model(msgspec.Struct):
    vocab: dict[str, int] | list[tuple[str, float]]


class _File(msgspec.Struct):
    model: _Model


def read_vocabulary(saved: str) -> tuple[dict[int, str], dict[int, float] | None]:
    """The model's pieces as it spells them, and their scores if it is a Unigram model."""
    stored = msgspec.json.decode(saved, type=_File).model.vocab
    if isinstance(stored, list):
        return {id: token for id, (token, _) in enumerate(stored)}, {
            id: score for id, (_, score) in enumerate(stored)
        }
    tokens = dict(zip(stored.values(), stored, strict=True))
    if len(tokens) < len(stored):
        alias = next(token for token, id in stored.items() if tokens[id] != token)
        raise ValueError(f"{alias!r} and {tokens[stored[alias]]!r} have one id")
    # The library sets memory aside for every id up to the largest.
    if max(tokens, default=0) >= ID_LIMIT:
        raise ValueError(f"the id {max(tokens):,} is past the limit of {ID_LIMIT:,}")
    return tokens, None


class Pipeline:
    """The stages of a tokenizer. The merges are parsed only when they are asked for."""

    def __init__(self, saved: bytes | str) -> None:
        parts = msgspec.json.decode(saved, type=dict[str, msgspec.Raw])
        model = msgspec.json.decode(parts.pop("model"), type=dict[str, msgspec.Raw])
        self._tables = {name: model.pop(name) for name in ("vocab", "merges") if name in model}
        self.tables_hash = xxhash.xxh3_128_intdigest(b"".join(self._tables.values()))
        self.model = {name: msgspec.json.decode(value) for name, value in model.items()}
        self.parts = {name: msgspec.json.decode(value) for name, value in parts.items()}

    def merges(self) -> list[str | tuple[str, str]] | None:
        return msgspec.json.decode(
            self._tables.get("merges", b"null"), type=list[str | tuple[str, str]] | None
        )

    def steps(self, *stages: str) -> list[Step]:
        return [step for stage in stages for step in _flattened(self.parts.get(stage))]

    @functools.cached_property
    def spelling(self) -> Spelling:
        steps = self.steps("normalizer", "piece_normalizer", "pre_tokenizer")
        spaces = [step["replacement"] for step in steps if step["type"] == "Metaspace"]
        spaces += ["▁" for step in steps if step["type"] == "Replace" and step["content"] == "▁"]
        return Spelling(
            byte_level=bool(self.model.get("byte_level"))
            or any(step["type"] == "ByteLevel" for step in steps),
            byte_fallback=bool(self.model.get("byte_fallback")),
            space=spaces[0] if spaces else " ",
            continuation=self.model.get("continuing_subword_prefix") or "",
            word_end=self.model.get("end_of_word_suffix") or "",
        )

    def settings(self) -> dict[str, list[Step]]:
        """Each stage's steps in one spelling, without defaults and without options that do nothing."""
        model = {name: value for name, value in self.model.items() if not _is_default(name, value)}
        roles = self.parts.get("role_to_token")
        before_model = self.steps("piece_normalizer", "pre_tokenizer")
        return {
            "normalizer": [_plain(step) for step in self.steps("normalizer")],
            "pre_tokenizer": [_plain(part) for step in before_model for part in _unbundled(step)],
            "model": [model],
            "roles": [{"type": "role_to_token"} | roles] if roles else [],
            "decoder": [
                {"type": "ByteLevel"} if step["type"] == "ByteLevel" else _plain(step)
                for step in self.steps("decoder")
            ],
        }

    def window(self, *stages: str) -> str:
        """A tokenizer with only these stages, whose ids are the bytes that leave them, and `WORD_MARK`s.

        tokenizers 1.x has no other way to show a stage. With no pieces, every byte falls back to itself.
        """
        kept = {name: self.parts[name] for name in ("version", *stages) if name in self.parts}
        model = {"vocab": BYTE_PIECES, "merges": [], "byte_fallback": True, "end_of_word_suffix": WORD_MARK}
        return msgspec.json.encode({"added_tokens": [], **kept, "model": {"type": "BPE", **model}}).decode()


def _is_default(name: str, value: object) -> bool:
    """By identity for False, which would otherwise be equal to an `unk_id` of 0."""
    return value is False or value in (None, "", _MODEL_DEFAULTS.get(name))


def _flattened(step: Step | None) -> Iterator[Step]:
    if step is not None and step["type"] != "Sequence":
        yield step
    elif step is not None:
        for member in next(step[name] for name in _MEMBERS if name in step):
            yield from _flattened(member)


def _unbundled(step: Step) -> Iterator[Step]:
    """The ByteLevel pre-tokenizer of format 1.0 does three jobs, which format 2.0 lists one by one."""
    if step["type"] != "ByteLevel":
        yield step
        return
    if step["add_prefix_space"]:
        yield {"type": "PrefixSpace"}
    if step["use_regex"]:
        yield {"type": "Split", "pattern": {"Regex": GPT2_PATTERN}}
    yield {"type": "ByteLevel"}


def _plain(step: Step) -> Step:
    plain = {name: value for name, value in step.items() if value != _STEP_DEFAULTS.get(name)}
    if isinstance(pattern := plain.pop("pattern", None), Mapping):
        regex = pattern.get("Regex")
        plain["regex" if regex else "string"] = (
            regex["pattern"] if isinstance(regex, Mapping) else regex or pattern.get("String")
        )
    if step["type"] == "BertNormalizer" and step.get("strip_accents") is None:
        plain["strip_accents"] = step.get("lowercase", True)
    return plain
