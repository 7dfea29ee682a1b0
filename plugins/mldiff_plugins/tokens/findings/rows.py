"""Regions kept as arrays, with just the text round them, and built into rows only when those are read."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import Literal

import attrs
import numpy as np

from mldiff import Change, LazyChanges, Piece
from mldiff.toolkit.spill import Spill
from mldiff.toolkit.tokenizer import spell
from mldiff_plugins.tokens.batch import Flags, Ints, Tokens, offsets, ranges
from mldiff_plugins.tokens.regions import KINDS, Regions
from mldiff_plugins.tokens.spans.lexicon import Lexicon

CONTEXT_BYTES = 12
WIDENED = "The exact spans could not be told here, so the region is widened to bounds that are."

_PAGE_BYTES = 64

_Op = Literal["changed", "added", "removed"]
_Label = tuple[str, str, Literal["changed", "special"]]


@attrs.frozen(eq=False)
class SideBlock:
    """One side's tokens in a block's regions: those of region `n` are `bounds[n]` to `bounds[n + 1]`."""

    bounds: Ints
    ids: Ints
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, tokens: Tokens, first: Ints, stop: Ints, document_starts: Ints) -> "SideBlock":
        counts = stop - first
        places, origins = ranges(first, counts), document_starts.repeat(counts)
        starts, ends = (_small(edges.take(places) - origins) for edges in (tokens.starts, tokens.ends))
        return cls(_small(offsets(counts)), tokens.ids.take(places), starts, ends)


@attrs.frozen(eq=False)
class Block:
    """The regions of one shard.

    The four rows of `spans` are offsets in the document: where the context starts, the region starts and
    ends, and the context ends. Adding `text_at` turns them into offsets in `text`. `files` has the name
    and first document of each file.
    """

    document: Ints
    spans: Ints
    kind: Ints
    exact: Flags
    signature: Ints
    text: bytes
    text_at: Ints
    a: SideBlock
    b: SideBlock
    files: Sequence[tuple[int, str]]

    @classmethod
    def of(cls, regions: Regions, files: Sequence[tuple[int, str]]) -> "Block":
        batch = regions.batch
        origins, limits = batch.starts.take(regions.document), batch.starts.take(regions.document + 1) - 1
        data = np.frombuffer(batch.data + bytes(-len(batch.data) % _PAGE_BYTES), np.int8)
        before = _whole_characters(data, np.maximum(regions.start - CONTEXT_BYTES, origins), -1)
        after = _whole_characters(data, np.minimum(regions.end + CONTEXT_BYTES, limits), 1)
        # Only the pages of text that some region's context touches are kept.
        pages, first_pages = data.reshape(-1, _PAGE_BYTES), before // _PAGE_BYTES
        opened = np.bincount(first_pages, minlength=len(pages) + 1)
        closed = np.bincount(after // _PAGE_BYTES + 1, minlength=len(pages) + 1)
        is_kept = (opened - closed).cumsum()[:-1] > 0
        return cls(
            _small(regions.numbers.take(regions.document)),
            _small(np.array([before, regions.start, regions.end, after]) - origins),
            regions.kind,
            regions.exact,
            regions.signature,
            pages[is_kept].tobytes(),
            _small(origins - _PAGE_BYTES * (~is_kept).cumsum().take(first_pages)),
            SideBlock.of(regions.a, regions.first_a, regions.stop_a, origins),
            SideBlock.of(regions.b, regions.first_b, regions.stop_b, origins),
            files,
        )

    @property
    def size(self) -> int:
        fields = [
            getattr(part, field.name) for part in (self, self.a, self.b) for field in attrs.fields(type(part))
        ]
        return len(self.text) + sum(field.nbytes for field in fields if isinstance(field, np.ndarray))


def _small(values: Ints) -> Ints:
    return values.astype(np.int32)


def _whole_characters(data: Ints, places: Ints, step: int) -> Ints:
    """Offsets moved by `step` until none is inside a character."""
    while (inside := data.take(places) < -0x40).any():
        places = places + step * inside
    return places


class _Labels(dict[int, _Label]):
    """The text, note and mark of each id's piece."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon

    def __missing__(self, id: int) -> _Label:
        is_special = self._lexicon.is_special[self._lexicon.rows(np.array([id]))[0]]
        self[id] = self._lexicon.engine.label(id), str(id), "special" if is_special else "changed"
        return self[id]


