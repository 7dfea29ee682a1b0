"""The `weights` section: a row for each pair of tensors that differ."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mldiff import Change, Piece, Section, Table, spell_non_finite
from mldiff.toolkit.numbers import format_number, format_percent
from mldiff_plugins.onnx.explain.groups import common_name
from mldiff_plugins.onnx.weights.boxes import Stored, Values
from mldiff_plugins.onnx.weights.measuring import Measure, expected_perm, measure, real_values
from mldiff_plugins.onnx.weights.values import Weight

_MOST_VALUES_SHOWN = 8


def weights_section(
    pairs: Sequence[tuple[Weight | None, Weight | None]], left_in_float: Sequence[str] = ()
) -> Section:
    """`None` stands opposite an unused initializer. `left_in_float` names layers that a quantiser passed."""
    ranked = [_Pair(a, b).ranked_row() if a and b else (0.0, _unused(a, b)) for a, b in pairs]
    rows = [row for _, row in sorted(ranked, key=lambda item: -item[0])]
    figures = [Table("Left in float", ["layer"], [[name] for name in left_in_float])] if left_in_float else []
    return Section("weights", "Weights", rows, figures=figures, note=_summary(rows))


def _summary(rows: Sequence[Change]) -> str:
    if len(rows) < 2:
        return ""
    counts = collections.Counter[str]()
    for row in rows:
        counts[row.data.get("change", row.kind)] += row.data["count"]
    sorts = ", ".join(f"{count:,} {change}" for change, count in counts.most_common())
    return f"Largest relative error first: {sorts}."


def _unused(a: Weight | None, b: Weight | None) -> Change:
    weight = a or b
    assert weight is not None
    pieces = [Piece(str(weight.tensor))]
    data = {"name_a": a and a.name, "name_b": b and b.name, "count": 1, "max_abs": None}
    if a:
        return Change("removed", "unused", weight.name, a=pieces, data=data)
    return Change("added", "unused", weight.name, b=pieces, data=data)


class _Pair:
    def __init__(self, a: Weight, b: Weight) -> None:
        self.a, self.b = a, b
        self.values = real_values(a), real_values(b)
        self.measure = measure(*self.values, expected_perm(a, b, len(self.values[1].shape)))

    def ranked_row(self) -> tuple[float, Change]:
        kind, change = self._kind()
        row = Change(
            "changed",
            kind,
            common_name(self.a.copies) if self.a.copies else self.a.name,
            list(self._pieces(self.a, self.values[0], "a")),
            list(self._pieces(self.b, self.values[1], "b")),
            data={**self._data(), "change": change},
            note="; ".join(self._remarks()),
        )
        return self._rank(), row

    def _rank(self) -> float:
        found = self.measure
        if found is None or found.part or found.distance.non_finite:
            return math.inf
        error = found.distance.relative_l2
        return (
            math.inf if math.isnan(error) else error or found.distance.changed / max(found.distance.size, 1)
        )

    def _kind(self) -> tuple[str, str]:
        """The row's kind, and the words under which the summary counts it."""
        type_a, type_b = self.a.tensor.element.name, self.b.tensor.element.name
        retyped = f"{type_a} → {type_b}"
        if not all(isinstance(values, Stored) for values in self.values):
            return "quantised", retyped if type_a != type_b else "quantised differently"
        if self.measure and self.measure.perm:
            return "transposed", "transposed"
        if self.a.tensor.shape != self.b.tensor.shape:
            return "shape", "with another shape"
        return ("type", retyped) if type_a != type_b else ("values", "with other values")

    def _pieces(self, weight: Weight, values: Values, side: str) -> Iterator[Piece]:
        if side == "b" and weight.name != self.a.name:
            yield Piece(weight.name, "name", "context")
        alike = str(self.a.tensor) == str(self.b.tensor)
        scheme = "" if isinstance(values, Stored) else str(weight.quantisation)
        yield Piece(str(weight.tensor), scheme, "context" if alike else "changed")
        if 0 < math.prod(values.shape) <= _MOST_VALUES_SHOWN:
            texts = ", ".join(map(_spelt, values.read(tuple(map(range, values.shape))).ravel()))
            yield Piece(f"[{texts}]" if values.shape else texts)
        elif self.measure and (spot := self.measure.worst):
            yield Piece(_spelt(getattr(spot, side)), f"at {list(spot.index)}")

    def _data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"count": len(self.a.copies) or 1, "max_abs": None}
        for side, weight in (("a", self.a), ("b", self.b)):
            data[f"name_{side}"] = weight.name
            data[f"type_{side}"] = weight.tensor.element.name
            data[f"shape_{side}"] = list(weight.tensor.shape)
        if found := self.measure:
            numbers = _statistics(found, strings=self._strings)
            data.update({"common_part": numbers} if found.part else numbers)
        return data

    @property
    def _strings(self) -> bool:
        return self.a.tensor.element.name == "string"

    def _remarks(self) -> Iterator[str]:
        if self.a.copies:
            yield f"{len(self.a.copies):,} tensors alike"
        if (found := self.measure) is None:
            return
        if found.perm:
            yield "transposed" if len(found.perm) == 2 else f"transposed by {list(found.perm)}"
        elif found.part:
            yield f"compared over the common {list(found.shape)}"
        elif self.values[0].shape != self.values[1].shape:
            yield "compared in row-major order"
        yield from self._range_remarks(found)
        yield from _distance_remarks(found, self._strings)

    def _range_remarks(self, found: Measure) -> Iterator[str]:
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


def _statistics(found: Measure, strings: bool) -> dict[str, Any]:
    distance = found.distance
    numbers: dict[str, Any] = {
        "elements": distance.size,
        "changed": distance.changed,
        "changed_share": distance.changed / max(distance.size, 1),
        "index": found.worst and list(found.worst.index),
        "perm": found.perm and list(found.perm),
    }
    if not strings:
        numbers |= {
            "max_abs": spell_non_finite(distance.max_abs),
            "relative_l2": spell_non_finite(distance.relative_l2),
            "cosine": spell_non_finite(distance.cosine),
            "non_finite": distance.non_finite,
            "flushed_to_zero": sum(narrowing.to_zero for narrowing in found.narrowings),
            "flushed_to_infinity": sum(narrowing.to_infinity for narrowing in found.narrowings),
        }
    return numbers


def _distance_remarks(found: Measure, strings: bool) -> Iterator[str]:
    distance = found.distance
    if not distance.changed:
        yield "equal values"
        return
    if distance.size > 1:
        yield f"{distance.changed:,} of {distance.size:,} changed ({format_percent(distance.changed / distance.size)})"
    if distance.non_finite:
        yield f"{distance.non_finite:,} to or from NaN or infinity"
    if distance.max_abs:
        cosine = f", cosine {_cosine(distance.cosine)}" if distance.size > 1 else ""
        largest, relative = format_number(distance.max_abs), format_number(distance.relative_l2)
        yield f"max error {largest}, relative {relative}{cosine}"
    elif not strings and distance.changed > distance.non_finite:
        yield "a zero changed its sign"


def _cosine(cosine: float) -> str:
    return "> 0.999999" if cosine > 0.999999 else f"{cosine:.6f}"


def _spelt(value: np.generic | bytes) -> str:
    return repr(value.decode(errors="backslashreplace")) if isinstance(value, bytes) else str(value)
