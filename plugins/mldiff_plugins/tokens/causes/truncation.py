"""Truncation as a cause of regions. An engine leaves it off, but a function may do it."""

import functools
import itertools
from collections.abc import Sequence

from mldiff.toolkit.tokenizer import Engine
from mldiff_plugins.tokens.causes.evidence import Sample
from mldiff_plugins.tokens.pair import Pair
from mldiff_plugins.tokens.probes import letters


def applied_reproducer(pair: Pair, samples: Sequence[Sample]) -> str | None:
    """If a function has no tokens for one end of the documents, a text past which its ids stop growing."""
    for place, engine in enumerate((pair.a.tokenizer, pair.b.tokenizer)):
        is_lacking = all(s.text and (s.opens or s.closes) and not s.ids[place] for s in samples)
        if is_lacking and engine and not engine.family and (limit := _most_ids(engine)):
            text = letters(limit + 1)
            return text if len(pair.compare([text])) else None
    return None


@functools.lru_cache(maxsize=2)
def _most_ids(engine: Engine) -> int | None:
    lengths = (len(engine.encode(letters(1 << power), False)) for power in range(3, 16, 2))
    return next((shorter for shorter, longer in itertools.pairwise(lengths) if shorter == longer), None)
