"""The shape of a region: bits that regions with different causes seldom share."""

import functools
import string
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mldiff.toolkit.tokenizer import Role
from mldiff_plugins.tokens.batch import Ints, Tokens, sums
from mldiff_plugins.tokens.pair import Pair
from mldiff_plugins.tokens.regions import Regions
from mldiff_plugins.tokens.spans.lexicon import FOREIGN_ROW, Lexicon

# A byte that begins a longer character tells roughly which script or sort of symbol it is.
_BYTE_CLASSES = (
    *(string.digits.encode(), b" ", bytes([*range(0x20), 0x7F]), string.punctuation.encode()),
    *(string.ascii_lowercase.encode(), string.ascii_uppercase.encode(), b"\xcc\xcd", b"\xc2\xe2\xef"),
    *(
        [*range(0xC3, 0xCC), *range(0xCE, 0xE0)],
        b"\xe0\xe1",
        range(0xE3, 0xEA),
        range(0xEA, 0xEF),
        range(0xF0, 0xF5),
    ),
)
_CLASS_OF_BYTE = np.array(
    [sum(1 << bit for bit, members in enumerate(_BYTE_CLASSES) if byte in members) for byte in range(256)],
    np.uint16,
)
_NOT_LETTERS, _LOWER, _UPPER, _INNER_CAPITAL = 0b1111, 1 << 4, 1 << 5, 1 << len(_BYTE_CLASSES)

# A token's tally is a checksum of its bytes, and above that counts which one sum gives for a whole region.
_CHECKSUM, _WHOLE, _UNKNOWN, _AT_CHANGE = (1 << 31) - 1, 1 << 31, 1 << 42, 1 << 53


def shapes_of(pair: Pair, regions: Regions) -> Ints:
    classes = _CLASS_OF_BYTE.take(np.frombuffer(regions.batch.data, np.uint8))
    classes[1:] |= ((classes[1:] == _UPPER) & (classes[:-1] == _LOWER)) * np.uint16(_INNER_CAPITAL)
    # Pre-tokenizers mostly cut where letters, digits, whitespace and punctuation meet.
    is_change = np.append(False, (classes[1:] ^ classes[:-1]) & _NOT_LETTERS != 0)
    tallies_a, tallies_b = (_tallies(side.lexicon, pair.trims) for side in (pair.a, pair.b))
    held_a = _held(tallies_a, regions.a, regions.first_a, regions.stop_a, is_change)
    held_b = _held(tallies_b, regions.b, regions.first_b, regions.stop_b, is_change)
    flags = (
        (held_a ^ held_b) & _CHECKSUM,
        (held_a | held_b) & _UNKNOWN - _WHOLE,
        *(held & _AT_CHANGE - _UNKNOWN for held in (held_a, held_b)),
        *(held & -_AT_CHANGE for held in (held_a, held_b)),
        (regions.first_a == regions.stop_a) | (regions.first_b == regions.stop_b),
        (regions.start == regions.batch.starts.take(regions.document))
        | (tallies_a.take(regions.a.rows.take(regions.first_a - 1)) >= _WHOLE),
    )
    held_classes = _reduced(np.bitwise_or, classes, regions.start, regions.end).astype(np.int64)
    shapes: Ints = (held_classes << 2 | regions.kind) << 8 | np.packbits(np.array(flags, bool), axis=0)[0]
    return shapes


def _held(tallies: Ints, tokens: Tokens, first: Ints, stop: Ints, is_change: NDArray[np.bool_]) -> Ints:
    """The sum of each region's tallies, and of the changes of class at the cuts inside it."""
    at_change = is_change.take(tokens.starts)
    at_change[first] = False
    each = tallies.take(tokens.rows)
    each[at_change] += _AT_CHANGE
    return _reduced(np.add, each, first, stop)


def _reduced(combine: np.ufunc, values: NDArray[Any], first: Ints, stop: Ints) -> Ints:
    """Each range of the values combined, or 0 if it is empty."""
    combined: Ints = combine.reduceat(values, np.array([first, stop]).ravel("F"))[::2] * (stop > first)
    return combined


@functools.lru_cache(maxsize=8)
def _tallies(lexicon: Lexicon, trims: bool) -> Ints:
    weights = (np.arange(256) + 1) ** 3 % 65521
    if trims:
        weights[list(string.whitespace.encode())] = 0
    spelt = np.frombuffer(b"".join(lexicon.spellings.tolist()), np.uint8)
    tallies = sums(weights.take(spelt), lexicon.lengths)
    for role, tally in ((Role.ADDED | Role.SPECIAL, _WHOLE), (Role.UNKNOWN, _UNKNOWN)):
        tallies[lexicon.rows(np.array(lexicon.engine.ids_with(role), np.int64))] = tally
    tallies[FOREIGN_ROW] = _UNKNOWN
    return tallies
