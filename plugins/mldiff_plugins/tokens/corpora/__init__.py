"""Corpora, read as a stream of shards. Any plugin's loader of the kind `corpus` adds a format."""

import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from mldiff import Context, InputError, Source
from mldiff.kinds import CORPUS
from mldiff.toolkit.lines import Stream
from mldiff_plugins.tokens.corpora.linefiles import JsonLines, TextFile
from mldiff_plugins.tokens.corpora.recordings import Recording
from mldiff_plugins.tokens.corpora.shards import Part, parts_of_texts
from mldiff_plugins.tokens.corpora.tables import CsvFile, Items, ParquetFile
from mldiff_plugins.tokens.options import TokensOptions


@attrs.frozen
class Folder:
    """The files under a folder, hidden and empty ones aside, in the order of their names."""

    root: Path
    context: Context

    def members(self, field: str | None) -> Iterator[tuple[str, Any]]:
        for path in _visible_files(self.root):
            corpus = self.context.load(path, CORPUS)
            # A field asks for records, and a data set's README has none.
            if field is None or not isinstance(corpus, TextFile):
                yield os.fsencode(path.relative_to(self.root).as_posix()).decode(errors="replace"), corpus

    def documents(self, field: str | None) -> Iterator[str]:
        return itertools.chain.from_iterable(corpus.documents(field) for _, corpus in self.members(field))


def load(loader: str, source: Source, context: Context) -> Any:
    if loader == "folder-corpus" and source.path is not None:
        return Folder(source.path, context)
    if loader == "iterable-corpus":
        return Items(source)
    formats = {
        "recording": Recording,
        "text-corpus": TextFile,
        "jsonl-corpus": JsonLines,
        "csv-corpus": CsvFile,
        "parquet-corpus": ParquetFile,
    }
    return formats[loader](source)


def open_corpus(
    options: TokensOptions, context: Context, split: str | None
) -> tuple[str, Iterator[Part], int | None]:
    """The name and the parts of the corpus in the options, and its size in bytes if that is known."""
    if isinstance(options.corpus, str) and options.corpus == "-":
        source: Source | Stream = Stream("standard input", sys.stdin.buffer, context.encoding)
        corpus: Any = TextFile(source)
    else:
        source = context.source(options.corpus)
        corpus = context.load(source, CORPUS)
    if isinstance(corpus, TextFile) and options.field is not None:
        corpus = corpus.as_records()
    if options.split and not isinstance(corpus, TextFile | Folder):
        raise InputError(f"{source.name}: --split cuts text files, and here each record is a document")
    size = corpus.size if isinstance(corpus, TextFile | JsonLines) else None
    return source.name, _parts(corpus, source.name, options.field, split), size


def _parts(corpus: Any, name: str, field: str | None, split: str | None) -> Iterator[Part]:
    if isinstance(corpus, Folder):
        for label, member in corpus.members(field):
            yield from (attrs.evolve(part, label=label) for part in _parts(member, label, field, split))
    elif isinstance(corpus, TextFile):
        yield from corpus.parts(split)
    elif isinstance(corpus, JsonLines):
        yield from corpus.parts(field)
    else:
        yield from parts_of_texts(corpus.documents(field), name)


def _visible_files(folder: Path) -> Iterator[Path]:
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError.from_os_error(error) from error
    for path in entries:
        if path.is_dir() and not path.is_symlink():
            yield from _visible_files(path)
        elif path.is_file() and path.stat().st_size:
            yield path
