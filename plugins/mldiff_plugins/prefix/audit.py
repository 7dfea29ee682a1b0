"""How much of a log's prefill is reused, and what breaks the rest."""

from collections.abc import Sequence
from typing import Any

from mldiff import Context, Findings, InputError, Problem
from mldiff.toolkit.numbers import count, format_percent
from mldiff_plugins.prefix.cache.engines import Engine, chosen_engine
from mldiff_plugins.prefix.cache.replay import Replay
from mldiff_plugins.prefix.causes.breaks import CAUSES, BreakGroup
from mldiff_plugins.prefix.causes.evictions import engine_losses
from mldiff_plugins.prefix.coverage import coverage
from mldiff_plugins.prefix.figures import cache_section, observed_section, requests_section
from mldiff_plugins.prefix.logs.reading import LogReader
from mldiff_plugins.prefix.logs.records import Blocks, Request
from mldiff_plugins.prefix.options import PrefixOptions
from mldiff_plugins.prefix.prompts.encoder import Encoder
from mldiff_plugins.prefix.rows import break_row, breaks_section


def audit_log(log: Any, options: PrefixOptions, context: Context) -> Findings:
    if options.time_step:
        raise InputError("--time-step is for a pair, and this is a log")
    reader = LogReader()
    requests = reader.read(log, context.inputs[0].name)
    engine = chosen_engine(options, trace=_is_trace(requests))
    encoder = Encoder(options, context)
    replay = Replay(encoder.encode(requests), engine)
    groups = list(engine_losses(replay))
    fields, problems = coverage(reader.unread, requests, encoder)
    if engine.trace:
        problems += _misfit_blocks(requests, engine)
    else:
        # A trace has no use for these modules, and their patterns are slow to compile.
        from mldiff_plugins.prefix.causes.search import find_breaks

        groups += find_breaks(requests, replay, encoder)
    groups.sort(key=lambda group: -group.lost_tokens)
    prompt_tokens, reused = int(replay.lengths.sum()), int(replay.reused.sum())
    rate = reused / max(prompt_tokens, 1)
    observed, observed_metrics = observed_section(requests, replay)
    return Findings(
        _headline(replay, groups),
        {
            "requests": len(requests),
            "prompt_tokens": prompt_tokens,
            "reused_tokens": reused,
            "reuse_rate": rate,
        }
        | observed_metrics,
        [
            breaks_section(
                [break_row(group, requests, encoder.tokenizer, redact=options.redact) for group in groups]
            ),
            observed,
            cache_section(replay),
            fields,
            *([requests_section(requests, replay, groups)] if options.per_request else []),
        ],
        problems,
    )


def _is_trace(requests: Sequence[Request]) -> bool:
    is_trace = isinstance(requests[0].prompt, Blocks)
    for request in requests:
        if isinstance(request.prompt, Blocks) != is_trace:
            raise InputError(f"{request.origin}: line {request.line}: a log cannot mix hash_ids with prompts")
    return is_trace


def _misfit_blocks(requests: Sequence[Request], engine: Engine) -> list[Problem]:
    """A wrong block size gives a wrong rate, and shows in the number of ids for a length."""
    for request in requests:
        assert isinstance(request.prompt, Blocks)
        blocks, length = len(request.prompt.ids) // engine.block_bytes, request.prompt.length
        if abs(blocks * engine.block - length) >= engine.block:
            message = (
                f"Line {request.line} has {count(blocks, 'block')} for {count(length, 'token')}, which does "
                f"not fit blocks of {engine.block}; give the trace's own with --block-size."
            )
            return [Problem(message)]
    return []


def _headline(replay: Replay, groups: Sequence[BreakGroup]) -> str:
    total = max(int(replay.lengths.sum()), 1)
    rate, requests = format_percent(int(replay.reused.sum()) / total), count(len(replay.log), "request")
    finding = "no break was found"
    if groups:
        lost = format_percent(sum(group.lost_tokens for group in groups) / total)
        share = ", the largest part" if len(groups) > 1 else ""
        finding = f"another {lost} are lost{share} to {CAUSES[groups[0].cause].words}"
    caveat = "; a hash trace can show only eviction" if replay.engine.trace else ""
    return f"{rate} of the prompt tokens in {requests} are reused, and {finding}{caveat}."
