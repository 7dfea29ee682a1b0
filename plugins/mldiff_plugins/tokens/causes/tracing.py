"""From groups of regions to causes: a few samples of each group are diagnosed, and like is put with like."""

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence

import attrs

from mldiff_plugins.tokens.causes import topics, truncation
from mldiff_plugins.tokens.causes.diagnosis import Cause, diagnose
from mldiff_plugins.tokens.causes.evidence import Evidence, Sample
from mldiff_plugins.tokens.pair import ALIKE_SHARE, Pair
from mldiff_plugins.tokens.vocabulary.settings import Setting, differing_settings

# Past this many samples, a group that holds under a hundredth of the regions is judged by fewer.
_SAMPLES_TRACED_IN_FULL = 600
_SAMPLES_OF_MINOR_GROUP = 3

_remembered_diagnosis = functools.lru_cache(maxsize=256)(diagnose)


@attrs.frozen
class Traced:
    """A sample, how many regions it stands for, its cause, and a short text that is likely to show that."""

    sample: Sample
    count: int
    cause: Cause
    text: str
    is_estimate: bool = False


def trace(pair: Pair, evidence: Evidence) -> list[list[Traced]]:
    """The samples of each cause, largest first. Their counts add up to the number of regions."""
    causes = collections.defaultdict(list)
    regions = sum(evidence.totals.values())
    for total, samples in evidence.groups():
        is_minor = len(evidence.samples) > _SAMPLES_TRACED_IN_FULL and total < regions / 100
        for traced in _trace_group(pair, total, samples[:_SAMPLES_OF_MINOR_GROUP] if is_minor else samples):
            causes[_heading(pair, traced.cause)].append(traced)
    return sorted(causes.values(), key=lambda samples: -sum(traced.count for traced in samples))


def is_fixed(pair: Pair) -> bool:
    """Whether both sides are sure to act later as they do now, which a user's function is not."""
    return all(side.tokenizer is None or side.tokenizer.family for side in (pair.a, pair.b))


def settings_of(pair: Pair, stage: str) -> Sequence[Setting]:
    a, b = pair.a.tokenizer, pair.b.tokenizer
    return () if a is None or b is None or stage == "post_processor" else differing_settings(a, b, stage)


def _trace_group(pair: Pair, total: int, samples: list[tuple[int, Sample]]) -> Iterator[Traced]:
    """The group's regions go to the cause of its samples, or if those disagree are shared out by count."""
    if text := truncation.applied_reproducer(pair, [sample for _, sample in samples]):
        yield Traced(samples[0][1], total, Cause("truncation", "text cut off"), text)
        return
    find = _remembered_diagnosis if is_fixed(pair) else diagnose
    found = [find(pair.a, pair.b, sample) for _, sample in samples]
    running = list(itertools.accumulate((count for count, _ in samples), initial=0))
    is_estimate = total > running[-1] and len({_heading(pair, cause) for cause, _ in found}) > 1
    shares = itertools.pairwise(total * counted // running[-1] for counted in running)
    for (_, sample), (cause, text), (start, stop) in zip(samples, found, shares, strict=True):
        yield Traced(sample, stop - start, cause, text, is_estimate)


def _heading(pair: Pair, cause: Cause) -> Cause:
    """The same for everything that one fault brings about. Unrelated tokenizers have one for each stage."""
    if pair.overlap.share < ALIKE_SHARE:
        return Cause(cause.stage, "")
    if cause.stage == "unknown" and cause.topic != topics.SPECIAL_SPACE:
        return cause
    settings = settings_of(pair, cause.stage)
    # One regular expression may hold several faults, and so may a model's tables.
    is_one_fault = len(settings) == 1 and not settings[0].is_edited_pattern and cause.stage != "model"
    return Cause(cause.stage, "" if is_one_fault else topics.KIN.get(cause.topic, cause.topic))
