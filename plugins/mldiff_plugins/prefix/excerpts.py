"""A few tokens of each side round a break."""

import difflib
from collections.abc import Sequence

from mldiff import Piece
from mldiff.toolkit.tokenizer import Engine, spell

BEFORE, AFTER = 20, 40
_CHANGED, _RESUMED, _IDS_SHOWN = 20, 6, 4

Sides = tuple[list[Piece], list[Piece]]


def excerpts(
    agreed: list[int], old: list[int], new: list[int], tokenizer: Engine | None, *, as_tokens: bool
) -> Sides:
    """`agreed` comes before the break, and `old` and `new` from it on. They are text unless `as_tokens`."""
    if as_tokens or tokenizer is None or not tokenizer.pieces:
        return _tokens(agreed, old, tokenizer), _tokens(agreed, new, tokenizer)
    blocks = difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    # The sides are back in step at the first long run of equal tokens, or at one that ends them both.
    resumed = (
        block
        for block in blocks
        if block.size >= _RESUMED or (block.a + block.size, block.b + block.size) == (len(old), len(new))
    )
    at_old, at_new, size = next(resumed)
    if not size:
        at_old = at_new = _CHANGED
    context = Piece(_text(agreed, tokenizer), mark="context")
    after = [Piece(_text(old[at_old : at_old + min(size, 8)], tokenizer), mark="context")] if size else []
    return (
        [context, Piece(_text(old[:at_old], tokenizer)), *after],
        [context, Piece(_text(new[:at_new], tokenizer)), *after],
    )


def _text(ids: Sequence[int], tokenizer: Engine) -> str:
    return spell(b"".join(tokenizer.pieces.get(id_) or _label(id_, tokenizer).encode() for id_ in ids))


def _tokens(agreed: list[int], rest: list[int], tokenizer: Engine | None) -> list[Piece]:
    context = agreed[-_IDS_SHOWN:]
    return [
        Piece(
            _label(id_, tokenizer),
            str(id_) if tokenizer and id_ >= 0 else "",
            "context" if position < len(context) else "changed",
            (position, position + 1),
        )
        for position, id_ in enumerate(context + rest[:_IDS_SHOWN])
    ]


def _label(id_: int, tokenizer: Engine | None) -> str:
    if tokenizer is None:
        return str(id_)
    return "<media>" if id_ < 0 else tokenizer.label(id_)
