"""One sentence on what the runs showed."""

from collections.abc import Sequence

from mldiff import Section
from mldiff.toolkit.numbers import count
from mldiff_plugins.onnx.run.outputs import Output
from mldiff_plugins.onnx.run.report.outputs import listed


def headline(interface: Section, outputs: Sequence[Output], divergence: Section, tried: str) -> str:
    differing = [output.name_a for output in outputs if output.gap.kind]
    unchecked = [output.name_a for output in outputs if output.unchecked]
    if differing:
        said = f"{listed(differing)} {'differs' if len(differing) == 1 else 'differ'}{_origin(divergence)}"
    elif unchecked:
        others = f", and the rest are within tolerance on {tried}" if len(unchecked) < len(outputs) else ""
        said = f"{listed(unchecked)} could not be checked{others}"
    elif outputs:
        said = f"every {'shared ' if interface.total else ''}output is within tolerance on {tried}"
    else:
        said = "the models share no output to compare"
    if interface.total:
        return f"The interfaces differ{', and' if differing else ';'} {said}."
    return (
        f"{said[0].upper()}{said[1:]}."
        if differing or unchecked or not outputs
        else f"The interfaces agree, and {said}."
    )


def _origin(divergence: Section) -> str:
    if not divergence.total:
        return ""
    first = divergence.changes[0]
    place = f"{first.data['op_a']} {first.where}"
    if divergence.total > 1:
        return f": error is created at {count(divergence.total, 'place')}, first at {place}"
    if first.data["outside"] or first.kind != "values":
        return f": the error is created at {place}"
    return f": small errors grow, and the largest is created at {place}"
