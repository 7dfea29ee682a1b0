"""The `weights` section: a row for each pair of tensors that differ."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any

from mldiff import Change, Piece, Section, Table, spell_non_finite
from mldiff_plugins.onnx.explain.groups import common_name
from mldiff_plugins.onnx.storage.threads import threaded_starmap
from mldiff_plugins.onnx.weights.boxes import Stored, Values
from mldiff_plugins.onnx.weights.measuring import Measure, Spot, expected_perm, measure, real_values
from mldiff_plugins.onnx.weights.remarks import distance_remarks, range_remarks, spelt
from mldiff_plugins.onnx.weights.values import Weight

_MOST_VALUES_SHOWN = 8
_WORTH_A_THREAD = 1 << 16  # Elements in the average tensor.


def weights_section(
    pairs: Sequence[tuple[Weight | None, Weight | None]], left_in_float: Sequence[str] = ()
) -> Section:
    """`None` stands opposite an unused initializer. `left_in_float` names layers that a quantiser passed."""
    measured = sorted(_measured([(a, b) for a, b in pairs if a and b]), key=_Pair.severity, reverse=True)
    rows = [pair.row() for pair in measured] + [_unused(a, b) for a, b in pairs if not (a and b)]
    figures = [Table("Left in float", ["layer"], [[name] for name in left_in_float])] if left_in_float else []
    return Section("weights", "Weights", rows, figures=figures, note=_summary(measured))


def _measured(pairs: Sequence[tuple[Weight, Weight]]) -> list["_Pair"]:
    if sum(a.tensor.size for a, _ in pairs) <= _WORTH_A_THREAD * max(len(pairs), 64):
        return [_Pair(a, b) for a, b in pairs]
    return threaded_starmap(_Pair, pairs)


def _summary(pairs: Sequence["_Pair"]) -> str:
    if len(pairs) < 2:
        return ""
    counts = collections.Counter[str]()
    for pair in pairs:
        counts[pair.sort] += pair.count
    return f"Worst first: {', '.join(f'{count:,} {sort}' for sort, count in counts.most_common())}."


def _unused(a: Weight | None, b: Weight | None) -> Change:
    data = {"name_a": a and a.name, "name_b": b and b.name, "count": 1, "max_abs": None}
    if a:
        return Change("removed", "unused", a.name, a=[Piece(str(a.tensor))], data=data)
    assert b is not None
    return Change("added", "unused", b.name, b=[Piece(str(b.tensor))], data=data)


class _Pair:
    """`sort` is the words under which the summary counts it."""

    def __init__(self, a: Weight, b: Weight) -> None:
        self.a, self.b = a, b
        self.count = len(a.copies) or 1
        self.values = real_values(a), real_values(b)
        self.expected_perm = expected_perm(a, b, len(self.values[1].shape))
        self.measure = measure(*self.values, self.expected_perm)
        self.kind, self.sort = self._classify()

    def severity(self) -> tuple[float, float]:
        found = self.measure
        if found is None or found.part or found.distance.non_finite or math.isnan(found.distance.relative_l2):
            return math.inf, 1
        # A square weight that is transposed for no visible reason still fits its reader, and is wrong.
        if found.perm and found.perm != self.expected_perm and self.a.tensor.shape == self.b.tensor.shape:
            return math.inf, 0
        return found.distance.relative_l2, found.distance.changed_share

    def row(self) -> Change:
        where = common_name(self.a.copies) if self.a.copies else self.a.name
        a, b = ([Piece(self._side(side))] for side in (0, 1))
        return Change("changed", self.kind, where, a, b, data=self._data(), note="; ".join(self._remarks()))

    def _classify(self) -> tuple[str, str]:
        type_a, type_b = self.a.tensor.element.name, self.b.tensor.element.name
        retyped = f"{type_a} → {type_b}"
        if not all(isinstance(values, Stored) for values in self.values):
            return "quantised", retyped if type_a != type_b else "quantised differently"
        if self.measure and self.measure.perm:
            return "transposed", "transposed"
        if self.a.tensor.shape != self.b.tensor.shape:
            return "shape", "with another shape"
        return ("type", retyped) if type_a != type_b else ("values", "with other values")

    def _side(self, side: int) -> str:
        weight, values = (self.a, self.b)[side], self.values[side]
        text = str(weight.tensor) if isinstance(values, Stored) else f"{weight.tensor} {weight.quantisation}"
        if spot := self._spot_to_show():
            return spelt((spot.a, spot.b)[side])
        if _is_short(values):
            items = ", ".join(map(spelt, values.read(tuple(map(range, values.shape))).ravel()))
            return f"{text} = [{items}]" if values.shape else f"{weight.tensor.element.name} {items}"
        return text

    def _spot_to_show(self) -> Spot | None:
        """When only the values changed, and are too many to list, the worst one stands for them."""
        if self.kind == "values" and self.measure and not _is_short(self.values[0]):
            return self.measure.worst
        return None

    def _data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"count": self.count, "max_abs": None}
        for side, weight in (("a", self.a), ("b", self.b)):
            data[f"name_{side}"] = weight.name
            data[f"type_{side}"] = weight.tensor.element.name
            data[f"shape_{side}"] = list(weight.tensor.shape)
        if found := self.measure:
            data.update({"common_part": _statistics(found)} if found.part else _statistics(found))
        return data

    def _remarks(self) -> Iterator[str]:
        if self.a.copies:
            yield f"{self.count:,} tensors alike"
        if found := self.measure:
            yield self._proviso(found) + "; ".join([*range_remarks(found), *distance_remarks(found)])
        if self.a.reader and not self.a.copies:
            yield f"read by {self.a.reader}"

    def _proviso(self, found: Measure) -> str:
        if self._lacks_a_scale():
            return "as stored, for no scale was found: "
        if found.perm:
            return "once transposed: " if len(found.perm) == 2 else f"once transposed by {list(found.perm)}: "
        if found.part:
            return f"over the common {list(found.shape)}: "
        if self._spot_to_show():
            return f"{self.a.tensor}: "
        return "in row-major order: " if self.values[0].shape != self.values[1].shape else ""

    def _lacks_a_scale(self) -> bool:
        """Whether real numbers were held against small integers, which are most likely codes."""
        stored = [values.tensor.element for values in self.values if isinstance(values, Stored)]
        codes = sum("int" in element.name and element.bits <= 8 for element in stored)
        return codes == 1 and (len(stored) == 1 or any(element.is_float for element in stored))


def _is_short(values: Values) -> bool:
    return 0 < math.prod(values.shape) <= _MOST_VALUES_SHOWN


def _statistics(found: Measure) -> dict[str, Any]:
    distance = found.distance
    numbers: dict[str, Any] = {
        "elements": distance.size,
        "changed": distance.changed,
        "changed_share": distance.changed_share,
        "index": found.worst and list(found.worst.index),
        "perm": found.perm and list(found.perm),
    }
    if not found.text:
        numbers |= {
            "max_abs": spell_non_finite(math.inf if distance.non_finite else distance.max_abs),
            "max_abs_finite": spell_non_finite(distance.max_abs),
            "relative_l2": spell_non_finite(distance.relative_l2),
            "cosine": spell_non_finite(distance.cosine),
            "non_finite": distance.non_finite,
            "flushed_to_zero": sum(narrowing.to_zero for narrowing in found.narrowings),
            "flushed_to_infinity": sum(narrowing.to_infinity for narrowing in found.narrowings),
        }
    return numbers
