"""A summary of any number of regions, bounded in size, that merges exactly.

Regions of one shape (the kinds of character and of token in them) form a group. Each group has its exact
total, and as samples the few distinct regions whose hashes are lowest. A region that is among the lowest
overall is so in each shard where it occurs, so a sample's own count is exact too.
"""

import functools
import itertools
import string
from typing import TypeVar

import attrs
import numpy as np

from mldiff.toolkit.tokenizer import Role
from mldiff_plugins.tokens.batch import Ints, Tokens, offsets
from mldiff_plugins.tokens.pair import Pair
from mldiff_plugins.tokens.regions import Regions
from mldiff_plugins.tokens.spans.lexicon import FOREIGN_ROW, Lexicon

SAMPLES_PER_GROUP = 8
CONTEXT_BYTES = 64
LONGEST_TEXT = 2000
_SHORT_BYTES = 48
_HASH_BITS = 36

# A byte that begins a longer character tells roughly which script or sort of symbol it is.
_BYTE_CLASSES = (
    *(string.ascii_lowercase.encode(), string.ascii_uppercase.encode(), string.digits.encode()),
    *(b" ", bytes([*range(0x20), 0x7F]), string.punctuation.encode(), b"\xcc\xcd", b"\xc2\xe2\xef"),
    *([*range(0xC3, 0xCC), *range(0xCE, 0xE2)], range(0xE3, 0xEF), range(0xF0, 0xF5)),
)
_CLASS_BITS = np.array(
    [sum(1 << n for n, c in enumerate(_BYTE_CLASSES) if b in c) for b in range(256)], np.uint16
)
_LOWER, _UPPER = 1, 2
# A token's weight packs three counts, so that one running sum gives them all for any range of tokens.
_WHOLE, _UNKNOWN = 1 << 32, 1 << 48
_Keys = TypeVar("_Keys", int, Ints)


@attrs.frozen(slots=False)
class Sample:
    """One region with the text round it. Past `LONGEST_TEXT` bytes it is `cut`, and has lost its end.

    `opens` and `closes` say that it touches the start or the end of its document, and `document` is that
    whole text if a side cannot be run again.
    """

    before: str
    text: str
    after: str
    ids: tuple[tuple[int, ...], tuple[int, ...]]
    opens: bool
    closes: bool
    cut: bool
    document: str | None

    @property
    def surrounded(self) -> str:
        return self.before + self.text + self.after


@attrs.frozen
class Evidence:
    """`totals` is by shape. `samples` has a count and a region by a key whose high bits are the shape."""

    totals: dict[int, int]
    samples: dict[int, tuple[int, Sample]]

    def groups(self) -> list[tuple[int, list[tuple[int, Sample]]]]:
        """Each group's total and samples."""
        by_shape = itertools.groupby(sorted(self.samples), _shape_of)
        return [(self.totals[shape], [self.samples[key] for key in keys]) for shape, keys in by_shape]


def observe(pair: Pair, regions: Regions) -> Evidence:
    shapes = _shapes(pair, regions)
    # Short regions make better examples, so they come first in their group.
    is_long = (regions.end - regions.start > _SHORT_BYTES).astype(np.int64)
    keys = (shapes << 1 | is_long) << _HASH_BITS | (regions.signature >> 64 - _HASH_BITS).view(np.int64)
    distinct, counts = np.unique(keys, return_counts=True)
    group_shapes, group_starts, sizes = np.unique(_shape_of(distinct), return_index=True, return_counts=True)
    is_kept = np.arange(len(distinct)) - group_starts.repeat(sizes) < SAMPLES_PER_GROUP
    kept = distinct[is_kept]
    candidates = (kept.take(kept.searchsorted(keys), mode="clip") == keys).nonzero()[0]
    firsts = candidates[np.unique(keys[candidates], return_index=True)[1]]
    samples = zip(counts[is_kept].tolist(), samples_of(pair, regions, firsts), strict=True)
    totals = np.add.reduceat(counts, group_starts)
    return Evidence(
        dict(zip(group_shapes.tolist(), totals.tolist(), strict=True)),
        dict(zip(kept.tolist(), samples, strict=True)),
    )


