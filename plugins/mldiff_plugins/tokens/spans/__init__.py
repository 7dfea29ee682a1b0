"""Where each token stands in the original text, worked out from ids and piece bytes alone.

Most documents are spelt out by their pieces (`literal`). For a tokenizer that normalises, the text is
first folded as it would fold it (`folding`), and then laid beside the pieces (`mapping`).
"""

import numpy as np

from mldiff_plugins.tokens.batch import Batch, Encoded, Ints, Tokens, sums
from mldiff_plugins.tokens.spans.folding import fold
from mldiff_plugins.tokens.spans.lexicon import SEPARATOR_ROW, SILENT_ROW, Lexicon
from mldiff_plugins.tokens.spans.literal import literal_spans
from mldiff_plugins.tokens.spans.mapping import mapped_spans
from mldiff_plugins.tokens.spans.specials import silence_specials


def locate(batch: Batch, encoded: Encoded, lexicon: Lexicon) -> Tokens:
    closed, rows = _closed(encoded, lexicon)
    counts = closed.counts
    spelling = silence_specials(rows, counts, batch, lexicon)
    starts, ends, is_literal = literal_spans(spelling, counts, batch, lexicon)
    exact = np.ones(len(rows), bool)
    if not is_literal.any():
        starts, ends, exact = mapped_spans(spelling, counts, fold(batch, spelling, lexicon), lexicon)
    elif not is_literal.all():
        others = (~is_literal).nonzero()[0]
        rest, theirs = (
            Batch.of([batch.texts[number] for number in others.tolist()]),
            (~is_literal).repeat(counts),
        )
        folded = fold(rest, spelling[theirs], lexicon)
        their_starts, their_ends, exact[theirs] = mapped_spans(
            spelling[theirs], counts[others], folded, lexicon
        )
        shift = (batch.starts[others] - rest.starts[:-1]).repeat(counts[others])
        starts[theirs], ends[theirs] = their_starts + shift, their_ends + shift
    return Tokens(closed.ids, rows, starts, ends, exact)


def spelling_of(batch: Batch, encoded: Encoded, lexicon: Lexicon) -> bytes | None:
    """What the ids of a batch of one text spell, or None if that is the text itself."""
    closed, rows = _closed(encoded, lexicon)
    spelling = silence_specials(rows, closed.counts, batch, lexicon)
    _, _, is_literal = literal_spans(spelling, closed.counts, batch, lexicon)
    return None if is_literal.all() else lexicon.spell(spelling[:-1])


def without_added_specials(batch: Batch, encoded: Encoded, lexicon: Lexicon) -> Encoded:
    """The ids less each special token that stands for no text."""
    closed, rows = _closed(encoded, lexicon)
    kept = (silence_specials(rows, closed.counts, batch, lexicon) != SILENT_ROW) & (rows != SEPARATOR_ROW)
    return Encoded(closed.ids[kept], sums(kept, closed.counts))


def _closed(encoded: Encoded, lexicon: Lexicon) -> tuple[Encoded, Ints]:
    closed = encoded.closed()
    rows = lexicon.rows(closed.ids)
    rows[closed.counts.cumsum() - 1] = SEPARATOR_ROW
    return closed, rows
