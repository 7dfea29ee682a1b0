"""What a loader or aligner may ask of the host during one comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mldiff._claims import Claims
from mldiff._errors import PluginError
from mldiff._registry import Registry
from mldiff._report import Input
from mldiff._sources import Source

if TYPE_CHECKING:
    from mldiff._host import Host


class Context:
    """One comparison's link to the host.

    `sources` holds A and B, `inputs` the kinds they were loaded as, and `loader_names` what `--loader`
    named. `standalone` is true when mldiff owns the process, as on the command line: only then may a
    plugin draw progress bars or start workers unasked.
    """

    def __init__(self, host: "Host", registry: Registry, encoding: str, loader_names: Sequence[str]) -> None:
        self.host = host
        self.standalone = host.standalone
        self.encoding = encoding
        self.sources: tuple[Source, ...] = ()
        self.inputs: tuple[Input, ...] = ()
        self.loader_names = loader_names
        self._registry = registry
        self._paths: set[Path] = set()

    def source(self, given: object) -> Source:
        """An option's value as a `Source`, with the user's text encoding. A file it names is protected."""
        source = Source.of(given, encoding=self.encoding)
        if source.path is not None:
            self.protect(source.path)
        return source

    def load(self, given: object, *kinds: str) -> Any:
        """The artifact of one of `kinds` in a path, `scheme:name` or live object, from whichever plugin."""
        return self._load(Claims(self._registry, self.source(given), self.loader_names), kinds)[0]

    def protect(self, path: Path) -> None:
        """Note a further file that was read, so that the report is never saved over it."""
        self._paths.add(path.absolute())

    def _load(self, claims: Claims, kinds: Sequence[str]) -> tuple[Any, Input]:
        loader = claims.winner(kinds)
        artifact = self._registry.call(
            "mldiff_load", loader.owner, loader=loader.part.name, source=claims.source, context=self
        )
        if artifact is None:
            raise PluginError(
                f"{self._registry.suspects('mldiff_load', loader.owner)} returned None from mldiff_load"
            )
        return artifact, Input(claims.source.name, loader.part.kind)
