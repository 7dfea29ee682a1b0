"""One change as lines: what and where, A above B, then the note and the reproducer."""

import itertools
from collections.abc import Iterator

from mldiff import Change
from mldiff.toolkit.figures import SIGNS
from mldiff.toolkit.sides import Placed, Sides, is_text, line_up
from mldiff.toolkit.visible import display_width, pad, visible, wrap
from mldiff_plugins.text.terminal import Terminal

INDENT = 4
_MARGIN = INDENT + len("A  ")
_SIDES = (("A", "removed"), ("B", "added"))
_BRIEF_PIECES, _FULL_PIECES = 24, 400
_BRIEF_CHARACTERS, _FULL_CHARACTERS = 160, 2000
_SHORTEST_EXCERPT = 6

# A piece of a line and its style.
_Run = tuple[str, str]


def change_lines(change: Change, terminal: Terminal, *, brief: bool) -> list[str]:
    """A `brief` row shows less of very long sides."""
    pieces, characters = (_BRIEF_PIECES, _BRIEF_CHARACTERS) if brief else (_FULL_PIECES, _FULL_CHARACTERS)
    lines, used = _heading(change, terminal)
    if is_text(change):
        sides = _fitted(change, terminal, pieces)
        lines += _stacked(sides, terminal)
    else:
        sides = line_up(change, pieces=pieces, characters=characters)
        a, b = (", ".join(_value(placed, sides, terminal) for placed in side) for side in (sides.a, sides.b))
        arrow = f" {terminal.arrow} " if a and b else ""
        one_sided_change = change.op == "changed" and not arrow
        if not one_sided_change and used + 2 + display_width(a + arrow + b) <= terminal.width:
            lines[-1] += f"  {terminal.paint(a, 'removed')}{arrow}{terminal.paint(b, 'added')}".rstrip()
        else:
            for (name, style), text in zip(_SIDES, (a, b), strict=True):
                lines += _labelled(name, text, style, terminal)
    lines += terminal.paragraph(sides.left_out, _MARGIN, "dim")
    lines += terminal.paragraph(change.note, INDENT)
    if change.snippet is not None:
        snippet = visible(change.snippet[: 2 * characters], ascii_only=terminal.ascii_only)
        cut = f"{terminal.ellipsis} (cut short)" if len(change.snippet) > 2 * characters else ""
        lines += _labelled("reproducer", snippet + cut or '""', "bold", terminal)
    return lines


