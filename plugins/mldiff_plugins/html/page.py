"""Putting the page together. With no limit, it holds as much as fits a file that is quick to open."""

import math
from collections.abc import Iterable, Iterator

import attrs
from markupsafe import escape

from mldiff import Change, Report, Section
from mldiff.toolkit.fitting import has_content, size, tally, within
from mldiff.toolkit.sides import line_up
from mldiff.toolkit.visible import printable
from mldiff_plugins.html.templating import macros

_OPEN_ROWS = 10
_OPEN_DIAGRAMS = 3
_PIECES, _CHARACTERS, _CONTEXT = 120, 600, 60
_LINKED_SECTIONS = 12


@attrs.frozen
class _Budget:
    """The rows in a section, and the bytes in all sections together."""

    rows: int
    bytes: float


_PAGE = _Budget(200, 3_000_000)
_FRAME = _Budget(50, 500_000)


def page_parts(report: Report, limit: int | None, *, embedded: bool = False) -> Iterator[str]:
    budget = _Budget(limit, math.inf) if limit is not None else _FRAME if embedded else _PAGE
    names = _anchors(report.sections)
    drawn = [(name, s) for name, s in zip(names, report.sections, strict=True) if has_content(s)]
    page = macros("page")
    top = page.top(report, drawn[:_LINKED_SECTIONS], embedded)
    yield top
    room, written = budget.bytes - size([top]), 0
    while written < len(drawn) and room > 0:
        share = _Budget(budget.rows, room / (len(drawn) - written))
        for part in _section_parts(*drawn[written], share, embedded):
            room -= size([part])
            yield part
        written += 1
    empty = [s for s in report.sections if not has_content(s)]
    yield page.bottom(empty, len(drawn) - written)


def frame_parts(report: Report, limit: int | None) -> Iterator[str]:
    """The page in a frame, where neither its styles nor its ids can meet those outside.

    The line before it is for viewers that strip frames; the page's script hides it.
    """
    title = escape(printable(f"{report.verdict}: {report.headline}"))
    yield f'<p>{title}</p><iframe title="{title}" width="100%" height="600" style="border:0" srcdoc="'
    for part in page_parts(report, limit, embedded=True):
        yield escape(str(part))
    yield '"></iframe>\n'


def _anchors(sections: Iterable[Section]) -> Iterator[str]:
    """An element id for each section: its own id, unless that is taken or would not be safe in a link."""
    taken = set()
    for number, section in enumerate(sections, 1):
        usable = section.id.isascii() and section.id.isidentifier() and len(section.id) < 50
        yield section.id if usable and section.id not in taken else f"section.{number}"
        taken.add(section.id)


def _section_parts(name: str, section: Section, budget: _Budget, embedded: bool) -> Iterator[str]:
    page = macros("page")
    changes = section.changes[: budget.rows]
    rows: Iterable[str] = (_row(change, name, n, embedded) for n, change in enumerate(changes, 1))
    figures = within((macros("figures").figure(f, budget.rows) for f in section.figures), budget.bytes / 2)
    shown = len(changes)
    if budget.bytes < math.inf:
        rows = within(rows, budget.bytes - size(figures))
        shown = len(rows)
    yield page.section_top(name, section, tally(section, shown))
    for index, row in enumerate(rows):
        if index == _OPEN_ROWS:
            yield page.fold(shown - index)
        yield row
    yield page.section_bottom(section, shown, shown > _OPEN_ROWS, figures)


def _row(change: Change, section: str, number: int, embedded: bool) -> str:
    sides = line_up(change, pieces=_PIECES, characters=_CHARACTERS, context=_CONTEXT)
    return str(macros("page").row(change, sides, section, number, number <= _OPEN_DIAGRAMS, embedded))
