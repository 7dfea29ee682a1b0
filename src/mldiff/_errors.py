"""The exceptions that mldiff raises on purpose. Each message is one line for a user to read."""


class MldiffError(Exception):
    """The base of mldiff's exceptions."""


class InputError(MldiffError, ValueError):
    """An input or option cannot be used. The message names it and gives the cause."""

    @classmethod
    def from_os_error(cls, error: OSError, name: object = None) -> "InputError":
        name = name or error.filename
        cause = error.strerror or str(error)
        return cls(f"{name}: {cause}" if name else cause)


class PluginError(MldiffError):
    """A plugin failed. The message names it, its distribution and the reason."""


def describe_exception(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r})"
    message = " ".join(str(error).split())
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def suggest(wrong: str, known: list[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    import difflib

    if nearest := difflib.get_close_matches(wrong, known, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"there are: {', '.join(known)}" if known else "there are none"
