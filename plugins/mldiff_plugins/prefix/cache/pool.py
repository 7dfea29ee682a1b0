"""An LRU cache of blocks at every size at once, by Mattson's stack distances."""

import functools
from collections.abc import Sequence

import numpy as np

from mldiff_plugins.prefix.cache.engines import Counts, Engine
from mldiff_plugins.prefix.cache.tree import RadixTree
from mldiff_plugins.prefix.tokens import Tokens

NOBODY = -1


class Pool:
    """One pass over a log. Each model has a cache of its own.

    `possible` is what each request reuses if nothing is evicted, and `earlier` is the latest request
    that shares that much with it.
    """

    def __init__(self, log: Sequence[Tokens], engine: Engine) -> None:
        self._log = log
        self._block = engine.block
        self._most = engine.most_reusable(log)
        self._sizes: list[int] = []
        # For each request, the blocks that it shares with each request that used them last, head first.
        self._shares: list[dict[int, int]] = []
        unit = engine.block_bytes
        tree = RadixTree(unit, lambda number: engine.stored(log[number]))
        for number, tokens in enumerate(log):
            sequence = engine.stored(tokens)
            self._shares.append(tree.add(number, (tokens.model, tokens.salt), sequence)[1])
            self._sizes.append(len(sequence) // unit)
        self.possible = self.as_tokens([sum(shares.values()) for shares in self._shares])
        self.earlier = [next(reversed(shares), NOBODY) for shares in self._shares]

    def as_tokens(self, blocks: Sequence[int] | Counts) -> Counts:
        """What each request reuses if it finds so many blocks cached."""
        return np.minimum(np.asarray(blocks, np.int64) * self._block, self._most)

    def reused(self, capacity: int) -> Counts:
        requests, blocks, ahead = self._stack
        kept = np.clip(min(capacity // self._block, 1 << 62) - ahead, 0, blocks)
        return self.as_tokens(np.bincount(requests, kept, len(self._log)).astype(np.int64))

    @property
    def sufficient_capacity(self) -> int:
        """A size at which nothing that is needed again is evicted."""
        _, blocks, ahead = self._stack
        return int((blocks + ahead).max(initial=0)) * self._block

    @functools.cached_property
    def _stack(self) -> Counts:
        """For each share: its request, its blocks, and the blocks above it in the LRU stack."""
        # The stack is ordered by the request that used each block last, and head first within a request.
        # So above a share lie just the blocks that later requests still own.
        # Taking the models one after another keeps their stacks apart.
        order = sorted(range(len(self._log)), key=lambda number: self._log[number].model)
        positions = np.argsort(order).tolist()
        owned, rows = _Totals(len(order)), []
        for position, number in enumerate(order):
            for user, blocks in reversed(self._shares[number].items()):
                rows += [number, blocks, owned.after(positions[user])]
                owned.add(positions[user], -blocks)
            owned.add(position, self._sizes[number])
        return np.array(rows, np.int64).reshape(-1, 3).T


class _Totals:
    """A Fenwick tree that sums from a position to the end."""

    def __init__(self, length: int) -> None:
        self._sums = [0] * (length + 1)

    def add(self, position: int, amount: int) -> None:
        sums, index = self._sums, position + 1
        while index:
            sums[index] += amount
            index &= index - 1

    def after(self, position: int) -> int:
        sums, index, total = self._sums, position + 2, 0
        end = len(sums)
        while index < end:
            total += sums[index]
            index += index & -index
        return total
