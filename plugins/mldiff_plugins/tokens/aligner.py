"""The comparison from end to end."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mldiff import Context, Findings, InputError
from mldiff_plugins.tokens.corpora.material import material_for
from mldiff_plugins.tokens.corpora.shards import shards_of
from mldiff_plugins.tokens.findings.summary import findings_of
from mldiff_plugins.tokens.options import TokensOptions
from mldiff_plugins.tokens.pair import Pair
from mldiff_plugins.tokens.plain import compare_plain
from mldiff_plugins.tokens.scale import map_shards
from mldiff_plugins.tokens.sides import make_sides
from mldiff_plugins.tokens.survey import Survey, Task

_PROGRESS_DELAY_SECONDS = 0.5


def align(a: Any, b: Any, options: TokensOptions, context: Context) -> Findings:
    pair = Pair.of(*make_sides(a, b, options, context), options.by, options.special_tokens)
    if pair.a.borrowed and pair.b.borrowed:
        lists = sum(isinstance(side, np.ndarray) for side in (a, b))
        _refuse_without_vocabulary(pair, lists, options)
        if lists == 2:
            return compare_plain(a, b)
    material = material_for(a, b, pair, options, context)
    task, survey = Task(pair, material.with_figures), Survey(pair)
    results = map_shards(task, shards_of(material.parts), options, context.standalone)
    with contextlib.closing(results), _progress(material.size, context.standalone) as advance:
        for result in results:
            survey.add(result)
            advance(result.size)
    if not survey.counts["documents"]:
        raise InputError(f"{material.name}: the corpus is empty")
    return findings_of(pair, survey, material.description)


def _refuse_without_vocabulary(pair: Pair, lists: int, options: TokensOptions) -> None:
    are_given = pair.a.tokenizer is None or pair.b.tokenizer is None
    needs = {
        "--by splits": options.by == "splits",
        "--no-special-tokens": are_given and not options.special_tokens,
        "a text": lists == 1 or (lists and (options.text is not None or options.corpus is not None)),
    }
    if what := next((what for what, needed in needs.items() if needed), None):
        raise InputError(f"{what} needs the pieces that the ids stand for: name their --tokenizer")


@contextlib.contextmanager
def _progress(size: int | None, standalone: bool) -> Iterator[Callable[[int], object]]:
    if not (standalone and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    # Workers are forked, which is only safe with no other thread running.
    tqdm.monitor_interval = 0
    with tqdm(total=size, unit="B", unit_scale=True, leave=False, delay=_PROGRESS_DELAY_SECONDS) as bar:
        yield bar.update
