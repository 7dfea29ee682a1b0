"""Playing a log against one engine, one request at a time."""

import collections
import functools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from mldiff_plugins.prefix.cache.engines import IDEAL, Counts, Engine
from mldiff_plugins.prefix.cache.pool import Pool
from mldiff_plugins.prefix.cache.tree import EVICTED, Node, RadixTree
from mldiff_plugins.prefix.tokens import WIDTH, Tokens, common_tokens

_LEAST_SIMILARITY = 0.1


class Replay:
    """`reused` is what the engine reuses of each prompt, and `pool` what it could with room enough."""

    def __init__(self, log: Sequence[Tokens], engine: Engine) -> None:
        self.log = log
        self.engine = engine
        self.lengths = np.array([tokens.length for tokens in log], np.int64)
        self.pool = Pool(log, engine)
        self.reused = self._reused()

    @property
    def prefill(self) -> Counts:
        return self.lengths - self.reused

    @functools.cached_property
    def exact(self) -> Pool:
        """The matches token by token, free of the engine's rounding: breaks are found in these."""
        is_exact = self.engine.block == 1 and not self.engine.samples
        return self.pool if is_exact else Pool(self.log, IDEAL)

    def _reused(self) -> Counts:
        if self.engine.evicts == "slots":
            return self.pool.as_tokens(list(_slot_hits(self.log, self.engine)))
        if self.engine.capacity is None:
            return self.pool.possible
        if self.engine.evicts == "leaves":
            return self.pool.as_tokens(list(_leaf_hits(self.log, self.engine, self.engine.capacity)))
        return self.pool.reused(self.engine.capacity)


def before_media(sequence: bytes) -> bytes:
    media = np.flatnonzero(np.frombuffer(sequence, np.intc) < 0)
    return sequence[: media[0] * WIDTH] if media.size else sequence


def _leaf_hits(log: Sequence[Tokens], engine: Engine, capacity: int) -> Iterator[int]:
    unit = engine.block_bytes
    tree = RadixTree(unit, lambda number: engine.stored(log[number]))
    queues: dict[str, collections.OrderedDict[Node, None]] = collections.defaultdict(collections.OrderedDict)
    held: collections.Counter[str] = collections.Counter()
    for number, tokens in enumerate(log):
        sequence, queue = engine.stored(tokens), queues[tokens.model]
        path, shares = tree.add(number, (tokens.model, tokens.salt), sequence)
        found = sum(shares.values())
        yield found
        # A parent is queued after its children, so the oldest node is always a leaf.
        for node in reversed(path):
            queue[node] = None
            queue.move_to_end(node)
        held[tokens.model] += len(sequence) - found * unit
        while held[tokens.model] // unit * engine.block > capacity:
            leaf, _ = queue.popitem(last=False)
            leaf.last = EVICTED
            held[tokens.model] -= leaf.end - leaf.start


@attrs.define
class _Slot:
    last_used: int
    salt: str = ""
    sequence: bytes = b""


def _slot_hits(log: Sequence[Tokens], engine: Engine) -> Iterator[int]:
    count = min(engine.slots, len(log))
    room = None if engine.capacity is None else engine.capacity // engine.slots // engine.block * WIDTH
    # Of the slots that were never used, llama.cpp takes the last first.
    servers: dict[str, list[_Slot]] = collections.defaultdict(lambda: [_Slot(~n) for n in range(count)])
    for number, tokens in enumerate(log):
        prompt, slots = tokens.prompt, servers[tokens.model]
        matchable = prompt if engine.matches_media else before_media(prompt)
        found = [common_tokens(slot.sequence, matchable) * (slot.salt == tokens.salt) for slot in slots]
        chosen = found.index(max(found))
        if not prompt or found[chosen] * WIDTH / len(prompt) <= _LEAST_SIMILARITY:
            chosen = min(range(count), key=lambda index: slots[index].last_used)
        yield found[chosen]
        slots[chosen] = _Slot(number, tokens.salt, engine.stored(tokens)[:room])
