"""Regions: the segments in which the two sides' tokens differ."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mldiff_plugins.tokens.batch import Batch, Flags, Ints, Tokens, offsets, ranges, sums
from mldiff_plugins.tokens.segments import Segments, segments
from mldiff_plugins.tokens.spans.trimming import Trimmer

if TYPE_CHECKING:
    from mldiff_plugins.tokens.pair import Pair

KINDS = ("split", "id", "piece", "special")
SPLIT, ID, PIECE, SPECIAL = range(len(KINDS))

_SameTokens = Callable[[Ints, Ints], Flags]


@attrs.frozen(slots=False, eq=False)
class Regions:
    """Arrays with an entry for each region, in the order of the text.

    `batch` holds only the documents that needed spans; `numbers` says which of those given they are.
    `start` and `end` are offsets in `batch.data`. `trimmed` counts the tokens that lost whitespace.
    """

    batch: Batch
    numbers: Ints
    a: Tokens
    b: Tokens
    first_a: Ints
    stop_a: Ints
    first_b: Ints
    stop_b: Ints
    document: Ints
    start: Ints
    end: Ints
    kind: Ints
    exact: Flags
    trimmed: int = 0

    @classmethod
    @functools.cache
    def none(cls) -> "Regions":
        no, flags = np.empty(0, np.int64), np.empty(0, bool)
        tokens = Tokens(no, no, no, no, flags)
        return cls(Batch([], b"", offsets(no)), no, tokens, tokens, no, no, no, no, no, no, no, no, flags)

    def __len__(self) -> int:
        return len(self.start)

    @functools.cached_property
    def signature(self) -> Ints:
        """A hash of each region's ids on both sides."""
        hash_a = _hashes(self.a.ids, self.first_a, self.stop_a)
        hash_b = _hashes(self.b.ids, self.first_b, self.stop_b)
        return _mixed(hash_a) + hash_b


def find_regions(pair: "Pair", batch: Batch, numbers: Ints, a: Tokens, b: Tokens) -> Regions:
    trimmed = 0
    if pair.trims:
        trimmer = Trimmer(batch)
        keeper = b if pair.a.lexicon.drops_whitespace else a
        (a, kept_a), (b, kept_b) = trimmer.trim(a, pair.a.lexicon), trimmer.trim(b, pair.b.lexicon)
        trimmed = trimmer.count_with_whitespace(keeper)
        found = _differing(pair, a.only(kept_a), b.only(kept_b))
        found = Segments(
            *_among(kept_a, found.first_a, found.stop_a), *_among(kept_b, found.first_b, found.stop_b)
        )
    else:
        found = _differing(pair, a, b)
    start, end = _extent(found, a, b)
    document = batch.starts.searchsorted(start, "right") - 1
    exact = ~(_any_in(~a.exact, found.first_a, found.stop_a) | _any_in(~b.exact, found.first_b, found.stop_b))
    token_ranges = found.first_a, found.stop_a, found.first_b, found.stop_b
    kind = _kinds(pair, found, a, b)
    return Regions(batch, numbers, a, b, *token_ranges, document, start, end, kind, exact, trimmed)


def _differing(pair: "Pair", a: Tokens, b: Tokens) -> Segments:
    every = segments(a.starts, a.ends, b.starts, b.ends)
    same = functools.partial(_same_ids if pair.by == "ids" else _same_splits, pair, a, b)
    found = every[(~_pairwise(every, same)).nonzero()[0]]
    start, end = _extent(found, a, b)
    return _without_shared_ends(*_joined(found, end > start), same)


def _same_ids(pair: "Pair", a: Tokens, b: Tokens, at_a: Ints, at_b: Ints) -> Flags:
    same: Flags = a.ids.take(at_a) == b.ids.take(at_b)
    return same if pair.overlap.numbers is None else same & pair.same_pieces(a, at_a, b, at_b)


def _same_spans(a: Tokens, b: Tokens, at_a: Ints, at_b: Ints) -> Flags:
    same: Flags = (a.starts.take(at_a) == b.starts.take(at_b)) & (a.ends.take(at_a) == b.ends.take(at_b))
    return same


def _same_splits(pair: "Pair", a: Tokens, b: Tokens, at_a: Ints, at_b: Ints) -> Flags:
    same = _same_spans(a, b, at_a, at_b)
    if not pair.trims:
        # A space that a tokenizer puts before the text has no width, but is a difference.
        spaced_a = pair.a.lexicon.starts_with_space.take(a.rows)
        same &= spaced_a.take(at_a) == pair.b.lexicon.starts_with_space.take(b.rows).take(at_b)
    # Where a span does not say what a token holds, the pieces must agree.
    vague = (same & (_is_vague(a)[at_a] | _is_vague(b)[at_b])).nonzero()[0]
    same[vague] = pair.same_pieces(a, at_a[vague], b, at_b[vague])
    return same


