"""Importing a library that only an extra installs."""

import importlib
from typing import Any

from mldiff import InputError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """The module, or an `InputError` that starts with `purpose` and names the install command."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {module.partition('.')[0]}: pip install 'mldiff[{extra}]'"
        ) from error
