"""Telling real faults from wrong matches, and from errors that never reach an output.

A joint is suspect if its piece, fed A's values, gives another value than A's. But the matcher may have
paired two tensors that are not meant to be equal, as when a scale is moved past a MatMul. Such an error
heals: a later joint is better off with B's own value than with A's. Those joints are dropped.
"""

import contextlib
import re
import statistics
from collections.abc import Iterable

import attrs

from mldiff_plugins.onnx.run.blame.experiments import Experiments, Gaps
from mldiff_plugins.onnx.run.blame.joints import Joints
from mldiff_plugins.onnx.run.inputs.slots import Sample
from mldiff_plugins.onnx.run.pair import Pair

# The ratio at which one error stands out from another.
MARKED = 10
# Each suspect's error is followed this many joints on, and this many suspects are followed, largest first.
FOLLOWED_STEPS = 8
FOLLOWED_SUSPECTS = 200
_ROUNDS = 3
_NEAR = 0.25
_ROUNDING_ERROR = 0.2
_QUANTISED = re.compile("[Qq]uantize|Integer|QLinear|NBits")


@attrs.frozen
class Trace:
    """What one sample showed. `free` gaps are from B's own run, and `created` ones from A's values.

    The `culprits` create error that gets to an output. The `outliers` create error that stands out, but
    that dies away or is within tolerance.
    """

    sample: Sample
    joints: Joints
    free: Gaps
    created: Gaps
    culprits: list[str]
    outliers: list[str]


def trace(pair: Pair, joints: Joints, sample: Sample) -> Trace:
    with contextlib.closing(Experiments(pair, joints, sample)) as experiments:
        for rounds_left in reversed(range(_ROUNDS)):
            created = experiments.created(joints)
            wrong, harmless = _cross_examine(pair, joints, experiments, created)
            if not wrong or not rounds_left:
                break
            joints = joints.without(wrong)
    culprits = [
        name for name, gap in created.items() if gap.kind and name not in harmless and name not in wrong
    ]
    cleared = {*culprits, *wrong}
    outliers = [name for name in _outlying(pair, joints, created) if name not in cleared]
    free = {name: gap for name, gap in experiments.free.items() if name in joints.twin}
    return Trace(sample, joints, free, created, culprits, outliers)


def _cross_examine(
    pair: Pair, joints: Joints, experiments: Experiments, created: Gaps
) -> tuple[set[str], set[str]]:
    """The joints that are wrong matches, and the suspects whose error dies away."""
    suspects = [name for name, gap in created.items() if gap.kind]
    wrong = _healed(joints, created, experiments.free)
    lasting = _lasting(joints, experiments.free, joints.twin)
    harmless = {name for name in suspects if name not in lasting}
    open_cases = [
        name for name in suspects if name not in harmless and not _is_rounding(name, joints, created)
    ]
    # With one suspect, B's own run was the trial. With more, each is tried without the others' error.
    for name in sorted(open_cases, key=lambda name: -created[name].relative_l2)[:FOLLOWED_SUSPECTS]:
        followed = joints.below(name, FOLLOWED_STEPS)
        if len(suspects) > 1 and name not in wrong and (gaps := experiments.released(followed, joints)):
            wrong |= _healed(joints, created, gaps)
            if name not in _lasting(joints, gaps, followed):
                harmless.add(name)
    # Tensors of other shapes that do no harm are not the same quantity. Nor are two ways to spell a shape.
    spellings = ("int32", "int64")
    wrong |= {n for n in harmless if created[n].kind == "shape" or pair.b.element_types[n] in spellings}
    return wrong - pair.outputs.keys(), harmless


def _is_rounding(name: str, joints: Joints, created: Gaps) -> bool:
    """Whether this is just the error that a quantised piece is expected to add."""
    return created[name].relative_l2 < _ROUNDING_ERROR and any(
        _QUANTISED.search(node.op_type) for piece in joints.pieces(name) for node in piece
    )


def _healed(joints: Joints, created: Gaps, trial: Gaps) -> set[str]:
    """The joints whose error in `trial` is gone again at a later joint, which A's values for them spoil."""
    wrong: set[str] = set()
    for name, gap in trial.items():
        if name in created and not created[name].kind:
            continue
        spoilt = min(created[name].relative_l2, 1) if name in created else 1
        if not (residue := MARKED * gap.relative_l2) < spoilt:
            continue
        pending = [name]
        while pending:
            for parent in joints.parents[pending.pop()]:
                if (
                    parent in trial
                    and parent not in wrong
                    and trial[parent].kind
                    and trial[parent].relative_l2 > residue
                ):
                    wrong.add(parent)
                    pending.append(parent)
    return wrong


def _lasting(joints: Joints, trial: Gaps, names: Iterable[str]) -> set[str]:
    """Those of `names` from which joints that differ lead to an output, or out of the trial."""
    lasting: set[str] = set()
    for name in reversed(list(names)):
        goes_on = any(child in lasting or child not in trial for child in joints.children[name])
        if (name not in trial or trial[name].kind) and (goes_on or name in joints.exits):
            lasting.add(name)
    return lasting


def _outlying(pair: Pair, joints: Joints, created: Gaps) -> list[str]:
    """The joints whose own error is past tolerance, or near it and far above what is usual in this model."""
    usual = statistics.median_low([gap.max_rel for gap in created.values()] or [0])
    return [
        name
        for name, gap in created.items()
        if gap.kind
        or gap.max_rel > max(MARKED * usual, pair.default_tolerance(joints.twin[name], name).rtol * _NEAR)
    ]