def _is_vague(tokens: Tokens) -> Flags:
    """Tokens with no width, with a widened span, or that share a character with the one before."""
    vague: Flags = (tokens.starts == tokens.ends) | ~tokens.exact
    vague[1:] |= tokens.starts[1:] < tokens.ends[:-1]
    return vague


def _pairwise(found: Segments, same: _SameTokens) -> Flags:
    """Which segments have as many tokens on both sides, each the `same` as its counterpart."""
    counts = found.stop_a - found.first_a
    equal: Flags = (counts == found.stop_b - found.first_b) & same(found.first_a, found.first_b)
    if len(longer := (equal & (counts > 1)).nonzero()[0]):
        at_a, at_b = (ranges(first[longer], counts[longer]) for first in (found.first_a, found.first_b))
        equal[longer] = sums(same(at_a, at_b), counts[longer]) == counts[longer]
    return equal


def _joined(found: Segments, is_wide: Flags) -> tuple[Segments, Flags]:
    """Text that one side has no tokens for is one region, however many the other has."""
    only_a, only_b = found.first_b == found.stop_b, found.first_a == found.stop_a
    goes_on = (only_a[1:] & only_a[:-1]) | (only_b[1:] & only_b[:-1])
    if not goes_on.any():
        return found, is_wide
    goes_on &= is_wide[1:] & is_wide[:-1]
    goes_on &= (found.first_a[1:] == found.stop_a[:-1]) & (found.first_b[1:] == found.stop_b[:-1])
    opens, closes = np.append(True, ~goes_on), np.append(~goes_on, True)
    joined = Segments(found.first_a[opens], found.stop_a[closes], found.first_b[opens], found.stop_b[closes])
    return joined, is_wide[opens]


def _without_shared_ends(found: Segments, is_wide: Flags, same: _SameTokens) -> Segments:
    """Of several tokens that have no width, such as a doubled BOS, only those that differ remain."""

    def with_both_sides(rows: Ints) -> Ints:
        return rows[(found.first_a[rows] < found.stop_a[rows]) & (found.first_b[rows] < found.stop_b[rows])]

    openings, closings = (found.first_a, found.first_b, 0, 1), (found.stop_a, found.stop_b, -1, -1)
    for edge_a, edge_b, to_token, step in (openings, closings):
        rows: Ints = (~is_wide).nonzero()[0]
        while len(rows) and len(rows := with_both_sides(rows)):
            rows = rows[same(edge_a[rows] + to_token, edge_b[rows] + to_token)]
            edge_a[rows] += step
            edge_b[rows] += step
    return found


def _extent(found: Segments, a: Tokens, b: Tokens) -> tuple[Ints, Ints]:
    has_a, has_b = found.stop_a > found.first_a, found.stop_b > found.first_b
    start_a, start_b = a.starts.take(found.first_a), b.starts.take(found.first_b)
    end_a, end_b = a.ends.take(found.stop_a - 1), b.ends.take(found.stop_b - 1)
    start = np.minimum(np.where(has_a, start_a, start_b), np.where(has_b, start_b, start_a))
    return start, np.maximum(end_a * has_a, end_b * has_b)


def _among(kept: Ints, first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Ranges of the kept tokens as ranges of them all."""
    return kept[first], np.where(stop > first, kept[stop - 1] + 1, kept[first])


def _any_in(flags: Flags, first: Ints, stop: Ints) -> Flags:
    if not flags.any():
        return np.zeros(len(first), bool)
    running = offsets(flags)
    return running[stop] > running[first]


def _kinds(pair: "Pair", found: Segments, a: Tokens, b: Tokens) -> Ints:
    kinds = np.full(len(found.first_a), SPLIT, np.int8)
    if len(in_step := _pairwise(found, functools.partial(_same_spans, a, b)).nonzero()[0]):
        same_ids = _pairwise(found[in_step], lambda at_a, at_b: a.ids[at_a] == b.ids[at_b])
        kinds[in_step] = np.where(same_ids | (pair.by == "splits"), PIECE, ID)
    kinds[_any_in(pair.a.lexicon.is_special.take(a.rows), found.first_a, found.stop_a)] = SPECIAL
    kinds[_any_in(pair.b.lexicon.is_special.take(b.rows), found.first_b, found.stop_b)] = SPECIAL
    return kinds


def _hashes(ids: Ints, first: Ints, stop: Ints) -> Ints:
    counts = stop - first
    places = ranges(first, counts)
    positions = places - first.repeat(counts) + 1
    return sums(_mixed(ids.take(places).view(np.uint64) + (positions.view(np.uint64) << 40)), counts)


def _mixed(values: Ints) -> Ints:
    """Each bit of a value stirs all the bits of the result."""
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        values = values * np.uint64(multiplier)
        values ^= values >> 32
    return values
