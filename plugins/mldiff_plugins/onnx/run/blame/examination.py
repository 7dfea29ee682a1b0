"""Telling real faults from wrong matches, and from errors that never reach an output.

A joint is suspect if its piece, fed A's values, gives another value than A's. But the matcher may have
paired two tensors that are not meant to be equal, as when a scale is moved past a MatMul. Such an error
heals: a later joint is better off with B's own value than with A's.
"""

import re
from collections.abc import Iterable

from mldiff_plugins.onnx.run.blame.experiments import Experiments, Gaps
from mldiff_plugins.onnx.run.blame.joints import Joints
from mldiff_plugins.onnx.structure.protos import names_read

# The ratio at which one error stands out from another.
MARKED = 10
# Each suspect's error is followed this many joints on, and this many suspects are followed, largest first.
FOLLOWED_STEPS = 8
FOLLOWED_SUSPECTS = 200

_QUANTISED = re.compile("[Qq]uantize|Integer|QLinear|NBits")
_LARGEST_ROUNDING = 0.2


def cross_examine(joints: Joints, experiments: Experiments, created: Gaps) -> tuple[set[str], set[str]]:
    """The joints that are wrong matches, and the suspects whose error dies away."""
    suspects = [name for name, gap in created.items() if gap.kind]
    free = experiments.free(joints)
    wrong = _healed(joints, created, free)
    harmless = set(suspects) - lasting_errors(joints, free, joints.twin)
    # With one suspect, B's own run was the trial. With more, each is tried without the others' error.
    open_cases = [name for name in suspects if name not in harmless] if len(suspects) > 1 else []
    for name in sorted(open_cases, key=lambda name: -created[name].relative_l2)[:FOLLOWED_SUSPECTS]:
        if name in wrong or (created[name].relative_l2 < _LARGEST_ROUNDING and _is_quantised(name, joints)):
            continue
        followed = joints.below(name, FOLLOWED_STEPS)
        if gaps := experiments.released(followed, joints):
            wrong |= _healed(joints, created, gaps)
            harmless |= {name} - lasting_errors(joints, gaps, followed)
    # Tensors of other shapes that do no harm are not the same quantity. Nor are two ways to spell a shape.
    wrong |= {name for name in harmless if created[name].kind == "shape" or joints.holds_indices(name)}
    return wrong | _signed_zeros(joints, created, free), harmless


def is_doubtful(name: str, joints: Joints, created: Gaps, *, is_guess: bool) -> bool:
    """Whether a suspect may be a wrong match that a real fault keeps from healing.

    That is so if it spoils every piece that reads it, and the two graphs are not plainly alike round it.
    """
    after = [child for child in joints.children[name] if not joints.holds_indices(child)]
    slight = min(created[name].relative_l2, 1) / MARKED
    if not after or any(
        child in created and (not created[child].kind or created[child].relative_l2 < slight)
        for child in after
    ):
        return False
    twin_is_read = any(
        joints.twin[name] in names_read(node) for child in after for node in joints.pieces(child)[0]
    )
    rewritten = (near for near in (name, *after) if len(set(joints.widths(near))) > 1)
    return is_guess or not twin_is_read or not all(_is_quantised(near, joints) for near in rewritten)


def _signed_zeros(joints: Joints, created: Gaps, free: Gaps) -> set[str]:
    """Joints that differ only in the signs of zeros, and so make the next differ: the two are one piece."""
    victims = (name for name, gap in free.items() if gap.kind and name in created and not created[name].kind)
    return {
        parent
        for name in victims
        if all(parent in free and free[parent].max_rel == 0 for parent in joints.parents[name])
        for parent in joints.parents[name]
        if not free[parent].is_exact
    }


def _is_quantised(name: str, joints: Joints) -> bool:
    return any(_QUANTISED.search(node.op_type) for piece in joints.pieces(name) for node in piece)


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


def lasting_errors(joints: Joints, trial: Gaps, names: Iterable[str]) -> set[str]:
    """Those of `names` from which joints that differ lead to an output, or out of the trial."""
    lasting: set[str] = set()
    for name in reversed(list(names)):
        goes_on = any(child in lasting or child not in trial for child in joints.children[name])
        if (name not in trial or trial[name].kind) and (goes_on or name in joints.exits):
            lasting.add(name)
    return lasting
