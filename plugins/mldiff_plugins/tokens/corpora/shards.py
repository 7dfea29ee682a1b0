"""Shards: the units of work. They depend on the corpus alone, never on the number of workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import attrs

from mldiff import InputError

SHARD_BYTES = 1 << 19
# What a document costs beyond its bytes, so that millions of tiny ones do not fall into one shard.
_DOCUMENT_OVERHEAD = 16

T = TypeVar("T")


@attrs.frozen
class Documents:
    """Texts, and for a side that cannot be run, the ids that it gave for each."""

    texts: Sequence[str]
    ids_a: Sequence[Any] | None = None
    ids_b: Sequence[Any] | None = None

    def read(self) -> "Documents":
        return self


@attrs.frozen
class Part:
    """A run of documents from one file. A worker calls `content.read()` to get the `Documents`."""

    content: Any
    size: int
    label: str = ""


Shard = list[Part]


def shards_of(parts: Iterable[Part]) -> Iterator[Shard]:
    """Small parts, such as the files of a folder, share a shard."""
    return groups_of(parts, lambda part: part.size, SHARD_BYTES // 2)


def parts_of_texts(texts: Iterable[object], name: str) -> Iterator[Part]:
    sized = (_with_size(text, number, name) for number, text in enumerate(texts))
    for group in groups_of(sized, lambda document: document[1], SHARD_BYTES):
        yield Part(Documents([text for text, _ in group]), sum(size for _, size in group))


def groups_of(items: Iterable[T], size_of: Callable[[T], int], least: int) -> Iterator[list[T]]:
    """Runs of items whose sizes add up to `least` or just over; the last may be smaller."""
    group: list[T] = []
    size = 0
    for item in items:
        group.append(item)
        size += size_of(item) + _DOCUMENT_OVERHEAD
        if size >= least:
            yield group
            group, size = [], 0
    if group:
        yield group


def _with_size(text: object, number: int, name: str) -> tuple[str, int]:
    if not isinstance(text, str):
        raise InputError(f"{name}: document {number} is of type {type(text).__name__}, not a string")
    try:
        return text, len(text.encode())
    except UnicodeEncodeError as error:
        raise InputError(
            f"{name}: document {number} has a lone surrogate at character {error.start}, which is not text"
        ) from error
