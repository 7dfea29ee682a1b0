"""A cause as a row of the report."""

import collections
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from mldiff import Change, Piece
from mldiff.toolkit.numbers import count, format_percent
from mldiff.toolkit.tokenizer import Engine
from mldiff.toolkit.visible import visible
from mldiff_plugins.tokens.batch import END_ID, Ints, Tokens
from mldiff_plugins.tokens.causes import topics
from mldiff_plugins.tokens.causes.diagnosis import OTHER_PIECES, diagnose
from mldiff_plugins.tokens.causes.evidence import samples_of
from mldiff_plugins.tokens.causes.shrinking import oddness, shrink
from mldiff_plugins.tokens.causes.tracing import Traced, settings_of
from mldiff_plugins.tokens.pair import Pair
from mldiff_plugins.tokens.vocabulary import entries
from mldiff_plugins.tokens.vocabulary.settings import Setting, cut_differently

_SHOWN = 3
_TEXTS_TRIED = 8
_LONGEST_EXAMPLE = 24
_MOST_PIECES = 32


_Written = tuple[str, str]


def cause_row(pair: Pair, samples: list[Traced], regions: int) -> Change:
    samples = sorted(samples, key=lambda traced: -traced.count)
    by_topic: collections.Counter[str] = collections.Counter()
    for traced in samples:
        by_topic[traced.cause.topic] += traced.count
    names, total = [topic for topic, _ in by_topic.most_common()], by_topic.total()
    leading = [traced for traced in samples if traced.cause.topic == names[0]]
    reproducer = _reproducer(pair, leading)
    texts = dict.fromkeys(traced.sample.text[:_LONGEST_EXAMPLE] for traced in samples if traced.sample.text)
    examples = list(texts)[:_SHOWN]
    is_estimate = any(traced.is_estimate for traced in samples)
    note = (
        "About " * is_estimate
        + count(total, "region")
        + (f" ({format_percent(total / regions)})" if total < regions else "")
    )
    note += f", such as {', '.join(map(_quoted, examples))}." if examples else "."
    stage = leading[0].cause.stage
    row = _row(
        stage, ", ".join(names[:_SHOWN]), total, reproducer, note, _settings(pair, stage, names, reproducer)
    )
    shown_a, shown_b = _shown(pair, leading[0], reproducer)
    return attrs.evolve(
        row,
        a=shown_a,
        b=shown_b,
        data=row.data | {"topics": names, "examples": examples, "estimated": is_estimate},
    )


def stored_truncation_row(pair: Pair) -> Change | None:
    """It is left off while the text is compared, so it is the one cause that has no regions."""
    a, b = pair.a.tokenizer, pair.b.tokenizer
    if a is None or b is None or not (text := cut_differently(a, b, pair.special_tokens)):
        return None
    note = "It was left off, so that all the text was compared."
    row = _row(
        "truncation",
        "stored truncation",
        0,
        text,
        note,
        [Setting("truncation", a.truncation, b.truncation).written()],
    )
    return attrs.evolve(row, data=row.data | {"topics": [row.where], "examples": [], "estimated": False})


def _row(
    stage: str, where: str, total: int, reproducer: str | None, note: str, settings: list[_Written]
) -> Change:
    data = {"count": total, "reproducer": reproducer, "settings": [{"a": a, "b": b} for a, b in settings]}
    notes = [note, *(f"A has {a}; B has {b}." for a, b in settings[:_SHOWN])]
    return Change("changed", stage, where, snippet=reproducer, data=data, note=" ".join(notes))


def _quoted(text: str) -> str:
    return f"“{visible(text)}”"


def _reproducer(pair: Pair, samples: list[Traced]) -> str | None:
    cause = samples[0].cause
    if cause.stage == "truncation":
        return samples[0].text
    if pair.a.tokenizer is None or pair.b.tokenizer is None:
        # A recording cannot be run on a new text, so only a whole document is known to differ.
        documents = (traced.sample.document for traced in samples)
        return min((text for text in documents if text is not None), key=len, default=None)

    def first_that_shows(texts: Sequence[str]) -> str | None:
        regions = pair.compare(texts)
        for row in range(len(regions)):
            if diagnose(pair.a, pair.b, *samples_of(pair, regions, np.array([row])))[0] == cause:
                return regions.batch.texts[int(regions.document[row])]
        return None

    short = sorted((traced.text for traced in samples), key=lambda text: (oddness(text), len(text)))
    whole = [traced.sample.surrounded for traced in samples]
    return shrink(short[:_TEXTS_TRIED] + whole[:_TEXTS_TRIED], first_that_shows)


def _settings(pair: Pair, stage: str, names: list[str], reproducer: str | None) -> list[_Written]:
    """The stage's settings that differ. Those that add a space bear only on that, and no others do."""
    settings = settings_of(pair, stage)
    about_space = {topics.KIN.get(name, name) == topics.PREFIX_SPACE for name in names}
    bearing = [setting for setting in settings if setting.adds_spaces in about_space]
    written = [
        setting.written() for setting in (bearing if bearing and topics.WHITESPACE not in names else settings)
    ]
    a, b = pair.a.tokenizer, pair.b.tokenizer
    if OTHER_PIECES in names and pair.by == "ids" and a and b and reproducer:
        written += _merges_within(a, b, reproducer)
    return written


def _merges_within(a: Engine, b: Engine, text: str) -> Iterator[_Written]:
    merges, spelt = entries.merges(a, b), b"".join(a.pre_tokenize(text) or ())
    for row in (merges.row(merge) for merge in merges.found if b"".join(merge) in spelt):
        at_a, at_b = (
            f"the merge {_quoted(row.where)} at {p[0].note}" if p else "no such merge" for p in (row.a, row.b)
        )
        yield at_a, at_b


def _shown(pair: Pair, traced: Traced, reproducer: str | None) -> tuple[list[Piece], list[Piece]]:
    """Both sides' tokens for the reproducer, or else those of the sample."""
    a, b = pair.a.lexicon.engine, pair.b.lexicon.engine
    if traced.cause.stage == "truncation":
        return [], []
    if reproducer is None or pair.a.tokenizer is None or pair.b.tokenizer is None:
        ids_a, ids_b = (ids[:_MOST_PIECES] for ids in traced.sample.ids)
        return [entries.piece_of(a, id) for id in ids_a], [entries.piece_of(b, id) for id in ids_b]
    found = attrs.evolve(pair, special_tokens=traced.cause.stage == "post_processor").compare([reproducer])
    return _pieces(a, found.a, found.first_a, found.stop_a), _pieces(b, found.b, found.first_b, found.stop_b)


def _pieces(engine: Engine, tokens: Tokens, first: Ints, stop: Ints) -> list[Piece]:
    pieces = []
    for place in (tokens.ids != END_ID).nonzero()[0][:_MOST_PIECES]:
        piece = entries.piece_of(engine, int(tokens.ids[place]))
        mark = piece.mark if ((first <= place) & (place < stop)).any() else "context"
        pieces.append(
            attrs.evolve(piece, mark=mark, span=(int(tokens.starts[place]), int(tokens.ends[place])))
        )
    return pieces
