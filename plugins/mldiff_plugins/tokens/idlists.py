"""Bare lists of ids: checking them against a vocabulary and a text, or comparing them with neither."""

import functools
import re
from collections.abc import Iterator
from typing import Literal

import numpy as np

from mldiff import Change, Findings, InputError, LazyChanges, Piece, Section
from mldiff.toolkit.numbers import count
from mldiff.toolkit.tokenizer import Role, spell
from mldiff_plugins.tokens.batch import UNKNOWN, Batch, Encoded, Ints
from mldiff_plugins.tokens.sides import Side
from mldiff_plugins.tokens.spans import spelling_of
from mldiff_plugins.tokens.spans.lexicon import FOREIGN_ROW, Lexicon
from mldiff_plugins.tokens.spans.mapping import solid
from mldiff_plugins.tokens.spans.resync import Stretch, stretches

_ANCHOR_IDS = 3
_CONTEXT_IDS = 3
_SHOWN_BYTES = 24
# A decoding function that returns strings gives U+FFFD for part of a character.
_WILDCARD = re.compile(b"(?:%b|%b)+" % (UNKNOWN, "\ufffd".encode()))


def check_vocabulary(side: Side, ids: Ints) -> None:
    foreign = (side.lexicon.rows(ids) == FOREIGN_ROW).nonzero()[0]
    if len(foreign):
        raise InputError(
            f"{side.name}: the id {ids[foreign[0]]}, at index {foreign[0]}, is not in the vocabulary"
        )


def check_spelling(side: Side, ids: Ints, text: str) -> None:
    """Ids spell a text if their pieces make it, or make what their own tokenizer makes of it."""
    lexicon, written = side.lexicon, text.encode()
    spelt = spelling_of(Batch.of([text]), Encoded.of([ids]), lexicon)
    if spelt is None or spelt == b" " + written:
        return
    own = lexicon.spell_own([text])[0] if lexicon.encodes else written
    if lexicon.drops_whitespace:
        spelt, own, written = map(solid, (spelt, own, written))
    elif own != written or not lexicon.encodes:
        spelt, own, written = (b" ".join(data.split()) for data in (spelt, own, written))
    if spelt not in (own, written) and not _fits(spelt, own):
        found = next(stretches(spelt, own, _SHOWN_BYTES))
        start = max(found.start_a - _SHOWN_BYTES // 2, 0)
        theirs, expected = (spell(data[start : found.start_a + _SHOWN_BYTES]) for data in (spelt, own))
        raise InputError(f"{side.name}: the ids do not spell the text: they give {theirs!r} for {expected!r}")


def _fits(spelt: bytes, text: bytes) -> bool:
    """Whether the text matches, with each unknown token standing for one byte or more."""
    first, *rest = _WILDCARD.split(spelt)
    if not rest or not text.startswith(first):
        return False
    end = len(first)
    for fragment in rest[:-1]:
        if (start := text.find(fragment, end + 1)) < 0:
            return False
        end = start + len(fragment)
    return text.endswith(rest[-1], end + 1)


def text_of(ids: Ints, lexicon: Lexicon) -> str:
    """What the ids spell, special tokens aside."""
    engine = lexicon.engine
    spellings = lexicon.spellings.copy()
    for role, table in ((Role.WORD_START | Role.WORD_END, engine.keys), (Role.UNKNOWN, engine.pieces)):
        having = engine.ids_with(role)
        spellings[lexicon.rows(np.array(having, np.int64))] = np.array([table[id] for id in having], object)
    spellings[lexicon.is_special] = b""
    text = b"".join(spellings.take(lexicon.rows(ids)).tolist()).decode(errors="replace")
    return text.strip(" ") if lexicon.drops_whitespace else text


def compare_plain(a: Ints, b: Ints) -> Findings:
    """With no tokenizer there is no text, so places are indices and `match_rate` counts tokens."""
    found = np.array(list(_stretches(a, b)), np.int64).reshape(-1, 4)
    differing = int((found[:, 1::2] - found[:, ::2]).sum())
    metrics = {
        "documents": 1,
        "documents_differing": min(len(found), 1),
        "tokens_a": len(a),
        "tokens_b": len(b),
        "diff_count": len(found),
        "match_rate": 1 - differing / max(len(a) + len(b), 1),
    }
    headline = f"The two lists hold the same {count(len(a), 'id')}."
    if len(found):
        headline = f"The lists differ in {count(len(found), 'region')}, first at index {found[0, 0]:,}."
    changes = LazyChanges(len(found), functools.partial(_rows, a.copy(), b.copy(), found))
    note = "Only ids are compared. With --tokenizer, the lists are lined up on the text that they spell."
    sections = [Section("causes", "Causes", decides=False), Section("regions", "Regions", changes, note=note)]
    return Findings(headline, metrics, [*sections, Section("vocabulary", "Vocabulary")])


def _stretches(a: Ints, b: Ints) -> Iterator[Stretch]:
    if np.array_equal(a, b):
        return iter(())
    # As characters, ids can be searched for at the speed of text.
    codes = np.concatenate([a, b])
    if codes.min() < 0 or codes.max() > 0x10FFFF:
        codes = np.unique(codes, return_inverse=True)[1]
    if codes.max() > 0x10FFFF:
        raise InputError(f"the lists hold more than {0x10FFFF:,} distinct ids, which no vocabulary has")
    both = codes.astype("<u4").view(f"<U{len(codes)}")[0].ljust(len(codes), "\0")
    return stretches(both[: len(a)], both[len(a) :], _ANCHOR_IDS)


def _rows(a: Ints, b: Ints, found: Ints, first: int, stop: int) -> Iterator[Change]:
    for start_a, stop_a, start_b, stop_b in found[first:stop].tolist():
        ids_a, ids_b = a[start_a:stop_a].tolist(), b[start_b:stop_b].tolist()
        op: Literal["changed", "added", "removed"] = (
            "changed" if ids_a and ids_b else "removed" if ids_a else "added"
        )
        where = f"index {start_a}" if start_a == start_b else f"index {start_a} in A, {start_b} in B"
        data = {"document": 0, "index_a": start_a, "index_b": start_b, "ids_a": ids_a, "ids_b": ids_b}
        yield Change(op, "id", where, _pieces(a, start_a, stop_a), _pieces(b, start_b, stop_b), data=data)


def _pieces(ids: Ints, start: int, stop: int) -> list[Piece]:
    first = max(start - _CONTEXT_IDS, 0)
    shown = enumerate(ids[first : stop + _CONTEXT_IDS].tolist(), first)
    return [Piece(str(id), mark="changed" if start <= index < stop else "context") for index, id in shown]
