"""The stage at which the two sides first part over one region. What the evidence leaves open is `unknown`."""

import functools

import attrs

from mldiff.toolkit.tokenizer import Engine, Role
from mldiff_plugins.tokens.causes import topics
from mldiff_plugins.tokens.causes.evidence import Sample
from mldiff_plugins.tokens.causes.views import View, recreate
from mldiff_plugins.tokens.sides import Side

OTHER_PIECES = "other pieces"
FRAME = "special tokens round the text"


@attrs.frozen
class Cause:
    stage: str
    topic: str


def diagnose(a: Side, b: Side, sample: Sample) -> tuple[Cause, str]:
    """The cause, and a short text that is likely to show it."""
    if _is_frame(a, b, sample):
        return Cause("post_processor", FRAME), "a"
    if (views := recreate(a, b, sample)) is None:
        return _unknown(sample), sample.surrounded
    tests = (_foreign_ids, _added_tokens, _rewritten_text, _word_bounds, _model)
    found = (cause for test in tests if (cause := test(*views, sample)))
    return next(found, None) or _unknown(sample), views[0].text


def _unknown(sample: Sample) -> Cause:
    return Cause("unknown", topics.character_class(sample.text.strip() or sample.text))


def _is_frame(a: Side, b: Side, sample: Sample) -> bool:
    """Special tokens that stand for no text, at either end of a document."""
    if sample.text or not (sample.opens or sample.closes):
        return False
    roles = (
        side.lexicon.engine.roles.get(id) for side, ids in zip((a, b), sample.ids, strict=True) for id in ids
    )
    return any(role and role & Role.SPECIAL for role in roles)


def _foreign_ids(a: View, b: View, sample: Sample) -> Cause | None:
    is_foreign = any(id not in view.vocabulary.pieces for view in (a, b) for id in view.ids)
    return Cause("unknown", "ids outside the vocabulary") if is_foreign and a.vocabulary.pieces else None


def _added_tokens(a: View, b: View, sample: Sample) -> Cause | None:
    for view, other in ((a, b), (b, a)):
        matched = [] if view.has_unknown else view.having(Role.ADDED)
        others = [] if other.has_unknown else [other.vocabulary.pieces.get(id) for id in other.ids]
        if any(matched.count(piece) > others.count(piece) for piece in matched):
            return Cause("added_tokens", "matched on one side only")
    if any(token in a.text for token in _stripping_differently(a.vocabulary, b.vocabulary)):
        return Cause("added_tokens", "whitespace beside an added token")
    return None


@functools.lru_cache(maxsize=8)
def _stripping_differently(a: Engine, b: Engine) -> list[str]:
    """The added tokens that take the whitespace beside them on one side only."""
    strips_a, strips_b = (
        {token.content: (token.lstrip, token.rstrip) for token in (x.added or {}).values()} for x in (a, b)
    )
    return [token for token, strips in strips_a.items() if strips_b.get(token, strips) != strips]


def _rewritten_text(a: View, b: View, sample: Sample) -> Cause | None:
    """The two sides' tokens do not spell the same text."""
    if a.spelling == b.spelling and not (a.has_unknown or b.has_unknown):
        return None
    if a.words is None or b.words is None:
        return _rewritten_unseen(a, b, sample)
    reached_a, reached_b = (b"".join(view.words or ()).decode(errors="replace") for view in (a, b))
    topic = _space_topic(a, b, sample)
    if topic is None:
        # The short text begins where the document did not, so a prefix space says nothing here.
        if (sample.before and reached_a.lstrip(" ") == reached_b.lstrip(" ")) or reached_a == reached_b:
            return None
        topic = topics.rewriting(reached_a, reached_b) or "other characters"
    normalized_a, normalized_b = a.normalized or "", b.normalized or ""
    is_spacing = topics.rewriting(reached_a, reached_b) == topics.WHITESPACE
    parted = normalized_a != normalized_b if is_spacing else normalized_a.split() != normalized_b.split()
    return Cause("normalizer" if parted else "pre_tokenizer", topic)


def _space_topic(a: View, b: View, sample: Sample) -> str | None:
    """Whether one side has a space in front that is not in the text."""
    longer, shorter = sorted((a.spelling, b.spelling), key=len, reverse=True)
    if not longer.startswith(b" ") or shorter.startswith(b" ") or sample.text[:1].isspace():
        return None
    if sample.opens:
        return topics.PREFIX_SPACE
    added = (token.content for view in (a, b) for token in (view.vocabulary.added or {}).values())
    return topics.SPECIAL_SPACE if sample.before.endswith(tuple(added)) else None


def _rewritten_unseen(a: View, b: View, sample: Sample) -> Cause | None:
    """With a hidden side, only what its tokens spell tells what it did to the text."""
    if a.has_unknown or b.has_unknown:
        return _unknown(sample)
    spelt_a, spelt_b = (view.spelling.decode(errors="replace") for view in (a, b))
    topic = _space_topic(a, b, sample) or topics.rewriting(spelt_a, spelt_b)
    original = "".join(sample.text.split()) if a.solid else sample.text
    for seen, spelt_unseen in ((a, spelt_b), (b, spelt_a)):
        # The hidden side left the text alone, so they part where the other side changed it.
        if seen.words is not None and spelt_unseen == original:
            if seen.normalized != seen.text:
                return Cause("normalizer", topic or "other characters")
            if topic in (topics.PREFIX_SPACE, topics.SPECIAL_SPACE, topics.WHITESPACE):
                return Cause("pre_tokenizer", topic)
    if topic in topics.ONLY_A_NORMALIZER:
        return Cause("normalizer", topic)
    return Cause("unknown", topic) if topic else _unknown(sample)


def _word_bounds(a: View, b: View, sample: Sample) -> Cause | None:
    """One side ends a word where the other does not. No token spans two words, even on a hidden side."""
    seen_a, seen_b = a.word_bounds(), b.word_bounds()
    if a.spelling != b.spelling or (a.words and seen_a is None) or (b.words and seen_b is None):
        return _other_words(a, b)
    only_a = (seen_a or set()) - (seen_b or b.token_bounds())
    only_b = (seen_b or set()) - (seen_a or a.token_bounds())
    # WordPiece has other ids for a piece that starts a word, so there the region's own ends count too.
    margin = 0 if a.side.lexicon.drops_whitespace and b.side.lexicon.drops_whitespace else 1
    inside = [bound for bound in only_a | only_b if margin <= bound <= len(a.spelling) - margin]
    if not inside:
        return None
    left = sample.before + a.spelling[: min(inside)].decode(errors="ignore")
    right = a.spelling[min(inside) :].decode(errors="ignore") + sample.after
    return Cause("pre_tokenizer", topics.character_class(left[-1:] + right[:1]))


def _other_words(a: View, b: View) -> Cause | None:
    """An unknown token does not say how much text it holds, so the words of the whole text are compared."""
    if a.words is None or b.words is None or b" ".join(a.words).split() == b" ".join(b.words).split():
        return None
    return Cause("pre_tokenizer", topics.character_class(a.text.strip()))


def _model(a: View, b: View, sample: Sample) -> Cause | None:
    keys_a, keys_b = ([view.vocabulary.keys.get(id) for id in view.ids] for view in (a, b))
    if a.ids and keys_a == keys_b and a.ids != b.ids:
        return Cause("model", "renumbered pieces")
    if a.words is not None and b.words is not None:
        is_lost = a.has_unknown or b.has_unknown or a.spelling != b.spelling
        return Cause("model", "characters with no piece" if is_lost else OTHER_PIECES)
    return None
