"""Running an aligner's embedded example."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import attrs

from mldiff._declarations import Aligner, Example
from mldiff._errors import InputError
from mldiff._host import Host
from mldiff._report import Report
from mldiff._sources import Source


@contextlib.contextmanager
def prepared_example(host: Host, aligner: Aligner) -> Iterator[Example]:
    """The example, with its files named as if their temporary folder were the current one."""
    import tempfile

    if aligner.example is None:
        raise InputError(f"{aligner.name} has no example")
    with tempfile.TemporaryDirectory(prefix="mldiff-") as folder:

        def renamed(given: object) -> object:
            if isinstance(given, Path) and given.is_relative_to(folder):
                return Source.of(given, name=given.relative_to(folder).as_posix())
            return given

        with host._registry.blaming(host._registry.aligners[aligner.name].owner, "its example"):
            example = aligner.example(Path(folder))
            example = attrs.evolve(example, a=renamed(example.a), b=renamed(example.b))
        yield example


def run_example(host: Host, aligner: Aligner) -> Report:
    with prepared_example(host, aligner) as example:
        return host.compare(example.a, example.b, using=aligner.name, **example.options)
