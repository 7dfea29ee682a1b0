"""Truncation as a cause: stored in a tokenizer, where it is left off, or done by a function."""

import functools
import itertools
import string
from collections.abc import Sequence

from mldiff.toolkit.tokenizer import Engine
from mldiff_plugins.tokens.causes.evidence import Sample
from mldiff_plugins.tokens.pair import Pair

_MOST_WORDS = 1 << 18


@functools.lru_cache(maxsize=8)
def stored_reproducer(a: Engine, b: Engine, special_tokens: bool) -> str | None:
    """A text that the two sides' stored truncation cuts differently, if there is one of sensible length."""
    rules = [x.truncation and (x.truncation["max_length"], x.truncation.get("direction")) for x in (a, b)]
    if rules[0] == rules[1] or not (a.pieces and b.pieces):
        return None
    limit, engine = min(
        ((rule[0], x) for rule, x in zip(rules, (a, b), strict=True) if rule), key=lambda x: x[0]
    )
    text = _letters(min(max(limit + 1 - len(engine.encode("", special_tokens)), 1), _MOST_WORDS))
    return text if len(engine.encode(text, special_tokens)) > limit else None


def applied_reproducer(pair: Pair, samples: Sequence[Sample]) -> str | None:
    """If a function has no tokens for one end of the documents, a text past which its ids stop growing."""
    for place, engine in enumerate((pair.a.tokenizer, pair.b.tokenizer)):
        is_lacking = all(s.text and (s.opens or s.closes) and not s.ids[place] for s in samples)
        if is_lacking and engine and not engine.family and (limit := _most_ids(engine)):
            text = _letters(limit + 1)
            return text if len(pair.compare([text])) else None
    return None


@functools.lru_cache(maxsize=2)
def _most_ids(engine: Engine) -> int | None:
    lengths = (len(engine.encode(_letters(1 << power), False)) for power in range(3, 16, 2))
    return next((shorter for shorter, longer in itertools.pairwise(lengths) if shorter == longer), None)


def _letters(count: int) -> str:
    return " ".join(itertools.islice(itertools.cycle(string.ascii_lowercase), count))
