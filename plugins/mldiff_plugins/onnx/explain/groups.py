"""A change that is repeated in many places is one row, with a place that describes them all."""

import itertools
import re
from collections.abc import Hashable, Iterable, Sequence, Sized
from typing import Literal, TypeVar

T = TypeVar("T")

_WORD = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_WILDCARDS = re.compile(r"\*+")
_TELLING = re.compile(r"[^\W\d_]{3}")


def grouped(keyed: Iterable[tuple[Hashable, T]]) -> list[list[T]]:
    """The largest group first, and otherwise in the order given."""
    groups: dict[Hashable, list[T]] = {}
    for key, member in keyed:
        groups.setdefault(key, []).append(member)
    return sorted(groups.values(), key=len, reverse=True)


def op_between(a: Sized, b: Sized) -> Literal["changed", "added", "removed"]:
    """A row's op, from what it has on each side."""
    return "added" if not a else "changed" if b else "removed"


def common_name(names: Sequence[str]) -> str:
    """A place for a whole group, and not its first member, so `--ignore` cannot hide more than it says."""
    return common_pattern(names) or f"{len(names):,} places"


def common_pattern(names: Sequence[str]) -> str:
    """A glob that every name fits, as in `/layer.*/Add`, or nothing if they have too little in common."""
    words = [_WORD.findall(name) for name in dict.fromkeys(names)]
    if len(words) == 1:
        return names[0]
    if len(set(map(len, words))) == 1:
        shared = [held[0] if len(set(held)) == 1 else "*" for held in zip(*words, strict=True)]
    else:
        start = _shared_start(words)
        shared = [*start, "*", *reversed(_shared_start([held[len(start) :][::-1] for held in words]))]
    pattern = _WILDCARDS.sub("*", "".join(shared))
    return pattern if _TELLING.search(pattern) else ""


def _shared_start(words: list[list[str]]) -> list[str]:
    columns = itertools.takewhile(lambda held: len(set(held)) == 1, zip(*words, strict=False))
    return [held[0] for held in columns]
