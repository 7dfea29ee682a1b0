"""The files under a folder, with links followed as the Hub's cache needs."""

import os
from collections.abc import Iterator
from pathlib import Path

import attrs

from mldiff import InputError

# Records of how the files were fetched, which differ between equal copies.
BOOKKEEPING = (".git", ".cache/huggingface")


@attrs.frozen
class Folder:
    name: str
    files: dict[str, Path]

    def name_of(self, relative: str) -> str:
        return f"{self.name.rstrip('/')}/{relative}"


def list_folder(name: str, root: Path) -> Folder:
    files = {_printable(path.relative_to(root)): path for path in _walk(root, root, frozenset())}
    if not files:
        raise InputError(f"{name}: the folder has no files")
    return Folder(name, files)


def _walk(folder: Path, root: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if folder.resolve() in ancestors:
        raise InputError(f"{folder}: is a link to a folder that contains it")
    for path in sorted(folder.iterdir()):
        if path.relative_to(root).as_posix() in BOOKKEEPING:
            continue
        if path.is_dir():
            yield from _walk(path, root, ancestors | {folder.resolve()})
        elif path.is_file():
            yield path
        else:
            raise InputError(f"{path}: is {'a broken link' if path.is_symlink() else 'not a file or folder'}")


def _printable(relative: Path) -> str:
    return os.fsencode(relative.as_posix()).decode(errors="backslashreplace")
