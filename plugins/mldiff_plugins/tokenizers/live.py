"""Remembering the engine that was built for a live object, for as long as the object stays as it was."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

CACHED_ENGINES = 8

_Built = TypeVar("_Built")
_lock = threading.Lock()
# Each entry holds its object, so that no other can come to have the same id().
_entries: dict[int, tuple[object, object, Any]] = {}


def remembered(live: object, state: object, build: Callable[[], _Built]) -> _Built:
    """What `build` gave for this very object, if `state` is equal to what it was then."""
    with _lock:
        entry = _entries.pop(id(live), None)
    built: _Built = entry[2] if entry is not None and entry[1] == state else build()
    with _lock:
        _entries[id(live)] = (live, state, built)
        if len(_entries) > CACHED_ENGINES:
            del _entries[next(iter(_entries))]
    return built