class Rows:
    """The regions of a whole corpus."""

    def __init__(self, lexicon_a: Lexicon, lexicon_b: Lexicon) -> None:
        self.blocks: Spill[Block] = Spill()
        self._labels = _Labels(lexicon_a), _Labels(lexicon_b)
        self._first_rows = [0]
        self._first_documents: list[int] = []

    def __len__(self) -> int:
        return self._first_rows[-1]

    def add(self, block: Block, first_document: int) -> None:
        self.blocks.append(block, block.size)
        self._first_rows.append(len(self) + len(block.kind))
        self._first_documents.append(first_document)

    @property
    def changes(self) -> LazyChanges:
        return LazyChanges(len(self), self._build)

    def _build(self, start: int, stop: int) -> Iterator[Change]:
        while start < stop:
            number = bisect.bisect_right(self._first_rows, start) - 1
            first, end = self._first_rows[number], min(stop, self._first_rows[number + 1])
            yield from self._rows(
                self.blocks[number], start - first, end - first, self._first_documents[number]
            )
            start = end

    def _rows(self, block: Block, first: int, stop: int, first_document: int) -> Iterator[Change]:
        columns = (block.document, *block.spans, block.text_at, block.kind, block.exact)
        regions = zip(*(column[first:stop].tolist() for column in columns), strict=True)
        sides = (
            _tokens(block.a, first, stop, self._labels[0]),
            _tokens(block.b, first, stop, self._labels[1]),
        )
        text, previous, place = block.text, -1, ""
        for region, (ids_a, a), (ids_b, b) in zip(regions, *sides, strict=True):
            document, before, start, end, after, origin, kind, exact = region
            if document != previous:
                previous = document
                place = document_name(first_document + document, file_of(block.files, document))
            op: _Op = "changed" if a and b else "removed" if a else "added"
            if before < start:
                context = Piece(spell(text[origin + before : origin + start]), "", "context", (before, start))
                a.insert(0, context)
                b.insert(0, context)
            if end < after:
                context = Piece(spell(text[origin + end : origin + after]), "", "context", (end, after))
                a.append(context)
                b.append(context)
            data = {
                "document": first_document + document,
                "start": start,
                "end": end,
                "text": spell(text[origin + start : origin + end]),
                "ids_a": ids_a,
                "ids_b": ids_b,
                "exact": exact,
            }
            where = f"{place}, bytes {start}-{end}"
            yield Change(op, KINDS[kind], where, a, b, None, data, "" if exact else WIDENED)


def file_of(files: Sequence[tuple[int, str]], document: int) -> str:
    return files[bisect.bisect_right(files, document, key=lambda file: file[0]) - 1][1]


def document_name(number: int, file: str) -> str:
    return f"{file}, document {number}" if file else f"document {number}"


def _tokens(
    side: SideBlock, first: int, stop: int, labels: _Labels
) -> Iterator[tuple[list[int], list[Piece]]]:
    """The ids and pieces of each of these regions."""
    bounds = side.bounds[first : stop + 1]
    chosen = slice(bounds[0], bounds[-1])
    ids = side.ids[chosen].tolist()
    spans = zip(side.starts[chosen].tolist(), side.ends[chosen].tolist(), strict=True)
    # Pieces are made one region at a time: a whole batch of them would keep the garbage collector busy.
    pieces = map(Piece, *zip(*map(labels.__getitem__, ids), strict=True), spans)
    for start, end in itertools.pairwise((bounds - bounds[0]).tolist()):
        yield ids[start:end], list(itertools.islice(pieces, end - start))
