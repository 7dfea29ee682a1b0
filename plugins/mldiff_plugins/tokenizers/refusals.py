"""Turning what a tokenizer library raises into one line for the user."""

import contextlib
from collections.abc import Iterator

from mldiff import InputError


@contextlib.contextmanager
def refusing(message: str) -> Iterator[None]:
    """These libraries raise a bare Exception for bad input, and for a panic in Rust not even that."""
    try:
        yield
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InputError(f"{message}: {' '.join(str(error).split())[:200]}") from error
