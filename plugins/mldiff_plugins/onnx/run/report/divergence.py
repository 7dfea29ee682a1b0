"""The `divergence` section: where error is created, and how it grows with depth."""

import itertools
import math
from collections.abc import Sequence

import attrs
from onnx import NodeProto

from mldiff import Change, Chart, Figure, Piece, Section, Series, Table
from mldiff_plugins.onnx.explain.diagrams import diagram_of_outputs
from mldiff_plugins.onnx.run.blame.culprits import Trace
from mldiff_plugins.onnx.run.blame.experiments import Gaps
from mldiff_plugins.onnx.run.blame.joints import CONVERSIONS
from mldiff_plugins.onnx.run.blame.places import Blame, Place
from mldiff_plugins.onnx.run.report.gaps import gap_data, gap_sentence
from mldiff_plugins.onnx.structure.matching import Matching
from mldiff_plugins.onnx.structure.protos import node_name

_TITLES = {
    "culprit": "Where the error is created",
    "overflow": "Where 16-bit floats overflow",
    "largest": "Where the most error is created",
    "outlier": "Local errors that stand out",
}
_NOTES = {
    "culprit": "Each of these pieces of B is wrong even when it is fed A's values. Earliest first.",
    "overflow": "The CPU hides this by computing runs of 16-bit nodes in 32 bits; 16-bit hardware will not.",
    "largest": "No piece of B, fed A's values, is past tolerance: small errors add up or are amplified.",
    "outlier": "Each of these pieces of B, fed A's values, is off by more than the others are.",
}
_SHOWN_OPERATORS = 10
_DIAGRAMS = 20
_TABLE_ROWS = 1000
_CHART_POINTS = 500


def empty_divergence() -> Section:
    return Section("divergence", _TITLES["culprit"], decides=False)


def divergence_section(blame: Blame, matching: Matching) -> Section:
    rows = [_row(place, matching if row < _DIAGRAMS else None) for row, place in enumerate(blame.places)]
    figures: list[Figure] = []
    if not all(gap.is_exact for gap in blame.worst.created.values()):
        figures += _ranking(blame), _chart(blame.worst)
    if blame.harmless:
        figures.append(_table("Local errors that stand out, but die away", blame.harmless))
    note = f"{_NOTES[blame.role]}{_first_non_finite(blame)}" if rows else ""
    title = _TITLES[blame.role] if rows else "Error inside the model"
    return Section("divergence", title, rows, decides=blame.role == "overflow", figures=figures, note=note)


def _pieces(place: Place) -> tuple[list[NodeProto], list[NodeProto]]:
    a, b = (
        [node for node in piece if node.op_type != "Constant"] or piece
        for piece in place.trace.joints.pieces(place.name)
    )
    return a, b


def _main_node(piece: Sequence[NodeProto]) -> NodeProto:
    return next((node for node in reversed(piece) if node.op_type not in CONVERSIONS), piece[-1])


def _name_in_a(trace: Trace, joint: str) -> str:
    return node_name(_main_node(_pieces(Place(joint, trace))[0]))


def _row(place: Place, matching: Matching | None) -> Change:
    a, b = _pieces(place)
    where, twin = node_name(_main_node(a)), place.trace.joints.twin[place.name]
    data = {
        "node_a": where,
        "node_b": node_name(_main_node(b)),
        **gap_data(place.gap),
        "op_a": _main_node(a).op_type,
        "op_b": _main_node(b).op_type,
        "nodes_a": [*map(node_name, a)],
        "nodes_b": [*map(node_name, b)],
        "tensor_a": twin,
        "tensor_b": place.name,
    }
    outputs = ([name for node in piece for name in node.output if name] for piece in (a, b))
    return Change(
        "changed",
        place.gap.kind or "values",
        where,
        _operators(a, where),
        _operators(b, where),
        data=data,
        note=gap_sentence(place.gap, brief=True),
        figures=[diagram_of_outputs(matching, "The nodes round it", *outputs)] if matching else [],
    )


def _operators(piece: Sequence[NodeProto], where: str) -> list[Piece]:
    """The last few, with the name of the main one if `where` does not give it."""
    main = _main_node(piece)
    name = "" if node_name(main).startswith(where) else node_name(main)
    earlier = (
        [Piece(f"{len(piece) - _SHOWN_OPERATORS:,} earlier nodes")] if len(piece) > _SHOWN_OPERATORS else []
    )
    return earlier + [Piece(node.op_type, name if node is main else "") for node in piece[-_SHOWN_OPERATORS:]]


def _first_non_finite(blame: Blame) -> str:
    trace = blame.worst
    first = next((name for name, gap in trace.free.items() if gap.kind == "non_finite"), None)
    return f" The first NaN or infinity that differs comes from {_name_in_a(trace, first)}." if first else ""


def _ranking(blame: Blame) -> Table:
    trace = blame.worst
    harmless = {place.name for place in blame.harmless}
    places = {name: Place(name, trace) for name, gap in trace.created.items() if not gap.is_exact}
    places |= {place.name: place for place in blame.places}
    return _table("Nodes by the error that each adds", [p for p in places.values() if p.name not in harmless])


def _table(title: str, places: Sequence[Place]) -> Table:
    rows = []
    for place in sorted(places, key=lambda place: (not place.gap.kind, -place.gap.relative_l2))[:_TABLE_ROWS]:
        gap, free = place.gap, place.trace.free.get(place.name)
        name = _name_in_a(place.trace, place.name)
        rows.append((name, gap.relative_l2, gap.max_abs, gap.max_rel, gap.cosine, free and free.relative_l2))
    return Table(title, ("node", "relative L2", "max abs", "max rel", "cosine", "L2 with inherited"), rows)


def _chart(trace: Trace) -> Chart:
    series = [_series("accumulated", trace.free, trace), _series("created", trace.created, trace)]
    return Chart("Error against depth", "depth in paired tensors", "relative L2 error", series, y_scale="log")


def _series(name: str, gaps: Gaps, trace: Trace) -> Series:
    """The largest error at each depth. A log scale has no place for none, nor for an infinite one."""
    depth = trace.joints.depth
    step = max(depth.values()) // _CHART_POINTS + 1
    drawn = sorted(
        (joint for joint, gap in gaps.items() if 0 < gap.relative_l2 < math.inf), key=depth.__getitem__
    )
    groups = itertools.groupby(drawn, key=lambda joint: depth[joint] // step)
    worst = [max(group, key=lambda joint: gaps[joint].relative_l2) for _, group in groups]
    points = [(depth[joint], gaps[joint].relative_l2) for joint in worst]
    return Series(name, points, [_name_in_a(trace, joint) for joint in worst])


def with_reproducer(section: Section, command: str) -> Section:
    first, *rest = section.changes
    return attrs.evolve(section, changes=[attrs.evolve(first, snippet=command), *rest])
