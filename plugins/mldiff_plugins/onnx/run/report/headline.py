"""One sentence on what the runs showed."""

from collections.abc import Sequence

from mldiff import Change, Section
from mldiff.toolkit.numbers import count
from mldiff_plugins.onnx.run.outputs import Output
from mldiff_plugins.onnx.run.report.outputs import listed


def headline(interface: Section, outputs: Sequence[Output], divergence: Section, tried: str) -> str:
    places = divergence.changes
    differing = [output.name_a for output in outputs if output.gap.kind]
    unchecked = [output.name_a for output in outputs if output.unchecked]
    if differing:
        said = f"{listed(differing)} {'differs' if len(differing) == 1 else 'differ'}{_origin(places)}"
    elif divergence.decides:
        said = f"an output differs once 16-bit results are rounded as the model asks{_origin(places)}"
    elif unchecked:
        others = f", and the rest are within tolerance on {tried}" if len(unchecked) < len(outputs) else ""
        said = f"{listed(unchecked)} could not be checked{others}"
    elif not outputs:
        said = "the models share no output to compare"
    elif interface.total:
        said = f"every shared output is within tolerance on {tried}"
    else:
        said = f"the interfaces agree, and every output is within tolerance on {tried}"
    return f"The interfaces differ; {said}." if interface.total else f"{said[0].upper()}{said[1:]}."


def _origin(places: Sequence[Change]) -> str:
    if not places:
        return ""
    first = places[0]
    if len(places) > 2:
        worst = max(places, key=lambda row: float(row.data["relative_l2"]))
        most = "" if worst is first else f" and most at {_named(worst)}"
        return f": error is created at {count(len(places), 'place')}, first at {_named(first)}{most}"
    if first.data["outside"] or first.kind != "values":
        return f": the error is created at {' and at '.join(map(_named, places))}"
    return f": small errors grow, and the largest is created at {_named(first)}"


def _named(row: Change) -> str:
    operator, width = row.data["op_a"], len(row.data["nodes_a"])
    name = row.where if operator in row.where else f"{operator} {row.where}"
    if width > 1:
        return f"the {width:,} nodes up to {name}"
    # A's node may be innocent, as when B only has one more after it.
    return name if row.data["op_b"] == operator else f"{name} (in B, {row.data['op_b']} {row.data['node_b']})"
