"""Text files and JSON Lines: cut at line ends without being parsed, so workers read their own parts."""

import codecs
import functools
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import attrs

from mldiff import InputError, Source
from mldiff.toolkit.lines import (
    MAX_LINE_CHARACTERS,
    Stream,
    head_text,
    is_plain_utf8,
    json_decoder,
    json_fault,
    not_text,
    open_utf8,
)
from mldiff_plugins.tokens.corpora.shards import SHARD_BYTES, Documents, Part
from mldiff_plugins.tokens.corpora.tables import DEFAULT_FIELD, CsvFile, text_of

DOCUMENT_BYTES = 1 << 16
MAX_DOCUMENT_BYTES = MAX_LINE_CHARACTERS


@attrs.frozen
class Lines:
    """Whole lines of a file, from `start` to `stop`: held in `data`, or else still to be read from `path`."""

    name: str
    parse: Callable[["Lines", bytes], list[str]]
    start: int
    stop: int
    path: Path | None = None
    data: bytes = b""
    lines_before: int = 0

    def read(self) -> Documents:
        data = self.data
        if self.path is not None:
            try:
                with self.path.open("rb") as file:
                    file.seek(self.start)
                    data = file.read(self.stop - self.start)
            except OSError as error:
                raise InputError.from_os_error(error, self.name) from error
            if len(data) != self.stop - self.start:
                raise InputError(f"{self.name}: changed while it was being read")
        try:
            return Documents(self.parse(self, data))
        except UnicodeDecodeError:
            # That error counts from its document's start, and this one from the start of the lines.
            try:
                data.decode()
            except UnicodeDecodeError as error:
                raise not_text(self.name, "utf-8", self.start + error.start) from error
            raise

    def line_number(self, index: int) -> int:
        """The number in the file of the line at `index`. It is slow, and only for messages."""
        if self.path is None:
            return self.lines_before + index + 1
        with self.path.open("rb") as file:
            lengths = (min(SHARD_BYTES, self.start - at) for at in range(0, self.start, SHARD_BYTES))
            return sum(file.read(length).count(b"\n") for length in lengths) + index + 1


@attrs.frozen
class _LineFile:
    source: Source | Stream

    @property
    def size(self) -> int | None:
        path = self._plain_path
        return path.stat().st_size if path else None

    @property
    def _plain_path(self) -> Path | None:
        source = self.source
        return (
            source.path.absolute()
            if isinstance(source, Source) and source.path and is_plain_utf8(source)
            else None
        )

    def _cut(self, parse: Callable[[Lines, bytes], list[str]], whole: bool = False) -> Iterator[Part]:
        name, path = self.source.name, self._plain_path
        step, steps = (
            (MAX_DOCUMENT_BYTES + 1, 1) if whole else (DOCUMENT_BYTES, SHARD_BYTES // DOCUMENT_BYTES)
        )
        if path is not None:
            contents = _ranges(Lines(name, parse, 0, 0, path), path, step, steps)
        else:
            contents = _copies(Lines(name, parse, 0, 0), self.source, step, steps)
        for content in contents:
            size = content.stop - content.start
            if whole and size > MAX_DOCUMENT_BYTES:
                raise InputError(
                    f"{name}: is past the limit of {MAX_DOCUMENT_BYTES:,} bytes for one document"
                )
            yield Part(content, size)


@attrs.frozen
class TextFile(_LineFile):
    def parts(self, split: str | None) -> Iterator[Part]:
        parse = {None: _blocks, "line": _lines, "file": _whole}[split]
        return self._cut(parse, whole=split == "file")

    def documents(self, field: str | None) -> Iterator[str]:
        return (text for part in self.parts(None) for text in part.content.read().texts)

    def as_records(self) -> "JsonLines | CsvFile":
        """What a file with no telling suffix must be, given that it has fields."""
        start = head_text(self.source).lstrip()
        if start.startswith("["):
            raise InputError(f"{self.source.name}: is one JSON array; write one record on each line instead")
        return JsonLines(self.source) if start.startswith("{") else CsvFile(self.source)


@attrs.frozen
class JsonLines(_LineFile):
    def parts(self, field: str | None) -> Iterator[Part]:
        return self._cut(functools.partial(_field_values, DEFAULT_FIELD if field is None else field))

    def documents(self, field: str | None) -> Iterator[str]:
        return (text for part in self.parts(field) for text in part.content.read().texts)


def _ranges(lines: Lines, path: Path, step: int, steps: int) -> Iterator[Lines]:
    size = path.stat().st_size
    with path.open("rb") as file:
        stop = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
        while stop < size:
            start = stop
            for _ in range(steps):
                file.seek(stop + step - 1)
                stop = min(stop + step - 1 + len(_rest_of_line(file, lines.name)), size)
            yield attrs.evolve(lines, start=start, stop=stop)


def _copies(lines: Lines, source: Source | Stream, step: int, steps: int) -> Iterator[Lines]:
    with open_utf8(source) as file:
        start = lines_before = 0
        while data := b"".join(_block(file, lines.name, step) for _ in range(steps)):
            yield attrs.evolve(
                lines, start=start, stop=start + len(data), data=data, lines_before=lines_before
            )
            start, lines_before = start + len(data), lines_before + data.count(b"\n")


def _block(file: IO[bytes], name: str, least: int) -> bytes:
    """At least so many bytes, up to a line end."""
    return file.read(least - 1) + _rest_of_line(file, name)


def _rest_of_line(file: IO[bytes], name: str) -> bytes:
    rest = file.readline(MAX_DOCUMENT_BYTES + 1)
    if len(rest) > MAX_DOCUMENT_BYTES:
        raise InputError(f"{name}: has a line past the limit of {MAX_DOCUMENT_BYTES:,} bytes")
    return rest


def _blocks(lines: Lines, data: bytes) -> list[str]:
    file = io.BytesIO(data)
    return [block.decode() for block in iter(lambda: _block(file, lines.name, DOCUMENT_BYTES), b"")]


def _lines(_: Lines, data: bytes) -> list[str]:
    return [line.decode() for line in io.BytesIO(data)]


def _whole(_: Lines, data: bytes) -> list[str]:
    return [data.decode()]


def _field_values(field: str, lines: Lines, data: bytes) -> list[str]:
    texts = []
    decode = json_decoder(dict[str, Any])
    for index, line in enumerate(_lines(lines, data)):
        if line.isspace():
            continue
        try:
            texts.append(text_of(decode(line), field))
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{lines.name}: line {lines.line_number(index)}: {json_fault(line, error)}"
            ) from error
    return texts
