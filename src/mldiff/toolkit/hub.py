"""`hf:` names: `hf:org/name`, with an optional `@revision` and `/path/in/repo`."""

import re
from http import HTTPStatus
from pathlib import Path

import attrs

from mldiff import InputError, Source

_ADDRESS = re.compile(r"(?P<repo>[^/@]+(?:/[^/@]+)?)(?:@(?P<revision>[^/]+))?(?:/(?P<path>.*))?")


@attrs.frozen
class HubName:
    """A model repository on the Hugging Face Hub, and perhaps a file or folder in it."""

    name: str
    repo: str
    revision: str | None
    path: str

    @classmethod
    def of(cls, source: Source) -> "HubName":
        match = _ADDRESS.fullmatch(source.address.removeprefix("//"))
        if match is None:
            raise InputError(f"{source.name}: a Hub name looks like hf:org/name or hf:org/name@revision/path")
        return cls(source.name, match["repo"], match["revision"], (match["path"] or "").strip("/"))

    def find(self, filename: str) -> Path | None:
        """A local copy of a file, named from the repository's root, or None if there is no such file."""
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.repo, filename, revision=self.revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.LocalEntryNotFoundError as error:
            # A mirror says "not found" with a bare 404, which the client takes for an outage.
            if _status(error) == HTTPStatus.NOT_FOUND or _known_to_be_absent(self, filename):
                return None
            answer = f"answered {_status(error)}" if _status(error) else "cannot be reached"
            raise InputError(f"{self.name}: the Hub {answer}, and {filename} is not cached") from error
        except errors.GatedRepoError as error:
            raise InputError(f"{self.name}: is gated; ask for access, then run 'hf auth login'") from error
        except errors.RevisionNotFoundError as error:
            raise InputError(f"{self.name}: the repository has no revision {self.revision!r}") from error
        except errors.RepositoryNotFoundError as error:
            raise InputError(f"{self.name}: the Hub has no such repository, or it is private") from error
        except Exception as error:
            # The client lets the errors of its HTTP library through, and has changed that library.
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise InputError(f"{self.name}: cannot fetch {filename}: {cause}") from error

    def fetch(self, filename: str) -> Path:
        """Like `find`, but a missing file is an `InputError`."""
        if (path := self.find(filename)) is None:
            raise InputError(f"{self.name}: the Hub has no {filename} in {self.repo}")
        return path


def _status(error: Exception) -> int | None:
    response = getattr(error.__cause__, "response", None)
    return None if response is None else int(response.status_code)


def _known_to_be_absent(name: HubName, filename: str) -> bool:
    from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache

    return try_to_load_from_cache(name.repo, filename, revision=name.revision) is _CACHED_NO_EXIST
