"""The sides of a change in plain text, A above B. Bars fence the pieces that differ,
and a space parts two pieces of context.

in│·2024    │·we
in│·│2│0│2│4│·we
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from mldiff import Change
from mldiff.toolkit.sides import Placed, Sides, line_up
from mldiff.toolkit.visible import BAR, display_width, printable, visible

# Sides of this few pieces are cut to share one line, so long as each piece keeps this many characters.
_FEW_PIECES, _SHORTEST_EXCERPT = 3, 20


class Line(NamedTuple):
    """Runs of text, each with its piece's mark or "" for what lies between, and the pieces' notes."""

    runs: list[tuple[str, str]]
    notes: str

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.runs)


def stack(
    change: Change, *, width: int, pieces: int, ascii_only: bool = False
) -> tuple[list[tuple[Line, Line]], str]:
    """Pairs of equally wide lines, for A and for B, and a phrase for the pieces left out."""
    sides = _fitted(change, width - 2, pieces, ascii_only)
    return list(_pairs(sides, width, ascii_only)), sides.left_out


def value_lists(sides: Sides, *, ascii_only: bool = False) -> tuple[str, str]:
    """Sides that are values and not text, each as "first (note), second"."""

    def value(placed: Placed, fence: str) -> str:
        note = f" ({printable(placed.piece.note, ascii_only=ascii_only)})" if placed.piece.note else ""
        return (fence + _shown(placed, sides, ascii_only) + fence or '""') + note

    def lists(fence: str) -> tuple[str, str]:
        a, b = (", ".join(value(placed, fence) for placed in side) for side in (sides.a, sides.b))
        return a, b

    # A comma or a bracket within a value can make different lists read alike.
    a, b = lists("")
    return (a, b) if a != b or sides.a == sides.b else lists("|" if ascii_only else BAR)


def _shown(placed: Placed, sides: Sides, ascii_only: bool) -> str:
    ellipsis = "..." if ascii_only else "…"
    text = visible(placed.text, ascii_only=ascii_only, spelt=sides.spelt)
    return ellipsis * placed.cut_before + text + ellipsis * placed.cut_after


def _fitted(change: Change, room: int, pieces: int, ascii_only: bool) -> Sides:
    """A character may take ten cells once it is visible, so the cut is found by trying."""
    characters = room
    while True:
        sides = line_up(change, pieces=pieces, characters=characters, context=characters // 2 + 1)
        widths = ([display_width(_shown(p, sides, ascii_only)) for p in side] for side in (sides.a, sides.b))
        widest = [max(pair) for pair in itertools.zip_longest(*widths, fillvalue=0)]
        one_line = len(widest) <= _FEW_PIECES and characters > _SHORTEST_EXCERPT
        needed = sum(widest) + 2 if one_line else max(widest, default=0)
        if needed <= room or characters == 1:
            return sides
        characters = max(characters * 7 // 8, 1)


def _pairs(sides: Sides, width: int, ascii_only: bool) -> Iterator[tuple[Line, Line]]:
    bar = "|" if ascii_only else BAR
    starting = [{placed.start: placed for placed in side} for side in (sides.a, sides.b)]
    rows = _Row(), _Row()
    for column in sorted({*starting[0], *starting[1]}):
        here = {side: found[column] for side, found in enumerate(starting) if column in found}
        texts = {side: _shown(placed, sides, ascii_only) for side, placed in here.items()}
        start = max(row.room_from(column) for row in rows)
        if start and start + max(map(display_width, texts.values())) + 2 > width:
            yield _closed(rows, bar, ascii_only)
            rows, start = (_Row(), _Row()), 0
        fenced = any(p.piece.mark != "context" for p in here.values()) or any(row.open for row in rows)
        for side, placed in here.items():
            rows[side].add(placed, texts[side], start, bar if fenced else " " * bool(start))
    yield _closed(rows, bar, ascii_only)


class _Row:
    """One side's line as it fills."""

    def __init__(self) -> None:
        self.runs: list[tuple[str, str]] = []
        self.notes: list[str] = []
        self.used = self._last_start = self.stop = 0
        self.open = False

    def room_from(self, column: int) -> int:
        """The first cell for a piece at `column`: past this side's last piece, unless that spans on."""
        return self.used if self.stop <= column else self._last_start + 1

    def add(self, placed: Placed, text: str, start: int, fence: str) -> None:
        self.runs += [(" " * (start - self.used) + fence, ""), (text, placed.piece.mark)]
        self.used, self._last_start = start + len(fence) + display_width(text), start
        self.stop, self.open = placed.stop, placed.piece.mark != "context"
        if placed.piece.note and self.open:
            self.notes.append(placed.piece.note)


def _closed(rows: tuple[_Row, _Row], bar: str, ascii_only: bool) -> tuple[Line, Line]:
    end = max(row.used for row in rows)
    in_step = rows[0].stop == rows[1].stop

    def line(row: _Row) -> Line:
        gap, fence = " " * (end - row.used), bar if row.open else " "
        ending = gap + fence if in_step else fence + gap
        return Line([*row.runs, (ending, "")], printable(" ".join(row.notes), ascii_only=ascii_only))

    return line(rows[0]), line(rows[1])
