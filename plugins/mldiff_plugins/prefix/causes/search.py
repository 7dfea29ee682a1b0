"""All the breaks that the client, the template or the tokenizer makes."""

from collections.abc import Sequence

from mldiff_plugins.prefix.cache.replay import Replay
from mldiff_plugins.prefix.causes.breaks import BreakGroup
from mldiff_plugins.prefix.causes.costs import mend_and_replay
from mldiff_plugins.prefix.causes.estimates import remaining_breaks
from mldiff_plugins.prefix.causes.repairs import Repairs
from mldiff_plugins.prefix.logs.records import Request
from mldiff_plugins.prefix.prompts.encoder import Encoder


def find_breaks(
    requests: Sequence[Request], replay: Replay, encoder: Encoder, *, pair: bool = False
) -> list[BreakGroup]:
    repairs = Repairs(requests, replay, encoder, pair=pair)
    measured, mended = mend_and_replay(repairs, replay, encoder)
    return [*measured, *remaining_breaks(repairs, mended, encoder)]
