"""Tables that sum a corpus up. Each shard is tallied where it is compared, and the tallies are added."""

import collections
import functools
import unicodedata
from collections.abc import Iterator

import attrs
import numpy as np

from mldiff import Table
from mldiff.toolkit.visible import visible
from mldiff_plugins.tokens.batch import Ints, Tokens
from mldiff_plugins.tokens.findings.rows import Block, Rows, document_name, file_of
from mldiff_plugins.tokens.pair import Pair
from mldiff_plugins.tokens.regions import Regions
from mldiff_plugins.tokens.spans.lexicon import SEPARATOR_ROW, Lexicon

TABLE_ROWS = 20
_CANDIDATES = 100
_PIECES_SHOWN = 12
_NO_SCRIPT = "Common"
_SCRIPT_NAMES = {"CJK": "Han", "IDEOGRAPHIC": "Han", "KATAKANA-HIRAGANA": "", "MODIFIER": ""}


@attrs.frozen
class Affected:
    number: int
    file: str
    regions: int
    diff_bytes: int
    text_bytes: int


@attrs.frozen
class Tally:
    """Bytes and both sides' tokens by script; the worst documents; the signatures that seem commonest."""

    scripts: dict[str, Ints] = attrs.Factory(dict)
    documents: list[Affected] = attrs.Factory(list)
    signatures: collections.Counter[int] = attrs.Factory(collections.Counter)

    @classmethod
    def of(cls, pair: Pair, regions: Regions, block: Block) -> "Tally":
        signatures, counts = np.unique(regions.signature, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:_CANDIDATES]
        candidates = dict(zip(signatures[commonest].tolist(), counts[commonest].tolist(), strict=True))
        return cls(_by_script(pair, regions), _most_affected(regions, block), collections.Counter(candidates))

    def followed_by(self, later: "Tally", first_document: int) -> "Tally":
        scripts = self.scripts | {
            name: sums + self.scripts.get(name, 0) for name, sums in later.scripts.items()
        }
        moved = [attrs.evolve(found, number=found.number + first_document) for found in later.documents]
        documents = sorted(self.documents + moved, key=lambda found: -found.diff_bytes)[:TABLE_ROWS]
        signatures = dict((self.signatures + later.signatures).most_common(10 * _CANDIDATES))
        return Tally(scripts, documents, collections.Counter(signatures))

    def tables(self, rows: Rows) -> Iterator[Table]:
        yield Table("Commonest differing splits", ("A", "B", "Regions"), self._commonest(rows))
        yield Table(
            "Tokens per byte in the documents that differ",
            ("Script", "Bytes", "A", "B"),
            [
                (name, size, round(tokens_a / size, 4), round(tokens_b / size, 4))
                for size, name, tokens_a, tokens_b in sorted(
                    ((int(n), name, int(a), int(b)) for name, (n, a, b) in self.scripts.items()), reverse=True
                )
            ],
        )
        yield Table(
            "Most affected documents",
            ("Document", "Regions", "Bytes that differ", "Bytes"),
            [
                (document_name(d.number, d.file), d.regions, d.diff_bytes, d.text_bytes)
                for d in self.documents
            ],
        )

    def _commonest(self, rows: Rows) -> list[tuple[str, str, int]]:
        # Shards only nominate. The counts are made afresh over all the regions, so they are exact.
        nominees = np.sort(
            np.array([found for found, _ in self.signatures.most_common(_CANDIDATES)], np.uint64)
        )
        counts, samples = np.zeros(len(nominees), np.int64), np.zeros(len(nominees), np.int64)
        first_row = 0
        for number in range(len(rows.blocks)):
            signatures = rows.blocks[number].signature
            nearest = nominees.searchsorted(signatures).clip(max=len(nominees) - 1)
            hits = (nominees[nearest] == signatures).nonzero()[0]
            if not counts.all():
                new = hits[counts[nearest[hits]] == 0]
                found, firsts = np.unique(nearest[new], return_index=True)
                samples[found] = first_row + new[firsts]
            counts += np.bincount(nearest[hits], minlength=len(nominees))
            first_row += len(signatures)
        ranked = np.lexsort((samples, -counts))[:TABLE_ROWS]
        return [(*_split_of(rows, int(samples[at])), int(counts[at])) for at in ranked]


