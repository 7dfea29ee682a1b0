"""Sharing one screen among the sections: findings first, then figures, then what only comments."""

import math
from collections.abc import Iterator

from mldiff import Section

# A section this short is a summary, such as the causes, and is worth showing whole.
_SHORT_SECTION = 12
_SAMPLE_ROWS = 3


class Blocks:
    """Blocks of lines, which are drawn only when their turn comes and are taken in order."""

    def __init__(self, blocks: Iterator[list[str]]) -> None:
        self._blocks = blocks
        self._next: list[str] | None = None
        self.lines: list[str] = []
        self.taken = 0

    def take(self, up_to: int, room: float) -> int:
        """Take blocks while there are fewer than `up_to` and they fit. Returns the lines used."""
        before = len(self.lines)
        while self.taken < up_to:
            self._next = self._next or next(self._blocks, None)
            if not self._next or len(self.lines) - before + len(self._next) > room:
                break
            self.lines += self._next
            self._next = None
            self.taken += 1
        return len(self.lines) - before


class Share:
    """The part of a section that is on the screen. Its `heading` lines count once it is `shown`."""

    def __init__(self, section: Section, heading: int, rows: Blocks, figures: Blocks) -> None:
        self.section, self.heading, self.rows, self.figures = section, heading, rows, figures
        # With no rows, the note is what the section has to say.
        self.shown = bool(section.note and not section.total)

    def take(self, blocks: Blocks, up_to: int, room: float) -> int:
        entry = 0 if self.shown else self.heading
        used = blocks.take(up_to, room - entry)
        self.shown = self.shown or used > 0
        return used and used + entry


# A share may take from these blocks of its own until it has this many.
_Turn = tuple[Share, Blocks, int]


def share_screen(shares: list[Share], room: int) -> None:
    """Fill each share. The first section, and the first that decides, get a row even with no room."""
    deciding = [share for share in shares if share.section.decides and share.section.total]
    # Sections that do not decide lead if they come before one that does, as causes do, and else trail.
    split = shares.index(deciding[-1]) + 1 if deciding else 1
    room -= sum(share.heading for share in shares if share.shown)
    room -= sum(share.take(share.rows, 1, math.inf) for share in shares[:1] + deciding[:1])
    for share, blocks, up_to in _turns(shares[:split], shares[split:], room):
        room -= share.take(blocks, up_to, room)


def _turns(leading: list[Share], trailing: list[Share], room: int) -> Iterator[_Turn]:
    """In order of importance."""
    first = leading[:1]
    yield from _rows_in_turn(first, _SAMPLE_ROWS)
    yield from map(_opening, leading)
    yield from _rows_in_turn([share for share in first if not share.section.figures], _SHORT_SECTION // 2)
    yield from _rows_in_turn([s for s in leading if s.section.total <= _SHORT_SECTION], _SHORT_SECTION)
    yield from _rows_in_turn(leading, _SAMPLE_ROWS)
    yield from ((share, share.figures, 1) for share in first)
    yield from _rows_in_turn(trailing[:1], _SHORT_SECTION // 2)
    yield from map(_opening, trailing)
    yield from _rows_in_turn(trailing, _SAMPLE_ROWS)
    yield from _rows_in_turn(first, _SHORT_SECTION)
    yield from ((share, share.figures, len(share.section.figures)) for share in leading + trailing)
    # The first section may fill the screen. More rows of another that cannot be shown whole are only noise.
    for shares in (leading, trailing):
        yield from _rows_in_turn([s for s in shares if s in first or s.section.total <= room], room)


def _opening(share: Share) -> _Turn:
    return share, share.rows if share.section.total else share.figures, 1


def _rows_in_turn(shares: list[Share], up_to: int) -> Iterator[_Turn]:
    return ((share, share.rows, rows) for rows in range(1, up_to + 1) for share in shares)
