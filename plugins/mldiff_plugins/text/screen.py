"""Sharing one screen among the sections: findings first, then figures, then what only comments."""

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
    """The part of a section that is on the screen."""

    def __init__(self, section: Section, rows: Iterator[list[str]], figures: Iterator[list[str]]) -> None:
        self.section, self.rows, self.figures = section, Blocks(rows), Blocks(figures)


def share_screen(shares: list[Share], room: int) -> None:
    # Sections that do not decide lead if they come before one that does, as causes do, and else trail.
    deciding = [index for index, share in enumerate(shares) if share.section.decides and share.section.total]
    split = deciding[-1] + 1 if deciding else 1
    leading, trailing = shares[:split], shares[split:]
    for share in leading:
        room -= share.rows.take(1, float("inf"))
    turns = [
        *((s.rows, n) for n in range(2, _SHORT_SECTION + 1) for s in leading if _is_summary(s, shares)),
        *((share.rows, n) for n in range(2, _SAMPLE_ROWS + 1) for share in leading),
        *((share.figures, 1) for share in leading),
        *((share.rows, n) for n in range(1, _SAMPLE_ROWS + 1) for share in trailing),
        *((share.figures, len(share.section.figures)) for share in shares),
        *((share.rows, n) for group in (leading, trailing) for n in range(room + 2) for share in group),
    ]
    for blocks, up_to in turns:
        room -= blocks.take(up_to, room)


def _is_summary(share: Share, shares: list[Share]) -> bool:
    return share is shares[0] or share.section.total <= _SHORT_SECTION
