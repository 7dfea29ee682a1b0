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


def share_screen(shares: list[Share], room: int) -> None:
    # Sections that do not decide lead if they come before one that does, as causes do, and else trail.
    deciding = [index for index, share in enumerate(shares) if share.section.decides and share.section.total]
    split = deciding[-1] + 1 if deciding else 1
    leading, trailing = shares[:split], shares[split:]
    room -= sum(share.heading for share in shares if share.shown)
    room -= sum(share.take(share.rows, 1, math.inf) for share in leading)
    summaries = [
        s
        for s in leading
        if s.section.total <= _SHORT_SECTION or not (s.section.decides or s.section.figures)
    ]
    turns = [
        *((s, s.rows, n) for n in range(2, _SHORT_SECTION + 1) for s in summaries),
        *((s, s.rows, n) for n in range(2, _SAMPLE_ROWS + 1) for s in leading),
        *((s, s.figures, 1) for s in leading[:1]),
        *((s, s.figures if not s.section.total else s.rows, 1) for s in trailing),
        *((s, s.rows, n) for n in range(2, _SAMPLE_ROWS + 1) for s in trailing),
        *((s, s.rows, _SHORT_SECTION) for s in leading[:1]),
        *((s, s.figures, len(s.section.figures)) for s in shares),
        *(
            (s, s.rows, n)
            for group in (leading, trailing)
            for n in range(room + _SHORT_SECTION)
            for s in group
        ),
    ]
    for share, blocks, up_to in turns:
        room -= share.take(blocks, up_to, room)
