"""A list that moves to a temporary file once it is large, for the arrays behind lazy rows."""

import pickle
import tempfile
import threading
import weakref
from typing import IO, Generic, TypeVar

T = TypeVar("T")

DEFAULT_BUDGET = 48 << 20


class Spill(Generic[T]):
    """Blocks in order. Those past `budget` bytes go to a private file that lasts as long as this object."""

    def __init__(self, budget: int | None = None) -> None:
        self._room = DEFAULT_BUDGET if budget is None else budget
        self._held: list[T] = []
        self._offsets: list[int] = []
        self._file: IO[bytes] | None = None
        self._last_read: tuple[int, T] | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._held) + len(self._offsets)

    def append(self, block: T, size: int) -> None:
        """Add a picklable block that takes `size` bytes of memory."""
        with self._lock:
            self._room -= size
            if self._room >= 0:
                self._held.append(block)
                return
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="mldiff-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._offsets.append(self._file.seek(0, 2))
            pickle.dump(block, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()

    def __getitem__(self, index: int) -> T:
        index = range(len(self))[index]
        if self._file is None or index < len(self._held):
            return self._held[index]
        with self._lock:
            if self._last_read is None or self._last_read[0] != index:
                self._file.seek(self._offsets[index - len(self._held)])
                self._last_read = index, pickle.load(self._file)
            return self._last_read[1]
