"""Corpora with a document in each record: CSV, Parquet and Python iterables."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs

from mldiff import InputError, Source
from mldiff.toolkit.extras import import_extra
from mldiff.toolkit.lines import MAX_LINE_CHARACTERS, Stream, read_lines

DEFAULT_FIELD = "text"
_DELIMITERS = ",\t;|"
_LINES_BEFORE_HEADER = 20
_PARQUET_BATCH_ROWS = 256


def text_of(record: Mapping[str, Any], field: str) -> str:
    """A record's text, where null is an empty document. The `ValueError` is a clause for a message."""
    if field not in record:
        raise ValueError(_no_such_field(field, record))
    if not isinstance(text := record[field], str | None):
        raise ValueError(f"the field {field!r} is of type {type(text).__name__}, not a string")
    return text or ""


def _no_such_field(field: str, known: Iterable[str]) -> str:
    names = ", ".join(f"{name!r:.40}" for name in itertools.islice(known, 20))
    return f"there is no field {field!r}; choose with --field from: {names or 'none'}"


@attrs.frozen
class Items:
    """Strings, or mappings such as the rows of a data set."""

    source: Source

    def documents(self, field: str | None) -> Iterator[Any]:
        for number, item in enumerate(self.source.value):
            try:
                yield text_of(item, field or DEFAULT_FIELD) if isinstance(item, Mapping) else item
            except ValueError as error:
                raise InputError(f"{self.source.name}: document {number}: {error}") from error


@attrs.frozen
class CsvFile:
    source: Source | Stream

    def documents(self, field: str | None) -> Iterator[str]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        # A carriage return alone ends a row too.
        lines = (row for line in read_lines(self.source) for row in io.StringIO(line, newline=""))
        head = list(itertools.islice(lines, _LINES_BEFORE_HEADER))
        skipped, delimiter, column, width = self._header(head, field or DEFAULT_FIELD)
        rows = csv.reader(itertools.chain(head[skipped:], lines), delimiter=delimiter, strict=True)
        try:
            for cells in rows:
                if not any(cells) or (len(cells) < width and "".join(cells).isspace()):
                    continue
                if len(cells) <= column or any(cells[width:]):
                    raise csv.Error(f"the row has {len(cells)} cells, and the header {width}")
                yield cells[column]
        except csv.Error as error:
            raise InputError(f"{self.source.name}: line {skipped + rows.line_num}: {error}") from error

    def _header(self, head: list[str], field: str) -> tuple[int, str, int, int]:
        """The header's line number and delimiter, the field's column, and the number of columns."""
        # A header of one column shows no delimiter, so the likelier one comes first.
        delimiters = sorted(
            _DELIMITERS, key=lambda mark: mark != "\t" or ".tsv" not in self.source.name.lower()
        )
        readings = [
            (number, delimiter, [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])])
            for number, line in enumerate(head, 1)
            for delimiter in delimiters
        ]
        for number, delimiter, names in readings:
            alike = [column for column, name in enumerate(names) if name.casefold() == field.casefold()]
            columns = [column for column in alike if names[column] == field] or alike
            if len(columns) > 1:
                raise InputError(f"{self.source.name}: more than one column is named {field!r}")
            if columns:
                return number, delimiter, columns[0], len(names)
        likeliest = max((names for _, _, names in readings[: 3 * len(_DELIMITERS)]), key=len, default=[])
        raise InputError(f"{self.source.name}: {_no_such_field(field, likeliest)}")


@attrs.frozen
class ParquetFile:
    source: Source

    def documents(self, field: str | None) -> Iterator[str]:
        name, field = self.source.name, field or DEFAULT_FIELD
        arrow = import_extra("pyarrow", "parquet", f"{name}: Parquet")
        parquet = import_extra("pyarrow.parquet", "parquet", f"{name}: Parquet")
        try:
            # With a buffer and no reading ahead, a large row group is not held in memory at once.
            with parquet.ParquetFile(self.source.path, buffer_size=1 << 20, pre_buffer=False) as file:
                if field not in file.schema_arrow.names:
                    raise ValueError(_no_such_field(field, file.schema_arrow.names))
                for batch in file.iter_batches(_PARQUET_BATCH_ROWS, columns=[field]):
                    yield from (text_of(record, field) for record in batch.to_pylist())
        except (arrow.ArrowException, OSError, ValueError) as error:
            raise InputError(f"{name}: {' '.join(str(error).split())}") from error
