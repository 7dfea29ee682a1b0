"""Work in a child process, because a bad kernel or input can take onnxruntime's whole process down."""

import os
import pickle
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import NoReturn, TypeVar

from mldiff import Context
from mldiff_plugins.onnx.run.runtime import RunError

T = TypeVar("T")


def isolated(work: Callable[[], T], context: Context) -> T:
    """What `work` returns or raises, or a `RunError` if it crashes.

    It runs in this process where that belongs to a library's caller, or where forking is not safe.
    """
    if not context.standalone or sys.platform != "linux":
        return work()
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        # Python warns of other threads; here they are numpy's idle pool, which survives a fork.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if not child:
        os.close(reader)
        _answer(work, writer)
    os.close(writer)
    try:
        with os.fdopen(reader, "rb") as pipe:
            reply = pipe.read()
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status:
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise RunError(f"onnxruntime crashed ({cause})")
    result: T
    result, error = pickle.loads(reply)
    if error:
        raise error
    return result


def _answer(work: Callable[[], object], writer: int) -> NoReturn:
    try:
        # Some providers print past the runtime's logger.
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        reply: tuple[object, Exception | None]
        try:
            reply = work(), None
        except Exception as error:
            error.add_note(traceback.format_exc())
            reply = None, error
        with os.fdopen(writer, "wb") as pipe:
            pickle.dump(reply, pipe)
        os._exit(0)
    finally:
        os._exit(1)
