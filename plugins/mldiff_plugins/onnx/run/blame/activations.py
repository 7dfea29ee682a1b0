"""Intermediate tensors, fetched in batches and kept within a budget of memory."""

import tempfile
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mldiff_plugins.onnx.run.side import Side
from mldiff_plugins.onnx.storage.elements import Array


class Activations(Mapping[str, Array]):
    """Tensors by name. Once they take `budget` bytes, the rest go to a nameless file in `scratch`."""

    def __init__(self, budget: int, scratch: Path) -> None:
        self._room = budget
        self._scratch = scratch
        self._file: Any = None
        self._held: dict[str, Array | tuple[np.dtype[Any], int, tuple[int, ...]]] = {}

    def add(self, name: str, value: Array) -> None:
        if value.nbytes <= self._room or value.dtype.hasobject:
            self._room -= value.nbytes if value.nbytes <= self._room else 0
            self._held[name] = value
            return
        self._file = self._file or tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
        self._held[name] = value.dtype, self._file.seek(0, 2), value.shape
        self._file.write(value.ravel().view(np.uint8))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def dtype(self, name: str) -> np.dtype[Any]:
        held = self._held[name]
        return held[0] if isinstance(held, tuple) else held.dtype

    def __getitem__(self, name: str) -> Array:
        if not isinstance(held := self._held[name], tuple):
            return held
        dtype, offset, shape = held
        value = np.empty(shape, dtype)
        self._file.seek(offset)
        self._file.readinto(value.reshape(-1).view(np.uint8))
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._held

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)


def batches(names: Iterable[str], sizes: Mapping[str, int], budget: int) -> Iterator[list[str]]:
    """Runs of `names` whose sizes fit the budget. A tensor larger than that is a batch by itself."""
    batch: list[str] = []
    total = 0
    for name in names:
        if batch and total + sizes[name] > budget:
            yield batch
            batch, total = [], 0
        batch.append(name)
        total += sizes[name]
    if batch:
        yield batch


def record(side: Side, groups: Iterable[list[str]], given: Mapping[str, Any], into: Activations) -> None:
    """Compute each group of tensors in turn, going on from `given` and from the groups before it."""
    known: Mapping[str, Any] = ChainMap(into, given)  # type: ignore[arg-type]
    for group in groups:
        for name, value in side.compute(group, known).items():
            into.add(name, value)
