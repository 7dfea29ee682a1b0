"""Tracing the samples that matter, and settling on one list of places."""

from collections.abc import Iterable, Sequence
from typing import Literal

import attrs

from mldiff_plugins.onnx.run.blame.culprits import Trace, trace
from mldiff_plugins.onnx.run.blame.joints import find_joints
from mldiff_plugins.onnx.run.inputs.slots import Sample
from mldiff_plugins.onnx.run.outputs import Output
from mldiff_plugins.onnx.run.pair import Pair
from mldiff_plugins.onnx.run.tolerance import Gap, merged

MOST_TRACES = 4

# A `culprit` makes an output differ. The `largest` stands in when small errors only add up to that.
# An `overflow` is a culprit that the whole run hid, because the CPU computes runs of 16-bit nodes in 32 bits.
Role = Literal["culprit", "overflow", "largest", "outlier"]


@attrs.frozen
class Place:
    """A joint, by its name in B, with the trace in which it created the most error."""

    name: str
    trace: Trace

    @property
    def gap(self) -> Gap:
        return self.trace.created[self.name]


@attrs.frozen
class Blame:
    """`places` are in graph order and all have the one `role`. `harmless` ones are the other outliers."""

    role: Role
    places: list[Place]
    harmless: list[Place]
    worst: Trace


def lay_blame(
    pair: Pair, matched: Iterable[tuple[str, str]], samples: Sequence[Sample], outputs: Sequence[Output]
) -> Blame:
    joints = find_joints(pair, matched)
    traces = [trace(pair, joints, samples[number]) for number in _worth_tracing(pair, samples, outputs)]
    culprits = _places(pair, [Place(name, found) for found in traces for name in found.culprits])
    outliers = _places(pair, [Place(name, found) for found in traces for name in found.outliers])
    if not any(output.gap.kind for output in outputs):
        if overflows := [place for place in culprits if _overflows(pair, place)]:
            return Blame("overflow", overflows, [], overflows[0].trace)
        return Blame("outlier", _places(pair, culprits + outliers), [], traces[0])
    if culprits:
        guilty = {place.name for place in culprits}
        return Blame(
            "culprit", culprits, [place for place in outliers if place.name not in guilty], traces[0]
        )
    # Only a joint that leads to an output that differs can have a part in that.
    differing = [output.name_b for output in outputs if output.gap.kind and output.name_b in joints.twin]
    leading = {name for at in pair.b.cutter.upstream(differing) for name in pair.b.cutter.makes[at]}
    inexact = [Place(name, traces[0]) for name, gap in traces[0].created.items() if not gap.is_exact]
    ranked = sorted(outliers, key=_error, reverse=True) + sorted(inexact, key=_error, reverse=True)
    largest = [place for place in ranked if place.name in leading][:1]
    return Blame("largest", largest, [place for place in outliers if place not in largest], traces[0])


def _overflows(pair: Pair, place: Place) -> bool:
    return place.gap.kind == "non_finite" and pair.is_16_bit(place.trace.joints.twin[place.name], place.name)


def _error(place: Place) -> tuple[bool, float]:
    return place.gap.severity


def _worth_tracing(pair: Pair, samples: Sequence[Sample], outputs: Sequence[Output]) -> list[int]:
    """The first sample, which is the smallest, to fail in each way: by flavour and outputs. Worst first."""
    gaps = [[output.gaps[number] for output in outputs if output.gaps] for number in range(len(samples))]
    ways: dict[object, int] = {}
    for number, sample in enumerate(samples):
        ways.setdefault((sample.flavour, *(gap.kind for gap in gaps[number])), number)
    worst = {number: merged(gaps[number]) for number in ways.values()}
    first, *others = sorted(worst, key=lambda number: worst[number].severity, reverse=True)
    may_overflow = any(pair.is_16_bit(output.name_a, output.name_b) for output in outputs)
    others = [n for n in others if worst[n].kind or (may_overflow and samples[n].flavour == "large")]
    return [first, *others][:MOST_TRACES]


def _inside(place: Place) -> Iterable[str]:
    return (
        name
        for node in place.trace.joints.pieces(place.name)[1][:-1]
        for name in node.output
        if name != place.name
    )


def _places(pair: Pair, found: list[Place]) -> list[Place]:
    worst = {place.name: place for place in sorted(found, key=_error)}
    # One sample may pin down what another leaves as a wider piece.
    in_order = [
        worst[name] for name in pair.b.in_order(worst) if worst.keys().isdisjoint(_inside(worst[name]))
    ]
    return sorted(in_order, key=lambda place: pair.a.rank[place.trace.joints.twin[place.name]])
