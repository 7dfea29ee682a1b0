"""The headline, the metrics and the sections."""

from mldiff import Change, Findings, Section
from mldiff.toolkit.numbers import count, format_percent
from mldiff_plugins.tokens import causes, vocabulary
from mldiff_plugins.tokens.pair import Pair
from mldiff_plugins.tokens.survey import Survey

_SUBJECTS = {"whitespace": "whitespace", "vocabulary": "vocabulary or settings"}


def findings_of(pair: Pair, survey: Survey, description: str) -> Findings:
    found = causes.section(pair, survey.evidence)
    regions = Section("regions", "Regions", survey.rows.changes, note=_rule(pair))
    others = [_whitespace(pair, survey.counts["trimmed"]), vocabulary.section(pair)]
    tables = list(survey.tally.tables(survey.rows)) if survey.tally else []
    subject = description or count(survey.counts["documents"], "document")
    if regions.total:
        rate = format_percent(survey.metrics["match_rate"])
        extent = f"{count(regions.total, 'region')}, with {count(found.total, 'cause')}"
        headline = f"The {pair.by} differ in {extent}; {rate} of the bytes match in {subject}."
    else:
        elsewhere = " and in ".join(_SUBJECTS[s.id] for s in others if s.decides and s.total)
        reservation = f", but the sides differ in {elsewhere}" if elsewhere else ""
        headline = f"The {pair.by} agree on {subject}{reservation}."
    figures = Section("figures", "Figures", decides=False, figures=tables)
    return Findings(headline, survey.metrics, [found, regions, *others, figures])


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
            f"{letter} has no vocabulary, and borrows the other side's."
            for letter, side in (("A", pair.a), ("B", pair.b))
            if side.borrowed
        ]
    return " ".join(notes)


def _whitespace(pair: Pair, trimmed: int) -> Section:
    """That one side drops whitespace is one difference, not one in each word."""
    dropper, keeper = "AB" if pair.a.lexicon.drops_whitespace else "BA"
    note = f"{keeper} has whitespace in {count(trimmed, 'token')}. Spans are compared without it."
    row = Change("changed", "whitespace", f"{dropper} drops whitespace", data={"tokens": trimmed}, note=note)
    return Section("whitespace", "Whitespace", [row] if trimmed else [])
