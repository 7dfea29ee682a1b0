"""The headline, the metrics and the sections."""

from mldiff import Change, Findings, Section
from mldiff.toolkit.numbers import count, format_percent
from mldiff_plugins.tokens import causes, vocabulary
from mldiff_plugins.tokens.pair import Pair
from mldiff_plugins.tokens.survey import Survey


def findings_of(pair: Pair, survey: Survey, description: str) -> Findings:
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
