"""A small plugin for the host's tests. It compares files of words, position by position."""

import itertools
from typing import Literal

import attrs

import mldiff
from mldiff.toolkit.lines import read_text


@attrs.frozen
class Options:
    case: Literal["keep", "fold"] = mldiff.option("keep", "What to do with letter case.")
    first: int | None = mldiff.option(None, "Compare only so many words.", minimum=1)
    skip: tuple[str, ...] = mldiff.option((), "Leave this word out.")
    weight: dict[str, int] = mldiff.option(attrs.Factory(dict), "Count a word so many times.")
    cosmetic: bool = mldiff.option(False, "Let no difference decide.")
    live: object = mldiff.option(None, "Only for the library.", cli=False)


@mldiff.hookimpl
def mldiff_describe():
    return mldiff.Plugin(
        loaders=[mldiff.Loader("words", "words", suffixes=".words", schemes="words")],
        aligners=[mldiff.Aligner("words", "words", "Compare words.", Options, example)],
    )


def example(folder):
    (folder / "a.words").write_text("one two")
    return mldiff.Example(folder / "a.words", "words:one 2")


@mldiff.hookimpl
def mldiff_load(source):
    return (source.address if source.scheme else read_text(source)).split()


@mldiff.hookimpl
def mldiff_align(a, b, options):
    a, b = (
        [word.lower() if options.case == "fold" else word for word in side if word not in options.skip]
        for side in (a[: options.first], b[: options.first])
    )
    rows = [
        mldiff.Change(
            "changed", "word" if x and y else "length", f"words[{at}]", [mldiff.Piece(x)], [mldiff.Piece(y)]
        )
        for at, (x, y) in enumerate(itertools.zip_longest(a, b, fillvalue=""))
        if x != y
    ]
    metrics = {"differing": len(rows), "weight": sum(options.weight.get(word, 1) for word in a)}
    section = mldiff.Section("words", "Words", rows, decides=not options.cosmetic)
    return mldiff.Findings(f"{len(rows)} words differ.", metrics, [section])
