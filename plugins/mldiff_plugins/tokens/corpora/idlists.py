"""Bare lists of ids: checking them against their vocabulary and text, or finding that text."""

import re

import numpy as np

from mldiff import InputError
from mldiff.toolkit.tokenizer import Role, spell
from mldiff_plugins.tokens.batch import UNKNOWN, Batch, Encoded, Ints
from mldiff_plugins.tokens.sides import Side
from mldiff_plugins.tokens.spans import spelling_of
from mldiff_plugins.tokens.spans.lexicon import FOREIGN_ROW, Lexicon
from mldiff_plugins.tokens.spans.mapping import solid
from mldiff_plugins.tokens.spans.resync import stretches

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
        having = lexicon.ids_with(role)
        spellings[lexicon.rows(np.array(having, np.int64))] = np.array([table[id] for id in having], object)
    spellings[lexicon.is_special] = b""
    text = b"".join(spellings.take(lexicon.rows(ids)).tolist()).decode(errors="replace")
    return text.strip(" ") if lexicon.drops_whitespace else text
