"""Finding the pieces of B that create error on one sample."""

import contextlib
import statistics
from collections.abc import Container

import attrs

from mldiff_plugins.onnx.run.blame.examination import MARKED, cross_examine, is_doubtful, lasting_errors
from mldiff_plugins.onnx.run.blame.experiments import Experiments, Gaps
from mldiff_plugins.onnx.run.blame.joints import Joints
from mldiff_plugins.onnx.run.inputs.slots import Sample
from mldiff_plugins.onnx.run.pair import Pair

_NARROWED_CULPRITS = 50
# The share of the tolerance from which an error may count as an outlier.
_NEAR = 0.25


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
    """Where a culprit is a wide piece on both sides, it is cut up by value and traced again."""
    with contextlib.closing(Experiments(pair, joints, sample)) as experiments:
        coarse = _traced(pair, joints, sample, experiments)
        wide = [name for name in coarse.culprits if min(coarse.joints.widths(name)) > 1][:_NARROWED_CULPRITS]
        found = {b: a for name in wide for b, a in experiments.inner_pairs(name, coarse.joints).items()}
    if not found:
        return coarse
    # A pair that the matcher and the values both propose is beyond doubt. Any other is a guess.
    confirmed = {b for b, a in found.items() if joints.twin.get(b) == a}
    joints = coarse.joints.joined(found)
    with contextlib.closing(Experiments(pair, joints, sample)) as experiments:
        fine = _traced(pair, joints, sample, experiments, found, confirmed)
    return fine if fine.culprits else coarse


def _traced(
    pair: Pair,
    joints: Joints,
    sample: Sample,
    experiments: Experiments,
    guessed: Container[str] = (),
    confirmed: Container[str] = (),
) -> Trace:
    """Drops wrong matches until none is left. That only widens pieces, so it cannot hide a fault."""
    free = experiments.free(joints)
    # Another shape that does no harm in B's own run is another layout, which A's values would only break.
    wrong = {name for name, gap in free.items() if gap.kind == "shape"} - lasting_errors(
        joints, free, joints.twin
    )
    while True:
        joints = joints.without(wrong) if wrong else joints
        created = experiments.created(joints)
        wrong, harmless = cross_examine(joints, experiments, created)
        culprits = [name for name, gap in created.items() if gap.kind and name not in harmless]
        wrong = (wrong - pair.outputs.keys()) or {
            name
            for name in culprits
            if name not in confirmed
            and name not in pair.outputs
            and is_doubtful(name, joints, created, is_guess=name in guessed)
        }
        if not wrong:
            guilty = set(culprits)
            outliers = [name for name in _outlying(pair, joints, created) if name not in guilty]
            return Trace(sample, joints, experiments.free(joints), created, culprits, outliers)


def _outlying(pair: Pair, joints: Joints, created: Gaps) -> list[str]:
    """The joints whose own error is past tolerance, or near it and far above what is usual in this model."""
    usual = statistics.median_low([gap.max_rel for gap in created.values()] or [0])
    return [
        name
        for name, gap in created.items()
        if gap.kind
        or gap.max_rel > max(MARKED * usual, pair.default_tolerance(joints.twin[name], name).rtol * _NEAR)
    ]
