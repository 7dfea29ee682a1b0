"""Regions grouped into a few causes, each with its stage, its setting and a checked reproducer."""

import functools

from mldiff import Change, LazyChanges, Section
from mldiff_plugins.tokens.causes.evidence import Evidence, merge, observe
from mldiff_plugins.tokens.causes.rows import cause_row, stored_truncation_row
from mldiff_plugins.tokens.causes.tracing import is_fixed, trace
from mldiff_plugins.tokens.pair import Pair

__all__ = ["Evidence", "merge", "observe", "section"]


def section(pair: Pair, evidence: Evidence | None) -> Section:
    causes = trace(pair, evidence) if evidence else []
    regions = sum(evidence.totals.values()) if evidence else 0
    stored = stored_truncation_row(pair)

    @functools.cache
    def row(index: int) -> Change:
        return stored if stored and index == len(causes) else cause_row(pair, causes[index], regions)

    # Shrinking costs more than all the rest of a small comparison, so it waits until a row is read.
    changes = LazyChanges(len(causes) + bool(stored), lambda start, stop: map(row, range(start, stop)))
    return Section("causes", "Causes", changes if is_fixed(pair) else list(changes), decides=False)
