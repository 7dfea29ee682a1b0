"""Sharing large tensors out among threads. File reads and numpy's loops release the interpreter's lock."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

THREADS = min(os.cpu_count() or 1, 4)

_Result = TypeVar("_Result")


def threaded_starmap(function: Callable[..., _Result], arguments: Iterable[Iterable[Any]]) -> list[_Result]:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(lambda given: function(*given), arguments))
