"""Telling a special token that was added, and stands for no text, from one that the text spells."""

import itertools
import re

import numpy as np

from mldiff_plugins.tokens.batch import Batch, Ints, offsets
from mldiff_plugins.tokens.spans.lexicon import SILENT_ROW, Lexicon


def silence_specials(rows: Ints, counts: Ints, batch: Batch, lexicon: Lexicon) -> Ints:
    """`rows`, with the silent row in place of each special token that its document does not spell."""
    specials = lexicon.is_special.take(rows).nonzero()[0]
    if not len(specials):
        return rows
    spelling = rows.copy()
    spelling[specials] = SILENT_ROW
    special_rows, firsts = rows[specials], offsets(counts)
    for row in sorted(set(special_rows.tolist())):
        piece = lexicon.spellings[row]
        if not piece or piece not in batch.data:
            continue
        places = specials[special_rows == row]
        written = [match.start() for match in re.finditer(re.escape(piece), batch.data)]
        documents, times = np.unique(batch.starts.searchsorted(written, "right") - 1, return_counts=True)
        never_spelt = lexicon.never_spelt(row)
        for document, in_text in zip(documents.tolist(), times.tolist(), strict=True):
            first, stop = places.searchsorted(firsts[document : document + 2])
            spelt = min(in_text, max(stop - first - never_spelt, 0))
            if stop - first > spelt and not lexicon.only_closes(row):
                opening = _opening(places[first:stop] - firsts[document], piece, batch.texts[document])
                first += min(opening, stop - first - spelt)
            spelling[places[first : first + spelt]] = row
    return spelling


def _opening(places: Ints, piece: bytes, text: str) -> int:
    """How many more times a document's tokens open with this piece than its text does."""
    in_tokens = int((places == np.arange(len(places))).sum())
    start = text.encode()
    in_text = next(n for n in itertools.count() if not start.startswith(piece, n * len(piece)))
    return max(in_tokens - in_text, 0)
