"""A weight's measure in words."""

from collections.abc import Iterator

import numpy as np

from mldiff.toolkit.numbers import format_number, format_percent
from mldiff_plugins.onnx.weights.distance import Distance
from mldiff_plugins.onnx.weights.measuring import Measure

_MOST_COUNTED_OUT = 999
_LONGEST_STRING = 80


def range_remarks(found: Measure) -> Iterator[str]:
    for narrowing in found.narrowings:
        name = narrowing.element.name
        if narrowing.to_infinity:
            yield f"{narrowing.to_infinity:,} overflowed to infinity in {name}"
        if narrowing.to_zero:
            yield f"{narrowing.to_zero:,} flushed to zero in {name}"
        if narrowing.clamped:
            yield f"{narrowing.clamped:,} clamped to the range of {name}"
        if narrowing.only_cast and found.distance.changed:
            yield "only cast"


def distance_remarks(found: Measure) -> Iterator[str]:
    distance = found.distance
    if found.worst is None:
        yield "equal values"
        return
    several = distance.size > 1
    place = f" at {list(found.worst.index)}" if several else ""
    if several:
        yield _share(distance) + (
            f", first{place}" if not distance.max_abs and not distance.non_finite else ""
        )
    if distance.non_finite:
        yield f"{distance.non_finite:,} to or from NaN or infinity" + (f", first{place}" if several else "")
    if distance.max_abs:
        largest = f"max error {format_number(distance.max_abs)}"
        errors = f"in the rest, {largest}" if distance.non_finite else largest + place
        errors += f", relative {format_number(distance.relative_l2)}"
        yield f"{errors}, cosine {_cosine(distance.cosine)}" if several else errors
    elif not found.text and distance.changed > distance.non_finite:
        yield "a zero changed its sign"


def spelt(value: np.generic | bytes) -> str:
    if not isinstance(value, bytes):
        return str(value)
    text = value.decode(errors="backslashreplace")
    return repr(text) if len(text) <= _LONGEST_STRING else f"{text[:_LONGEST_STRING]!r}…"


def _share(distance: Distance) -> str:
    if distance.changed == distance.size:
        return "all changed"
    if distance.changed <= _MOST_COUNTED_OUT:
        return f"{distance.changed} of {distance.size:,} changed"
    return f"{format_percent(distance.changed_share)} changed"


def _cosine(cosine: float) -> str:
    return ">0.999999" if cosine > 0.999999 else f"{cosine:.6f}"
