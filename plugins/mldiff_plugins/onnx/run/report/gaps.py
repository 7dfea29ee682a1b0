"""A gap in words and as data, for the rows of both sections."""

import math
from typing import Any

from mldiff import spell_non_finite
from mldiff.toolkit.numbers import format_number
from mldiff_plugins.onnx.run.tolerance import Gap


def gap_data(gap: Gap) -> dict[str, Any]:
    figures = ("max_abs", "max_rel", "relative_l2", "cosine", "outside", "size", "index")
    return dict(spell_non_finite({name: getattr(gap, name) for name in figures}))


def gap_sentence(gap: Gap, *, brief: bool = False) -> str:
    a, b = gap.shown
    if gap.kind in ("shape", "type"):
        return f"A gives {a}, and B {b}."
    example = f"{f'at {list(gap.index)} ' if gap.index else ''}A has {a} and B {b}"
    if not gap.kind:
        return f"Within tolerance, with a relative error of up to {gap.max_rel:.2g}."
    count = f"{gap.outside:,} of {gap.size:,} elements {'is' if gap.outside == 1 else 'are'} off"
    if gap.max_abs == math.inf:
        return f"{count}: {example}."
    cosine = ">0.999999" if gap.cosine > 0.999999 else format_number(gap.cosine)
    said = f"{count}, by up to {gap.max_abs:.3g} (relative {gap.max_rel:.2g}, cosine {cosine})"
    return f"{said}." if brief else f"{said}: {example}."
