"""From groups of regions to causes: a few samples of each group are diagnosed, and like is put with like."""

import collections
import functools
from collections.abc import Iterator, Sequence

import attrs

from mldiff_plugins.tokens.causes import topics, truncation
from mldiff_plugins.tokens.causes.diagnosis import Cause, diagnose
from mldiff_plugins.tokens.causes.evidence import Evidence, Sample
from mldiff_plugins.tokens.pair import ALIKE_SHARE, Pair
from mldiff_plugins.tokens.vocabulary.settings import Setting, differing_settings

# Past this many samples, a group that holds under a hundredth of the regions is judged by one of them.
_SAMPLES_TRACED_IN_FULL = 600

_remembered_diagnosis = functools.lru_cache(maxsize=256)(diagnose)


@attrs.frozen
class Traced:
    """A sample, how many regions it stands for, its cause, and a short text that is likely to show that."""

    sample: Sample
    count: int
    cause: Cause
    text: str


def trace(pair: Pair, evidence: Evidence) -> list[list[Traced]]:
    """The samples of each cause, largest first. Their counts add up to the number of regions."""
    causes = collections.defaultdict(list)
    regions = sum(evidence.totals.values())
    for total, samples in evidence.groups():
        is_minor = len(evidence.samples) > _SAMPLES_TRACED_IN_FULL and total < regions / 100
        for traced in _trace_group(pair, total, samples[:1] if is_minor else samples):
            causes[_heading(pair, traced.cause)].append(traced)
    return sorted(causes.values(), key=lambda samples: -sum(traced.count for traced in samples))


def is_fixed(pair: Pair) -> bool:
    """Whether both sides are sure to act later as they do now, which a user's function is not."""
    return all(side.tokenizer is None or side.tokenizer.family for side in (pair.a, pair.b))


def settings_of(pair: Pair, stage: str) -> Sequence[Setting]:
    a, b = pair.a.tokenizer, pair.b.tokenizer
    return () if a is None or b is None or stage == "post_processor" else differing_settings(a, b, stage)


def _trace_group(pair: Pair, total: int, samples: list[tuple[int, Sample]]) -> Iterator[Traced]:
    """The regions that are not among the samples go to the cause that most of the samples have."""
    if text := truncation.applied_reproducer(pair, [sample for _, sample in samples]):
        yield Traced(samples[0][1], total, Cause("truncation", "text cut off"), text)
        return
    find = _remembered_diagnosis if is_fixed(pair) else diagnose
    found = [Traced(sample, count, *find(pair.a, pair.b, sample)) for count, sample in samples]
    causes = [traced.cause for traced in found]
    heir = found[causes.index(max(causes, key=causes.count))]
    rest = total - sum(count for count, _ in samples)
    for traced in found:
        yield attrs.evolve(traced, count=traced.count + rest) if rest and traced is heir else traced


def _heading(pair: Pair, cause: Cause) -> Cause:
    """The same for everything that one fault brings about."""
    if cause.stage == "unknown" and cause.topic != topics.SPECIAL_SPACE:
        return cause
    settings = settings_of(pair, cause.stage)
    # One regular expression may hold several faults, and so may a model's tables.
    is_one_fault = len(settings) == 1 and not settings[0].is_edited_pattern and cause.stage != "model"
    if is_one_fault or pair.overlap.share < ALIKE_SHARE:
        return Cause(cause.stage, "")
    return Cause(cause.stage, topics.KIN.get(cause.topic, cause.topic))
