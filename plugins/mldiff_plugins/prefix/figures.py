"""The sections of an audit that describe the cache, and decide nothing."""

import collections
from collections.abc import Iterator, Sequence

from mldiff import Change, Chart, LazyChanges, Section, Series, Table
from mldiff.toolkit.numbers import count
from mldiff_plugins.prefix.cache.pool import NOBODY
from mldiff_plugins.prefix.cache.replay import Replay
from mldiff_plugins.prefix.causes.breaks import Break, BreakGroup
from mldiff_plugins.prefix.logs.records import Request

_CURVE_DOUBLINGS = 14
_SCATTER_POINTS = 1000
_TABLE_ROWS = 20


def cache_section(replay: Replay) -> Section:
    engine, total = replay.engine, max(int(replay.lengths.sum()), 1)
    largest = max(replay.pool.sufficient_capacity - 1, 1).bit_length()
    smallest = max(largest - _CURVE_DOUBLINGS, min(8, largest - 1), 0)
    sizes = {1 << power for power in range(smallest, largest + 1)}
    sizes.update([engine.capacity] if engine.capacity else [])
    points = [(size, 100 * int(replay.pool.reused(size).sum()) / total) for size in sorted(sizes)]
    title = "Reuse by cache size" + ("" if engine.evicts == "blocks" else ", if it evicted token by token")
    series = Series("LRU, tail first", points)
    chart = Chart(title, "Cache size (tokens)", "Prompt tokens reused (%)", [series], x_scale="log")
    note = f"{engine.describe()} The rate is reused tokens over all prompt tokens."
    return Section("cache", "Cache", decides=False, note=note, figures=[chart])


def observed_section(requests: Sequence[Request], replay: Replay) -> tuple[Section, dict[str, int]]:
    """Predicted against observed, and its metrics, where the log has the server's own counts."""
    counts = zip(requests, replay.reused.tolist(), replay.lengths.tolist(), strict=True)
    rows, miscounted = [], []
    for request, predicted, length in counts:
        if request.response.cached_tokens is not None:
            rows.append((request.line, predicted, request.response.cached_tokens))
        if request.response.prompt_tokens not in (None, length):
            miscounted.append(f"line {request.line} has {request.response.prompt_tokens:,}, not {length:,}")
    warning = ""
    if miscounted:
        warning = (
            f"The server counted another prompt length in {count(len(miscounted), 'request')} "
            f"({miscounted[0]}): check the tokenizer and the template."
        )
    if not rows:
        return Section("observed", "Predicted against observed", decides=False, note=warning), {}
    wrong = sorted((row for row in rows if row[1] != row[2]), key=lambda row: -abs(row[1] - row[2]))
    predicted, observed = sum(row[1] for row in rows), sum(row[2] for row in rows)
    summary = (
        f"Predicted {predicted:,} cached tokens and the server reported {observed:,}; "
        f"{len(rows) - len(wrong):,} of {count(len(rows), 'request')} agree exactly."
    )
    points = [row[1:] for row in rows[:: -(-len(rows) // _SCATTER_POINTS)]]
    chart = Chart(
        "Cached tokens",
        "Predicted (tokens)",
        "Observed (tokens)",
        [Series("requests", points)],
        style="scatter",
    )
    tables = [Table("Largest gaps", ["line", "predicted", "observed"], wrong[:_TABLE_ROWS])] if wrong else []
    section = Section(
        "observed",
        "Predicted against observed",
        decides=False,
        note=f"{summary} {warning}".rstrip(),
        figures=[*tables, chart],
    )
    return section, {"observed_tokens": observed, "mispredicted_requests": len(wrong)}


def requests_section(requests: Sequence[Request], replay: Replay, groups: Sequence[BreakGroup]) -> Section:
    # The rows hold only numbers, so the report does not keep the log alive.
    lines, observed = (
        [request.line for request in requests],
        [request.response.cached_tokens for request in requests],
    )
    lengths, reused, nearest = replay.lengths.tolist(), replay.reused.tolist(), replay.pool.earlier
    breaks: dict[int, list[tuple[str, Break]]] = collections.defaultdict(list)
    for group in groups:
        for each in group.breaks:
            breaks[each.request].append((group.cause, each))

    def build(start: int, stop: int) -> Iterator[Change]:
        for number in range(start, stop):
            found = [
                {
                    "cause": cause,
                    "place": each.place,
                    "earlier_line": lines[each.earlier],
                    "token": each.token,
                }
                for cause, each in breaks.get(number, ())
            ]
            data = {
                "line": lines[number],
                "prompt_tokens": lengths[number],
                "reused_tokens": reused[number],
                "observed_tokens": observed[number],
                "nearest_line": None if nearest[number] == NOBODY else lines[nearest[number]],
                "breaks": found,
            }
            causes = "".join(f"; {each['cause']} at {each['place']}" for each in found)
            note = f"Reuses {reused[number]:,} of {count(lengths[number], 'token')}{causes}."
            yield Change("changed", "request", f"line {lines[number]}", data=data, note=note)

    return Section("requests", "Requests", LazyChanges(len(lines), build), decides=False)
