"""Where shards run: in this process, in workers of our own, on a user's executor or on a Dask cluster."""

import collections
import contextlib
import functools
import itertools
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any, TypeVar

from mldiff import InputError
from mldiff.toolkit.extras import import_extra
from mldiff_plugins.tokens.options import TokensOptions

S = TypeVar("S")
R = TypeVar("R")

# With fewer shards than this, starting workers costs about what they save.
_LEAST_SHARDS = 3
_SHARDS_AHEAD_PER_WORKER = 3
_CONNECT_SECONDS = 3
_FIRST_WORKER_SECONDS = 60

_own_task: Callable[[Any], Any]


def map_shards(
    task: Callable[[S], R], shards: Iterator[S], options: TokensOptions, standalone: bool
) -> Generator[R, None, None]:
    """`task` of each shard, in order. Only a few shards are held at a time."""
    if options.executor is not None:
        yield from _map_ahead(
            _as_executor(options.executor), _Parcel(task), shards, options.workers or _cores()
        )
    elif options.scheduler is not None:
        with _dask_client(options.scheduler) as client:
            workers = options.workers or sum(client.nthreads().values())
            yield from _map_ahead(_as_executor(client), _Parcel(task), shards, workers)
    elif standalone:
        yield from _map_on_own_workers(task, shards, options.workers or _cores())
    elif (options.workers or 1) > 1:
        raise InputError("the library starts no process itself: pass executor=ProcessPoolExecutor(N)")
    else:
        yield from map(task, shards)


def _map_ahead(executor: Executor, task: Callable[[S], R], shards: Iterable[S], workers: int) -> Iterator[R]:
    pending: collections.deque[Future[R]] = collections.deque()
    try:
        for shard in shards:
            pending.append(executor.submit(task, shard))
            if len(pending) >= workers * _SHARDS_AHEAD_PER_WORKER:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor as error:
        raise InputError("a worker process died, perhaps for lack of memory; try fewer --workers") from error
    finally:
        for future in pending:
            future.cancel()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _as_executor(given: Any) -> Executor:
    executor = given.get_executor(pure=False) if hasattr(given, "get_executor") else given
    if not isinstance(executor, Executor):
        raise InputError(f"executor: is a {type(given).__name__}, not a concurrent.futures.Executor")
    return executor


class _Parcel:
    """A task that holds two tokenizers: pickled once here, and unpickled once in each worker."""

    def __init__(self, task: Callable[[Any], Any]) -> None:
        self._task = task

    def __call__(self, shard: object) -> Any:
        return self._task(shard)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self._pickled,)

    @functools.cached_property
    def _pickled(self) -> bytes:
        try:
            # Dask brings cloudpickle, and its users count on it for lambdas.
            return bytes(sys.modules.get("cloudpickle", pickle).dumps(self._task))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"a tokenizer cannot be sent to another process: {error}") from error


@functools.lru_cache(maxsize=2)
def _unpacked(pickled: bytes) -> Any:
    return pickle.loads(pickled)


def _map_on_own_workers(task: Callable[[S], R], shards: Iterator[S], workers: int) -> Iterator[R]:
    first = list(itertools.islice(shards, max(workers, _LEAST_SHARDS)))
    every, count = itertools.chain(iter(first), shards), len(first)
    del first
    if workers == 1 or count < _LEAST_SHARDS:
        yield from map(task, every)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A forked worker has the tokenizers already. Elsewhere than on Linux, forking is not safe.
    start = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(min(workers, count), start, _start_worker, (task,)) as pool:
        yield from _map_ahead(pool, _run_own_task, every, workers)


def _start_worker(task: Callable[[Any], Any]) -> None:
    global _own_task
    _own_task = task
    # Each core has a worker, so threads within one would only compete.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    # Ctrl-C reaches every process of the terminal's job. The main one speaks, and the rest just stop.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_own_task(shard: object) -> Any:
    return _own_task(shard)


@contextlib.contextmanager
def _dask_client(address: str) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(f"--scheduler: the Dask scheduler at {address} has no workers") from error
        yield client