def _heading(change: Change, terminal: Terminal) -> tuple[list[str], int]:
    """The lines that say what and where, and the width of the last."""
    kind = terminal.fit(change.kind, terminal.width // 2)
    start = f"  {terminal.paint(f'{SIGNS[change.op]} {kind}', change.op)}"
    used = INDENT + display_width(kind)
    if not change.where:
        return [start], used
    first, *rest = wrap(terminal.prose(change.where), terminal.width - used - 2)
    lines = [f"{start}  {first}", *(" " * (used + 2) + line for line in rest)]
    return lines, used + 2 + display_width([first, *rest][-1])


def _labelled(label: str, text: str, style: str, terminal: Terminal) -> list[str]:
    margin = INDENT + len(label) + 2
    lines = wrap(text, terminal.width - margin) if text else []
    starts = itertools.chain(
        [f"{' ' * INDENT}{terminal.paint(label, 'dim')}  "], itertools.repeat(" " * margin)
    )
    return [start + terminal.paint(line, style) for start, line in zip(starts, lines, strict=False)]


def _text(placed: Placed, sides: Sides, terminal: Terminal) -> str:
    shown = visible(placed.text, ascii_only=terminal.ascii_only, spelt=sides.spelt)
    return terminal.ellipsis * placed.cut_before + shown + terminal.ellipsis * placed.cut_after


def _value(placed: Placed, sides: Sides, terminal: Terminal) -> str:
    note = f" ({terminal.fit(placed.piece.note, terminal.width)})" if placed.piece.note else ""
    return (_text(placed, sides, terminal) or '""') + note


def _fitted(change: Change, terminal: Terminal, pieces: int) -> Sides:
    """The sides with their pieces cut so that each fits a line, and a few long ones share a line."""
    room = terminal.width - _MARGIN - 2
    few = max(len(change.a), len(change.b)) <= 3
    characters = room
    while True:
        sides = line_up(change, pieces=pieces, characters=characters)
        widths = [[display_width(_text(placed, sides, terminal)) for placed in side] for side in sides[:2]]
        widest = [max(column) for column in itertools.zip_longest(*widths, fillvalue=0)]
        if (sum(widest) + 2 if few else max(widest)) <= room or characters == 1:
            return sides
        few = few and characters > 3 * _SHORTEST_EXCERPT
        characters = characters * 7 // 8 or 1


def _stacked(sides: Sides, terminal: Terminal) -> Iterator[str]:
    """A above B, pieces that start together starting in one column, and their notes to the right."""
    room = terminal.width - _MARGIN
    starting = [{placed.start: placed for placed in side} for side in sides[:2]]
    rows = [_Row(style, terminal) for _, style in _SIDES]
    for column in sorted({*starting[0], *starting[1]}):
        here = [(side, found[column]) for side, found in enumerate(starting) if column in found]
        texts = [_text(placed, sides, terminal) for _, placed in here]
        start = max(row.used if row.stop <= column else row.last_start + 1 for row in rows)
        if start and start + max(map(display_width, texts)) + 2 > room:
            yield from _finished(rows, terminal)
            rows, start = [_Row(style, terminal) for _, style in _SIDES], 0
        fenced = any(placed.piece.mark != "context" for _, placed in here) or any(row.open for row in rows)
        for (side, placed), text in zip(here, texts, strict=True):
            rows[side].add(placed, text, start, fenced)
    yield from _finished(rows, terminal)


class _Row:
    """One side's line as it fills. Bars fence the pieces that differ; context runs on as plain text."""

    def __init__(self, style: str, terminal: Terminal) -> None:
        self.style, self.terminal = style, terminal
        self.line = ""
        self.notes: list[str] = []
        self.used = self.last_start = self.stop = 0
        self.open = False

    def add(self, placed: Placed, text: str, start: int, fenced: bool) -> None:
        mark, paint = placed.piece.mark, self.terminal.paint
        bar = self.terminal.bar if fenced else ""
        style = {"context": "dim", "special": "special"}.get(mark, self.style)
        self.line += " " * (start - self.used) + paint(bar, "dim") + paint(text, style)
        self.last_start, self.used = start, start + len(bar) + display_width(text)
        self.stop, self.open = placed.stop, mark != "context"
        if placed.piece.note and self.open:
            self.notes.append(placed.piece.note)

    def close(self, end: int) -> str:
        bar = self.terminal.paint(self.terminal.bar, "dim") if self.open else " "
        return self.line + " " * (end - self.used) + bar


def _finished(rows: list[_Row], terminal: Terminal) -> Iterator[str]:
    end = max(row.used for row in rows)
    notes = [terminal.prose(" ".join(row.notes)) for row in rows]
    beside = _MARGIN + end + 3 + max(map(display_width, notes)) <= terminal.width
    for (name, _), row, note in zip(_SIDES, rows, notes, strict=True):
        tail = f"  {terminal.paint(note, 'dim')}" if beside else ""
        yield f"{pad('', INDENT)}{terminal.paint(name, 'dim')}  {row.close(end)}{tail}".rstrip()
    # Notes that do not fit are worth lines of their own only if nothing else tells the sides apart.
    texts = [row.line.replace(terminal.paint("x", row.style).partition("x")[0] or "\0", "") for row in rows]
    if not beside and texts[0] == texts[1] and notes[0] != notes[1]:
        for (name, _), note in zip(_SIDES, notes, strict=True):
            yield from _labelled(name, note, "dim", terminal)
