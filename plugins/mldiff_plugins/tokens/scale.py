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
_LEAST_SHARDS = 5
_SHARDS_AHEAD_PER_WORKER = 3
_CONNECT_SECONDS = 3
_FIRST_WORKER_SECONDS = 60

# In a worker, the task that it was last sent, by its key.
_received: dict[bytes, Callable[[Any], Any]] = {}


def map_shards(
    task: Callable[[S], R], shards: Iterator[S], options: TokensOptions, standalone: bool
) -> Generator[R, None, None]:
    """`task` of each shard, in order. Only a few shards are held at a time."""
    if options.executor is not None:
        yield from _map_on(options.executor, _Parcel(task), shards, options.workers)
    elif options.scheduler is not None:
        with _dask_client(options.scheduler) as client:
            yield from _map_on(client, _Parcel(task), shards, options.workers)
    elif standalone:
        yield from _map_on_own_workers(task, shards, options.workers or _cores())
    elif (options.workers or 1) > 1:
        raise InputError("the library starts no process itself: pass executor=ProcessPoolExecutor(N)")
    else:
        yield from map(task, shards)


def _map_on(executor: Any, parcel: "_Parcel", shards: Iterable[Any], workers: int | None) -> Iterator[Any]:
    if hasattr(executor, "get_executor"):
        workers, executor = workers or sum(executor.nthreads().values()), executor.get_executor(pure=False)
    if not isinstance(executor, Executor):
        raise InputError(f"executor: is a {type(executor).__name__}, not a concurrent.futures.Executor")
    ahead = (workers or _cores()) * _SHARDS_AHEAD_PER_WORKER
    pending: collections.deque[tuple[Any, Future[Any]]] = collections.deque()

    def next_result() -> Any:
        shard, future = pending.popleft()
        # None comes from a worker that has not had the task, such as one that replaces a dead one.
        return future.result() or executor.submit(parcel, shard).result()

    try:
        for number, shard in enumerate(shards):
            pending.append((shard, executor.submit(parcel if number < ahead else parcel.by_key, shard)))
            if len(pending) >= ahead:
                yield next_result()
        while pending:
            yield next_result()
    except BrokenExecutor as error:
        raise InputError("a worker process died, perhaps for lack of memory; try fewer --workers") from error
    finally:
        for _, future in pending:
            future.cancel()


class _Parcel:
    """A task on its way to workers. It holds two tokenizers, so after the first few only its key travels."""

    def __init__(self, task: Callable[[Any], Any], key: bytes = b"", sends_task: bool = True) -> None:
        self.key = key or os.urandom(16)
        self._task = task
        self._sends_task = sends_task

    def __call__(self, shard: object) -> Any:
        return self._task(shard)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (_run_received, self.key, self._pickled if self._sends_task else None)

    @property
    def by_key(self) -> "_Parcel":
        return _Parcel(self._task, self.key, sends_task=False)

    @functools.cached_property
    def _pickled(self) -> bytes:
        try:
            # Dask brings cloudpickle, and its users count on it for lambdas.
            return bytes(sys.modules.get("cloudpickle", pickle).dumps(self._task))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"a tokenizer cannot be sent to another process: {error}") from error


def _run_received(key: bytes, pickled: bytes | None, shard: object) -> Any:
    task = _received.get(key)
    if task is None and pickled is not None:
        _received.clear()
        task = _received[key] = pickle.loads(pickled)
    return task and task(shard)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _map_on_own_workers(task: Callable[[S], R], shards: Iterator[S], workers: int) -> Iterator[R]:
    first = list(itertools.islice(shards, max(workers, _LEAST_SHARDS)))
    shards = itertools.chain(first, shards)
    if workers == 1 or len(first) < _LEAST_SHARDS:
        yield from map(task, shards)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A forked worker has the tokenizers already. Elsewhere than on Linux, forking is not safe.
    start = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    parcel = _Parcel(task).by_key
    with ProcessPoolExecutor(min(workers, len(first)), start, _start_worker, (parcel.key, task)) as pool:
        yield from _map_on(pool, parcel, shards, workers)


def _start_worker(key: bytes, task: Callable[[Any], Any]) -> None:
    _received[key] = task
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
