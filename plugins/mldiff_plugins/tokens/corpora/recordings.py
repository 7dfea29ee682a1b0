"""Recordings: the ids that a port gave for some texts. One stands both as a side and as the corpus."""

import itertools
from collections.abc import Iterator
from typing import Annotated

import attrs
import msgspec

from mldiff import InputError, Source
from mldiff.toolkit.lines import json_lines
from mldiff_plugins.tokens.corpora.shards import SHARD_BYTES, Documents, Part, groups_of

_Id = Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]


@attrs.frozen
class _Record:
    text: str
    ids: list[_Id]


@attrs.frozen
class Recording:
    source: Source

    def records(self) -> Iterator[tuple[int, _Record]]:
        return json_lines(self.source, _Record)


def recorded_parts(a: Recording | None, b: Recording | None) -> Iterator[Part]:
    """The documents of one recording, or of two that hold the same texts."""
    for group in groups_of(_in_step([side for side in (a, b) if side]), _size, SHARD_BYTES):
        documents = Documents(
            [records[0].text for records in group],
            [records[0].ids for records in group] if a else None,
            [records[-1].ids for records in group] if b else None,
        )
        yield Part(documents, sum(map(_size, group)))


def _size(records: list[_Record]) -> int:
    return len(records[0].text.encode())


def _in_step(recordings: list[Recording]) -> Iterator[list[_Record]]:
    first, last = recordings[0].source.name, recordings[-1].source.name
    for lines in itertools.zip_longest(*(recording.records() for recording in recordings)):
        if None in lines:
            shorter, longer = (first, last) if lines[0] is None else (last, first)
            raise InputError(f"{shorter}: has fewer records than {longer}")
        if lines[0][1].text != lines[-1][1].text:
            raise InputError(
                f"{last}: line {lines[-1][0]} has another text than line {lines[0][0]} of {first}"
            )
        yield [record for _, record in lines]
