"""A short excerpt of each side round a break."""

import difflib
import re

from mldiff import Piece
from mldiff.toolkit.tokenizer import Engine, spell

BEFORE, AFTER = 64, 96
"""The tokens to hand over on each side of the break. Far less is shown."""

_CHARACTERS = 60
_TOKENS = 4
_WORD = re.compile(r"<0x..>| ?[A-Za-z0-9]+|.", re.DOTALL)
_RESUMING_WORDS = 8

Sides = tuple[list[Piece], list[Piece]]


def excerpts(
    agreed: list[int], old: list[int], new: list[int], tokenizer: Engine | None, cause: str
) -> Sides:
    """`agreed` comes before the break, and `old` and `new` from it on. They are text if that shows it."""
    if tokenizer and tokenizer.pieces and cause not in ("retokenized", "media"):
        sides = _as_text(_words(agreed + old, tokenizer), _words(agreed + new, tokenizer))
        if sides:
            return sides
    return _as_tokens(agreed, old, new, tokenizer), _as_tokens(agreed, new, old, tokenizer)


def _words(ids: list[int], tokenizer: Engine) -> list[str]:
    pieces = (tokenizer.pieces.get(id_) or _label(id_, tokenizer).encode() for id_ in ids)
    return _WORD.findall(spell(b"".join(pieces)))


def _as_text(old: list[str], new: list[str]) -> Sides | None:
    start = next((index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    if start is None:
        return None
    before, old, new = "".join(old[:start]), old[start:], new[start:]
    # The sides are back in step at the first long run of equal words, or at one that ends them both.
    at_old, at_new, size = next(
        (a, b, size)
        for a, b, size in difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        if size >= _RESUMING_WORDS or (a + size, b + size) == (len(old), len(new))
    )
    if not size or max(len("".join(old[:at_old])), len("".join(new[:at_new]))) > _CHARACTERS:
        at_old, at_new, size = len(old), len(new), 0
    lead = [Piece(_shortened(before[::-1])[::-1], mark="context")] if before else []
    tail = [Piece(_shortened("".join(old[at_old : at_old + size])), mark="context")] if size else []
    changed_old, changed_new = _shortened("".join(old[:at_old])), _shortened("".join(new[:at_new]))
    return [*lead, Piece(changed_old), *tail], [*lead, Piece(changed_new), *tail]


def _shortened(text: str) -> str:
    return text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…"


def _as_tokens(
    agreed: list[int], rest: list[int], others: list[int], tokenizer: Engine | None
) -> list[Piece]:
    context = agreed[-_TOKENS:]
    changed = [len(context)] + [len(context) + n for n, id_ in enumerate(rest) if others[n : n + 1] != [id_]]
    return [
        Piece(
            _label(id_, tokenizer),
            str(id_) if tokenizer and id_ >= 0 else "",
            "changed" if position in changed else "context",
            (position, position + 1),
        )
        for position, id_ in enumerate(context + rest[:_TOKENS])
    ]


def _label(id_: int, tokenizer: Engine | None) -> str:
    if tokenizer is None:
        return str(id_)
    return "<media>" if id_ < 0 else tokenizer.label(id_)
