"""A group of breaks as a row of the report."""

from collections.abc import Sequence

from mldiff import Change, Section
from mldiff.toolkit.numbers import count
from mldiff.toolkit.tokenizer import Engine
from mldiff_plugins.prefix.causes.breaks import CAUSES, BreakGroup
from mldiff_plugins.prefix.excerpts import AFTER, BEFORE, Sides, excerpts
from mldiff_plugins.prefix.logs.records import Request
from mldiff_plugins.prefix.tokens import WIDTH, unpack


def breaks_section(rows: Sequence[Change]) -> Section:
    note = "A is what was cached, and B what came later." if any(row.a for row in rows) else ""
    return Section("breaks", "Breaks", rows, note=note)


def break_row(
    group: BreakGroup,
    requests: Sequence[Request],
    tokenizer: Engine | None,
    *,
    redact: bool,
    pair: bool = False,
) -> Change:
    example = group.example
    line, earlier_line = requests[example.request].line, requests[example.earlier].line
    facts = f"{count(group.lost_tokens, 'token')} lost{' (estimate)' if group.is_estimate else ''}"
    if not pair:
        verb = "parts from" if group.sides else "misses what was cached by"
        facts += f" in {count(len(group.breaks), 'request')}; line {line} {verb} line {earlier_line}"
    facts += f" at token {example.token:,}"
    data = {
        "requests": len(group.breaks),
        "lost_tokens": group.lost_tokens,
        "estimate": group.is_estimate,
        "advice": CAUSES[group.cause].advice,
        "line": line,
        "earlier_line": earlier_line,
        "token": example.token,
        "place": example.place,
        "lines": [requests[each.request].line for each in group.breaks],
    }
    a, b = ([], []) if redact else _sides(group, tokenizer)
    return Change(
        "changed", group.cause, group.where, a, b, data=data, note=f"{facts}. {CAUSES[group.cause].advice}"
    )


def _sides(group: BreakGroup, tokenizer: Engine | None) -> Sides:
    if group.sides is None:
        return [], []
    token = group.example.token
    old, new = group.sides[0].whole, group.sides[1].prompt
    before, after = (
        slice(max(token - BEFORE, 0) * WIDTH, token * WIDTH),
        slice(token * WIDTH, (token + AFTER) * WIDTH),
    )
    return excerpts(unpack(new[before]), unpack(old[after]), unpack(new[after]), tokenizer, group.cause)