def merge(earlier: Evidence, later: Evidence) -> Evidence:
    totals = earlier.totals | {shape: earlier.totals.get(shape, 0) + n for shape, n in later.totals.items()}
    samples = later.samples | earlier.samples
    for key in earlier.samples.keys() & later.samples.keys():
        samples[key] = (earlier.samples[key][0] + later.samples[key][0], earlier.samples[key][1])
    groups = itertools.groupby(sorted(samples), _shape_of)
    kept = (key for _, keys in groups for key in itertools.islice(keys, SAMPLES_PER_GROUP))
    return Evidence(totals, {key: samples[key] for key in kept})


def samples_of(pair: Pair, regions: Regions, rows: Ints) -> list[Sample]:
    batch, documents = regions.batch, regions.document[rows]
    is_recorded = pair.a.tokenizer is None or pair.b.tokenizer is None
    columns = (regions.start, regions.end, regions.first_a, regions.stop_a, regions.first_b, regions.stop_b)
    table = np.array(
        [documents, batch.starts[documents], batch.starts[documents + 1] - 1, *(c[rows] for c in columns)]
    )
    samples = []
    for document, opening, closing, start, end, first_a, stop_a, first_b, stop_b in table.T.tolist():
        start, end = _whole_character(batch.data, start, -1), _whole_character(batch.data, end, 1)
        stop = min(end, start + LONGEST_TEXT)
        sample = Sample(
            batch.data[max(start - CONTEXT_BYTES, opening) : start].decode(errors="ignore"),
            batch.data[start:stop].decode(errors="ignore"),
            batch.data[stop : min(stop + CONTEXT_BYTES, closing)].decode(errors="ignore"),
            (_ids(regions.a, first_a, stop_a), _ids(regions.b, first_b, stop_b)),
            start == opening,
            end == closing,
            stop < end,
            batch.texts[document] if is_recorded and closing - opening <= LONGEST_TEXT else None,
        )
        samples.append(sample)
    return samples


def _whole_character(data: bytes, place: int, step: int) -> int:
    """A byte-level token may start or end inside a character."""
    while 0x80 <= data[place] < 0xC0:
        place += step
    return place


def _ids(tokens: Tokens, first: int, stop: int) -> tuple[int, ...]:
    return tuple(tokens.ids[first:stop][: 2 * LONGEST_TEXT].tolist())


def _shape_of(key: _Keys) -> _Keys:
    return key >> _HASH_BITS + 1


def _shapes(pair: Pair, regions: Regions) -> Ints:
    """For each region, bits that regions with different causes seldom share."""
    weights_a, weights_b = _weights(pair.a.lexicon, pair.trims), _weights(pair.b.lexicon, pair.trims)
    running_a, running_b = offsets(weights_a.take(regions.a.rows)), offsets(weights_b.take(regions.b.rows))
    held_a = running_a.take(regions.stop_a) - running_a.take(regions.first_a)
    held_b = running_b.take(regions.stop_b) - running_b.take(regions.first_b)
    either = held_a | held_b
    flags = (
        regions.start == regions.batch.starts.take(regions.document),
        (held_a - held_b) % _WHOLE != 0,
        either % _UNKNOWN >= _WHOLE,
        either >= _UNKNOWN,
        weights_a.take(regions.a.rows.take(regions.first_a - 1)) >= _WHOLE,
        regions.first_a == regions.stop_a,
        regions.first_b == regions.stop_b,
    )
    shapes: Ints = _character_classes(regions).astype(np.int64) << 2 | regions.kind
    return shapes << 8 | np.packbits(flags, axis=0)[0]


def _character_classes(regions: Regions) -> Ints:
    classes = _CLASS_BITS.take(np.frombuffer(regions.batch.data, np.uint8))
    # A capital inside a word is a class of its own.
    classes[1:] |= ((classes[1:] == _UPPER) & (classes[:-1] == _LOWER)) * np.uint16(1 << len(_BYTE_CLASSES))
    bounds = np.stack([regions.start, regions.end], axis=1).ravel()
    held: Ints = np.bitwise_or.reduceat(classes, bounds)[::2] * (regions.end > regions.start)
    return held


@functools.lru_cache(maxsize=8)
def _weights(lexicon: Lexicon, trims: bool) -> Ints:
    weights = (lexicon.solid_lengths if trims else lexicon.lengths).astype(np.int64)
    for role, weight in ((Role.ADDED | Role.SPECIAL, _WHOLE), (Role.UNKNOWN, _UNKNOWN)):
        weights[lexicon.rows(np.array(lexicon.engine.ids_with(role), np.int64))] = weight
    weights[FOREIGN_ROW] = _UNKNOWN
    return weights
