"""The records of a log, from a file or a Python iterable, as JSON that is not yet parsed."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import msgspec

from mldiff import InputError, Source
from mldiff.toolkit.lines import head_text, json_decoder, json_lines, read_text

# An array of objects, or a first line that leaves a bracket open, as pretty-printed JSON does.
_ONE_DOCUMENT = re.compile(r"\s*(\[\s*[{\[]|[^\n]*[{\[,][ \t]*\r?\n[ \t]+\S|[{\[]\s*\n)")


@attrs.frozen
class LogFile:
    """The artifact of kind `requests` for a file. Any other is a mapping or an iterable of records."""

    source: Source


def numbered_records(log: Any, name: str) -> Iterator[tuple[int, msgspec.Raw]]:
    if not isinstance(log, LogFile):
        return _encoded(log, name)
    if not _ONE_DOCUMENT.match(head_text(log.source)):
        return json_lines(log.source, msgspec.Raw)
    try:
        return _encoded(json_decoder()(read_text(log.source)), name)
    except msgspec.DecodeError as error:
        raise InputError(f"{name}: {error}") from error
    except RecursionError as error:
        raise InputError(f"{name}: the JSON is nested too deeply") from error


def _encoded(records: Iterable[Any], name: str) -> Iterator[tuple[int, msgspec.Raw]]:
    if isinstance(records, list) and records and isinstance(records[0], Mapping) and "role" in records[0]:
        records = {"messages": records}
    encode = msgspec.json.Encoder(enc_hook=_plain).encode
    for number, record in enumerate([records] if isinstance(records, Mapping) else records, 1):
        try:
            yield number, msgspec.Raw(encode(record))
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"{name}: line {number}: is not JSON data: {error}") from error


def _plain(value: Any) -> Any:
    """Arrays and tensors, the OpenAI client's objects, and mappings that are not dicts."""
    for method in ("tolist", "model_dump"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping | range):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise TypeError(f"it holds a {type(value).__name__}")
