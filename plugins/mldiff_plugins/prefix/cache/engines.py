"""The rule by which each engine reuses a prompt."""

from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from mldiff import InputError
from mldiff_plugins.prefix.options import PrefixOptions
from mldiff_plugins.prefix.tokens import WIDTH, Tokens

Counts = NDArray[np.int64]
TRACE_BLOCK_TOKENS = 512


@attrs.frozen
class Engine:
    """`block` is the tokens that are matched as one, and in a `trace` one id stands for them all.

    A server `samples`: it needs logits, so it computes the prompt's last token again, and it never feeds
    back the last token of a reply. A `paged` one keeps and reuses only full blocks.
    """

    name: str
    rule: str
    leaves_out: str
    evicts: Literal["blocks", "leaves", "slots"] = "blocks"
    samples: bool = True
    paged: bool = False
    matches_media: bool = True
    block: int = 1
    capacity: int | None = None
    slots: int = 1
    trace: bool = False

    @property
    def block_bytes(self) -> int:
        return WIDTH if self.trace else WIDTH * self.block

    def stored(self, tokens: Tokens) -> bytes:
        """The whole blocks that a request leaves in the cache."""
        if self.trace:
            return tokens.prompt[: tokens.length // self.block * WIDTH if self.paged else None]
        sequence = tokens.computed if self.samples else tokens.whole
        return sequence[: len(sequence) - len(sequence) % self.block_bytes]

    def most_reusable(self, log: Sequence[Tokens]) -> Counts:
        """The tokens of each prompt that would be reused if all of it were cached."""
        lengths = np.array([tokens.length for tokens in log], np.int64)
        most = np.maximum(lengths - self.samples, 0)
        return most if self.trace and not self.paged else most // self.block * self.block

    def describe(self) -> str:
        size = "unlimited" if self.capacity is None else f"{self.capacity:,} tokens"
        settings = [f"cache {size}"]
        if self.block > 1:
            settings.append(f"blocks of {self.block}")
        if self.name == "llama.cpp":
            settings.append(f"slots: {self.slots}")
        return f"Engine {self.name} ({', '.join(settings)}) reuses {self.rule}. Left out: {self.leaves_out}."


IDEAL = Engine(
    "ideal",
    "the longest prefix shared with any earlier prompt and its logged reply",
    "concurrency, expiry and routing",
    samples=False,
)
ENGINES = (
    IDEAL,
    Engine(
        "litert",
        "the prefix shared with its one session, up to the first media",
        "further sessions",
        evicts="slots",
        samples=False,
        matches_media=False,
    ),
    Engine(
        "vllm",
        "the cached prefix, short of the last token, in full blocks; it evicts by LRU, tail blocks first",
        "concurrency, sliding-window and hybrid layers, offloading",
        paged=True,
        block=64,
    ),
    Engine(
        "sglang",
        "the cached prefix, short of the last token, in full pages; it evicts whole leaves by LRU",
        "concurrency, cache-aware scheduling, the hierarchical cache",
        evicts="leaves",
        paged=True,
    ),
    Engine(
        "llama.cpp",
        "the prefix shared with one slot, short of the last token: the most similar above 0.1, else LRU",
        "concurrency, --cache-reuse, and the RAM cache, which is on by default and adds hits",
        evicts="slots",
    ),
)


def chosen_engine(options: PrefixOptions, *, trace: bool) -> Engine:
    engine = next(known for known in ENGINES if known.name == options.engine)
    if options.slots is not None and engine.name != "llama.cpp":
        raise InputError(f"--slots is for --engine llama.cpp; {engine.name} has none")
    if options.block_size is not None and engine.evicts == "slots" and not trace:
        raise InputError(f"--block-size does not apply to {engine.name}, which matches single tokens")
    return attrs.evolve(
        engine,
        block=options.block_size or (TRACE_BLOCK_TOKENS if trace else engine.block),
        capacity=options.capacity,
        slots=options.slots or 1,
        trace=trace,
        matches_media=engine.matches_media or trace,
    )