def _split_of(rows: Rows, row: int) -> tuple[str, str]:
    change = rows.changes[row]
    a, b = (
        [visible(piece.text) for piece in side if piece.mark != "context"] for side in (change.a, change.b)
    )
    if a == b:
        a, b = (
            [f"{text} ({id})" for text, id in zip(a, change.data[key], strict=True)]
            for key in ("ids_a", "ids_b")
        )
    return _listed(a), _listed(b)


def _listed(texts: list[str]) -> str:
    return " ".join(texts[:_PIECES_SHOWN]) + (" …" if len(texts) > _PIECES_SHOWN else "")


def _most_affected(regions: Regions, block: Block) -> list[Affected]:
    counts = np.bincount(regions.document)
    sizes = np.bincount(regions.document, regions.end - regions.start).astype(np.int64)
    affected = counts.nonzero()[0]
    worst = affected[np.argsort(-sizes[affected], kind="stable")[:TABLE_ROWS]]
    columns = (regions.numbers, counts, sizes, np.diff(regions.batch.starts) - 1)
    return [
        Affected(number, file_of(block.files, number), *totals)
        for number, *totals in zip(*(column[worst].tolist() for column in columns), strict=True)
    ]


def _by_script(pair: Pair, regions: Regions) -> dict[str, Ints]:
    # Spaces, digits and punctuation count with the letters before them, so the text is a series of runs.
    batch = regions.batch
    characters, which = batch.alphabet
    scripts = [_NO_SCRIPT, *map(_script, characters[1:])]
    names = list(dict.fromkeys(["", *scripts]))
    numbers = {name: number for number, name in enumerate(names)}
    script_at = np.array([numbers[script] for script in scripts], np.int16).take(which)
    letters = script_at.astype(bool).nonzero()[0]
    opens = letters[np.diff(script_at.take(letters), prepend=np.int16(0)).astype(bool)]
    run_scripts = np.concatenate([[numbers[_NO_SCRIPT]], script_at[opens]])
    run_bounds = np.concatenate([[0], batch.character_starts[opens], [len(batch.data)]])
    in_runs = (
        run_bounds,
        _tokens_before(run_bounds, regions.a, pair.a.lexicon),
        _tokens_before(run_bounds, regions.b, pair.b.lexicon),
    )
    totals = np.array(
        [np.bincount(run_scripts, np.diff(before), len(names)) for before in in_runs], np.int64
    ).T
    totals[numbers[_NO_SCRIPT], 0] -= len(batch.texts)
    return {name: sums for name, sums in zip(names, totals, strict=True) if sums[0]}


def _tokens_before(bounds: Ints, tokens: Tokens, lexicon: Lexicon) -> Ints:
    # A prefix space has no width, and counts with what follows it.
    ends = np.maximum(tokens.ends, tokens.starts + 1)
    uncounted = ends[lexicon.is_special.take(tokens.rows) | (tokens.rows == SEPARATOR_ROW)]
    counts: Ints = ends.searchsorted(bounds, "right") - uncounted.searchsorted(bounds, "right")
    return counts


@functools.cache
def _script(character: str) -> str:
    """The script of a letter, which its Unicode name begins with. Most other characters have none."""
    if "\U0001f000" <= character <= "\U0001faff":
        return "Emoji"
    plain = unicodedata.normalize("NFKC", character)[0]
    word = unicodedata.name(plain, "").partition(" ")[0] if character.isalpha() and plain.isalpha() else ""
    return _SCRIPT_NAMES.get(word, word.title())
