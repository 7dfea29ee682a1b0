"""A summary of any number of regions, bounded in size, that merges exactly.

Regions of one shape (the kinds of character and of token in them) form a group. Each group has its exact
total, and as samples the few distinct regions whose hashes are lowest. A region that is among the lowest
overall is so in each shard where it occurs, so a sample's own count is exact too.
"""

import itertools
from typing import TypeVar

import attrs
import numpy as np

from mldiff_plugins.tokens.batch import Ints, Tokens
from mldiff_plugins.tokens.causes.shapes import shapes_of
from mldiff_plugins.tokens.pair import Pair
from mldiff_plugins.tokens.regions import Regions

SAMPLES_PER_GROUP = 16
CONTEXT_BYTES = 64
LONGEST_TEXT = 2000
_SHORT_BYTES = 48
_HASH_BITS = 36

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
    shapes = shapes_of(pair, regions)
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
