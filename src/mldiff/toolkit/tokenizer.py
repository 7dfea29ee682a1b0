"""One full view of any tokenizer, whether it has only `encode` and `vocabulary` or tells much more."""

import abc
import enum
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from mldiff.kinds import Tokenizer
from mldiff.toolkit.ids import Ids

IdArray = NDArray[np.int64]
Step = Mapping[str, Any]


class Role(enum.IntFlag):
    """What an id is, beyond the bytes that it stands for."""

    PLAIN = 0
    SPECIAL = enum.auto()
    """May stand for no text, like a BOS."""
    ADDED = enum.auto()
    """Is matched whole in the text, before the model runs."""
    UNKNOWN = enum.auto()
    BYTE = enum.auto()
    """A byte of a character that has no piece, stored as `<0xE2>`."""
    WORD_START = enum.auto()
    """Begins a word without holding the space before it, like WordPiece's `play`."""
    CONTINUATION = enum.auto()
    """Goes on with such a word, like `##ing`."""
    WORD_END = enum.auto()
    """Ends a word, like `ing</w>`."""


@attrs.frozen
class AddedToken:
    """How a token is matched in the text. The flags mean what they do in the tokenizers library."""

    content: str
    special: bool = False
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    normalized: bool = False
    control: bool = False


class Engine(abc.ABC):
    """A `Tokenizer` with everything that mldiff can use. `Engine.of` makes one of any tokenizer.

    A subclass writes `encode` and `vocabulary`, and overrides whatever else it knows. An engine never
    changes, so what is derived from it is cached. It is pickled to reach worker processes.
    """

    family = ""
    """The library behind it. Only engines of one family spell their settings alike."""
    truncation: Step | None = None
    """Stored truncation, which `encode` leaves off: `max_length`, `direction` and any further keys."""
    padding: Step | None = None
    """Stored padding, which `encode` leaves off."""
    model_hash: int | None = None
    """Equal for two engines only if their merges and scores are, which saves reading those."""

    @staticmethod
    def of(tokenizer: Tokenizer) -> "Engine":
        return tokenizer if isinstance(tokenizer, Engine) else _Minimal(tokenizer)

    @abc.abstractmethod
    def encode(self, text: str, special_tokens: bool) -> Sequence[int]:
        """The ids of all of `text`; see `Tokenizer.encode`."""

    @abc.abstractmethod
    def vocabulary(self) -> Mapping[int, bytes]:
        """The bytes of each id; see `Tokenizer.vocabulary`. Empty if the engine only gives ids."""

    def encode_each(self, texts: Sequence[str], special_tokens: bool) -> Iterable[Ids]:
        """The ids of each text. Override it if the engine is faster in batches."""
        return [self.encode(text, special_tokens) for text in texts]

    def encode_batch(self, texts: Sequence[str], special_tokens: bool) -> tuple[IdArray, IdArray]:
        """The ids of all the texts in one array, and how many of them each text has."""
        rows = list(self.encode_each(texts, special_tokens))
        counts = np.fromiter(map(len, rows), np.int64, len(rows))
        if rows and isinstance(rows[0], np.ndarray):
            return np.concatenate(rows, dtype=np.int64, casting="unsafe"), counts
        return np.fromiter(itertools.chain.from_iterable(rows), np.int64, counts.sum()), counts

    @functools.cached_property
    def pieces(self) -> Mapping[int, bytes]:
        """The vocabulary, read once."""
        return self.vocabulary()

    @functools.cached_property
    def roles(self) -> Mapping[int, Role]:
        """The role of each id that is not plain."""
        return dict.fromkeys(itertools.chain(*self.frame), Role.SPECIAL)

    @functools.cached_property
    def added(self) -> Mapping[int, AddedToken] | None:
        """The tokens that are matched before the model runs, or None if the engine does not tell."""
        return None

    @functools.cached_property
    def settings(self) -> Mapping[str, Sequence[Step]]:
        """For each stage that it exposes, such as `normalizer`, the steps as JSON objects with a `type`."""
        return {}

    def merges(self) -> Sequence[tuple[bytes, bytes]] | None:
        """The BPE merges, first applied first, if the engine stores them."""
        return None

    def scores(self) -> Mapping[int, float] | None:
        """The score of each piece, if the model has scores."""
        return None

    def normalize(self, text: str) -> str | None:
        """The text after the normalizer, with spaces as spaces, or None if that stage is hidden."""
        return None

    def pre_tokenize(self, text: str) -> Sequence[bytes] | None:
        """The words that reach the model, spelt like pieces, and the added tokens; None if hidden."""
        return None

    @functools.cached_property
    def frame(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The special ids that it adds before and after a text."""
        framed, bare = (tuple(map(int, self.encode("a", special))) for special in (True, False))
        for start in range(len(framed) - len(bare) + 1):
            if framed[start : start + len(bare)] == bare:
                return framed[:start], framed[start + len(bare) :]
        return (), ()

    @functools.cached_property
    def keys(self) -> Mapping[int, bytes]:
        """For each id, bytes that are equal exactly for the same piece, however an engine stores it."""
        keys = dict(self.pieces)
        for role, template in ((Role.WORD_START, b" %b"), (Role.WORD_END, b"%b ")):
            keys.update({id: template % keys[id] for id in self.ids_with(role)})
        return keys | {id: b"<0x%02X>" % keys[id][0] for id in self.ids_with(Role.BYTE)}

    def ids_with(self, role: Role) -> list[int]:
        """The ids that have any of these roles."""
        wanted = {found for found in set(self.roles.values()) if found & role}
        return [id for id, found in self.roles.items() if found in wanted] if wanted else []

    def label(self, id: int) -> str:
        """A piece as reports show it: `##ing`, `<0xE2>`, or `<id 7>` if it is not in the vocabulary."""
        if id not in self.pieces:
            return f"<id {id}>"
        text, role = spell(self.pieces[id]), self.roles.get(id)
        if role is Role.BYTE:
            return self.keys[id].decode()
        return f"##{text}" if role is Role.CONTINUATION else f"{text}</w>" if role is Role.WORD_END else text


def comparable_keys(a: Engine, b: Engine) -> tuple[Mapping[int, bytes], Mapping[int, bytes]]:
    """Both engines' `keys`, or their pieces if one cannot tell `##ing` from `ing` or `<0x61>` from `a`."""
    spelling = Role.WORD_START | Role.WORD_END | Role.BYTE
    return (a.keys, b.keys) if all(x.family or x.ids_with(spelling) for x in (a, b)) else (a.pieces, b.pieces)


_STRAY_BYTES = {0xDC00 + byte: f"<0x{byte:02X}>" for byte in range(0x80, 0x100)}


def spell(piece: bytes) -> str:
    """Bytes as text, with each byte of a partial character spelt like `<0xE2>`."""
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return piece.decode(errors="surrogateescape").translate(_STRAY_BYTES)


class _Minimal(Engine):
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def encode(self, text: str, special_tokens: bool) -> Sequence[int]:
        return self._tokenizer.encode(text, special_tokens)

    def vocabulary(self) -> Mapping[int, bytes]:
        return self._tokenizer.vocabulary()
