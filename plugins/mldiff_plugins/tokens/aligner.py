"""The comparison from end to end: what to compare on, where to run it, and the findings."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import attrs
import numpy as np

from mldiff import Change, Context, Findings, InputError, Section
from mldiff.toolkit.numbers import count, format_percent
from mldiff_plugins.tokens import causes, idlists, vocabulary
from mldiff_plugins.tokens.corpora import open_corpus
from mldiff_plugins.tokens.corpora.recordings import Recording, recorded_parts
from mldiff_plugins.tokens.corpora.shards import Documents, Part, parts_of_texts, shards_of
from mldiff_plugins.tokens.options import TokensOptions
from mldiff_plugins.tokens.pair import Pair
from mldiff_plugins.tokens.scale import map_shards
from mldiff_plugins.tokens.sides import Side, make_sides
from mldiff_plugins.tokens.survey import Survey, Task

_PROGRESS_DELAY_SECONDS = 0.5


@attrs.frozen
class Material:
    """What the sides are compared on. Without a `description`, the headline counts the documents."""

    parts: Iterable[Part]
    description: str = ""
    size: int | None = None
    with_figures: bool = True


def align(a: Any, b: Any, options: TokensOptions, context: Context) -> Findings:
    pair = Pair.of(*make_sides(a, b, options, context), options.by, options.special_tokens)
    if pair.a.borrowed and pair.b.borrowed:
        _refuse_without_vocabulary(a, b, options)
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            return idlists.compare_plain(a, b)
    material = _material(a, b, pair, options, context)
    survey = Survey(pair)
    results = map_shards(
        Task(pair, material.with_figures), shards_of(material.parts), options, context.standalone
    )
    with contextlib.closing(results), _progress(material.size, context.standalone) as advance:
        for result in results:
            survey.add(result)
            advance(result.size)
    if not survey.counts["documents"]:
        raise InputError(
            f"{options.corpus if isinstance(options.corpus, str) else 'the corpus'}: has no documents"
        )
    return _findings(pair, survey, material.description)


def _refuse_without_vocabulary(a: Any, b: Any, options: TokensOptions) -> None:
    wanted = {
        "--by splits": options.by == "splits",
        "--no-special-tokens": not options.special_tokens
        and all(isinstance(x, np.ndarray | Recording) for x in (a, b)),
        "--text": options.text is not None and (isinstance(a, np.ndarray) or isinstance(b, np.ndarray)),
        "--corpus": options.corpus is not None and (isinstance(a, np.ndarray) or isinstance(b, np.ndarray)),
    }
    if flag := next((flag for flag, given in wanted.items() if given), None):
        raise InputError(f"{flag} needs to know what the ids spell: name their tokenizer with --tokenizer")


def _material(a: Any, b: Any, pair: Pair, options: TokensOptions, context: Context) -> Material:
    if isinstance(a, Recording) or isinstance(b, Recording):
        if options.text is not None or options.corpus is not None:
            raise InputError("a recording supplies the texts, so leave out --text and --corpus")
        if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
            raise InputError(
                f"cannot compare {pair.a.name} with {pair.b.name}: a recording and one list of ids"
            )
        return Material(recorded_parts(*(side if isinstance(side, Recording) else None for side in (a, b))))
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return _id_lists(
            [ids if isinstance(ids, np.ndarray) else None for ids in (a, b)], pair, options, context
        )
    if options.text is not None:
        is_one = len(options.text) == 1
        return Material(
            parts_of_texts(options.text, "--text"), "the text" if is_one else "", with_figures=not is_one
        )
    if options.corpus is not None:
        parts, size = open_corpus(options, context)
        return Material(parts, size=size)
    from mldiff_plugins.tokens.probes import probes

    texts, description = probes(pair)
    return Material(parts_of_texts(texts, "the probes"), description)


def _id_lists(lists: list[Any], pair: Pair, options: TokensOptions, context: Context) -> Material:
    given = [(side, ids) for side, ids in zip((pair.a, pair.b), lists, strict=True) if ids is not None]
    for side, ids in given:
        idlists.check_vocabulary(side, ids)
    text = _one_text(options, context)
    description = "the text"
    if text is None:
        side, ids = given[0]
        text, description = idlists.text_of(ids, side.lexicon), f"the text that {_letter(side, pair)} spells"
    else:
        for side, ids in given:
            idlists.check_spelling(side, ids, text)
    ids_a, ids_b = (None if ids is None else [ids] for ids in lists)
    return Material([Part(Documents([text], ids_a, ids_b), len(text))], description, with_figures=False)


def _one_text(options: TokensOptions, context: Context) -> str | None:
    if options.corpus is not None:
        # A text file is taken whole, as the ids were made from it.
        parts, _ = open_corpus(options, context, default_split="file")
    elif options.text is not None:
        parts = parts_of_texts(options.text, "--text")
    else:
        return None
    texts: list[str] = [text for part in parts for text in part.content.read().texts]
    if len(texts) != 1:
        raise InputError(f"a list of ids stands for one text, and {len(texts):,} are given")
    return texts[0]


@contextlib.contextmanager
def _progress(size: int | None, standalone: bool) -> Iterator[Callable[[int], object]]:
    if not (standalone and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    # Workers are forked, which is only safe with no other thread running.
    tqdm.monitor_interval = 0
    with tqdm(total=size, unit="B", unit_scale=True, leave=False, delay=_PROGRESS_DELAY_SECONDS) as bar:
        yield bar.update


def _findings(pair: Pair, survey: Survey, description: str) -> Findings:
    regions = Section("regions", "Regions", survey.rows.changes, note=_rule(pair))
    others = [_whitespace(pair, survey.counts["trimmed"]), vocabulary.section(pair)]
    tables = list(survey.tally.tables(survey.rows)) if survey.tally else []
    return Findings(
        _headline(pair, survey, description, others),
        survey.metrics,
        [
            causes.section(pair, survey.evidence),
            regions,
            *others,
            Section("figures", "Figures", decides=False, figures=tables),
        ],
    )


def _headline(pair: Pair, survey: Survey, description: str, others: list[Section]) -> str:
    counts = survey.counts
    documents = count(counts["documents"], "document")
    if counts["diff_count"]:
        regions, rate = count(counts["diff_count"], "region"), format_percent(survey.metrics["match_rate"])
        if description:
            return f"The {pair.by} differ in {regions}, and {rate} of the bytes match, on {description}."
        among = f"{counts['documents_differing']:,} of {documents}"
        return f"The {pair.by} differ in {regions}, in {among}, and {rate} of the bytes match."
    agreement = f"The {pair.by} agree on {description or documents}"
    elsewhere = " and ".join(section.id for section in others if section.decides and section.total)
    return f"{agreement}, but the sides differ in {elsewhere}." if elsewhere else f"{agreement}."


def _rule(pair: Pair) -> str:
    notes = []
    if pair.by == "splits":
        share = format_percent(pair.overlap.share)
        reason = "as asked" if pair.by_asked else f"since only {share} of the pieces are in both vocabularies"
        notes.append(f"Splits are compared, not ids, {reason}.")
    if pair.a.borrowed and pair.b.borrowed:
        notes.append("Neither side has a vocabulary, so regions are whole documents; --tokenizer lends one.")
    else:
        notes += [
            f"{_letter(s, pair)} has no vocabulary, and borrows the other side's."
            for s in (pair.a, pair.b)
            if s.borrowed
        ]
    return " ".join(notes)


def _whitespace(pair: Pair, trimmed: int) -> Section:
    """That one side drops whitespace is one difference, not one in each word."""
    dropper, keeper = "AB" if pair.a.lexicon.drops_whitespace else "BA"
    note = f"{keeper} has whitespace in {count(trimmed, 'token')}. Spans are compared without it."
    row = Change("changed", "whitespace", f"{dropper} drops whitespace", data={"tokens": trimmed}, note=note)
    return Section("whitespace", "Whitespace", [row] if trimmed else [])


def _letter(side: Side, pair: Pair) -> str:
    return "A" if side is pair.a else "B"
