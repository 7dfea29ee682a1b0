"""The files that hold a model's values, and the rule for which of them a model may name."""

import os
import stat
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

import attrs

from mldiff import InputError


@attrs.frozen
class DataFile:
    """A file as it was when the model was loaded."""

    path: Path
    size: int
    modified_ns: int
    name: str = attrs.field(eq=False)

    @classmethod
    def at(cls, path: Path, name: str) -> "DataFile":
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{name}: is not a file")
        return cls(path, status.st_size, status.st_mtime_ns, name)

    def read(self, offset: int, length: int) -> bytes:
        # A mapping would count as resident memory, and a model may have more files than can stay open.
        try:
            with self.path.open("rb") as file:
                file.seek(offset)
                data = file.read(length)
                status = os.fstat(file.fileno())
        except OSError as error:
            raise InputError.from_os_error(error, self.name) from error
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified_ns):
            raise InputError(f"{self.name}: changed while it was being compared")
        return data


@attrs.frozen(eq=False)
class MemoryFile:
    """Stands in for the file of a model that was given as an object."""

    content: bytes = attrs.field(repr=False)
    name: str

    @property
    def size(self) -> int:
        return len(self.content)

    def read(self, offset: int, length: int) -> bytes:
        return self.content[offset : offset + length]


class DataFolder:
    """Finds the external data of the model at `model_path`.

    `fetch` gives the local path of a location; it downloads it for a model on the Hub.
    """

    def __init__(self, model_path: Path, model_name: str, fetch: Callable[[str], Path] | None = None) -> None:
        self._model_name = model_name
        self._fetch = fetch or model_path.parent.joinpath
        # The model and its data may both be links into another folder.
        self._roots = (model_path.parent.resolve(), model_path.resolve().parent)
        self._hub_cache = _hub_cache(model_path.resolve())
        self.files: dict[str, DataFile] = {}

    def file(self, location: str) -> DataFile:
        if location not in self.files:
            self.files[location] = self._find(location)
        return self.files[location]

    def _find(self, location: str) -> DataFile:
        name = f"{self._model_name}: external data {location!r}"
        # Windows' rules see both kinds of separator, and drives.
        spelt = PureWindowsPath(location)
        if spelt.anchor or ".." in spelt.parts:
            raise InputError(f"{name}: is outside the model's folder")
        if not spelt.parts or "\0" in location:
            raise InputError(f"{name}: is not a file name")
        path = Path(os.path.realpath(self._fetch(location)))
        is_blob = self._hub_cache is not None and _hub_cache(path) == self._hub_cache
        if not is_blob and not any(path.is_relative_to(root) for root in self._roots):
            raise InputError(f"{name}: is a link to a file outside the model's folder")
        try:
            return DataFile.at(path, name)
        except OSError as error:
            raise InputError.from_os_error(error, name) from error


def _hub_cache(path: Path) -> Path | None:
    """The Hub cache of which a real path is a blob: one of a repository's, or one that all of them share."""
    return path.parents[2] if path.match("models--*/blobs/*") or path.match("blobs/??/*") else None
