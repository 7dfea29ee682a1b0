"""What differs in the tokenizers themselves, whether or not a text meets it."""

import functools
from collections.abc import Iterator

from mldiff import Change, LazyChanges, Piece, Section
from mldiff.toolkit.tokenizer import AddedToken, Engine
from mldiff_plugins.tokens import probes
from mldiff_plugins.tokens.pair import ALIKE_SHARE, Overlap, Pair
from mldiff_plugins.tokens.vocabulary import entries
from mldiff_plugins.tokens.vocabulary.entries import Entries
from mldiff_plugins.tokens.vocabulary.settings import Setting, cut_differently, differing_settings

_TITLE = "Vocabulary and settings"
_MATCHING_FLAGS = ("lstrip", "rstrip", "single_word")


def section(pair: Pair) -> Section:
    a, b = pair.a.tokenizer, pair.b.tokenizer
    decides = not (pair.by_asked and pair.by == "splits")
    if a is None or b is None or a is b:
        return Section("vocabulary", _TITLE, decides=decides)
    if not (a.pieces and b.pieces):
        # A function has no settings, but it can be seen to go past the other side's limit.
        is_cut = cut_differently(a, b, pair.special_tokens)
        stored = [_setting_row(Setting("truncation", a.truncation, b.truncation))] if is_cut else []
        return Section("vocabulary", _TITLE, stored, decides=decides)
    groups = _differences(a, b, pair.special_tokens, pair.overlap)

    def rows(start: int, stop: int) -> Iterator[Change]:
        for group in groups:
            yield from map(group.row, group.found[max(start, 0) : max(stop, 0)])
            start, stop = start - len(group.found), stop - len(group.found)

    changes = LazyChanges(sum(len(group.found) for group in groups), rows)
    sizes = "; ".join(f"{group.title}: {len(group.found):,}" for group in groups)
    note = f"{sizes[0].upper()}{sizes[1:]}." if len(groups) > 1 else ""
    return Section("vocabulary", _TITLE, changes, decides=decides, note=note)


@functools.lru_cache(maxsize=8)
def _differences(a: Engine, b: Engine, special_tokens: bool, overlap: Overlap) -> list[Entries]:
    groups = [
        Entries("settings", list(_settings(a, b, special_tokens)), _setting_row),
        Entries(
            "special and added tokens",
            [*_frames(a, b, special_tokens), *_added_tokens(a, b)],
            lambda row: row,
        ),
        *entries.pieces(a, b, overlap),
    ]
    # The merges and scores of two unrelated vocabularies all differ, and say nothing.
    if overlap.share >= ALIKE_SHARE:
        groups += entries.rules(a, b)
    return [group for group in groups if len(group.found)]


def _settings(a: Engine, b: Engine, special_tokens: bool) -> Iterator[Setting]:
    if a.truncation != b.truncation:
        yield Setting("truncation", a.truncation, b.truncation)
    if a.padding != b.padding:
        yield Setting("padding", a.padding, b.padding)
    for stage in a.settings:
        found = differing_settings(a, b, stage)
        is_used = special_tokens or stage != "post_processor"
        if found and is_used and (a.family == b.family or _acts_differently(a, b, stage)):
            yield from found


def _acts_differently(a: Engine, b: Engine, stage: str) -> bool:
    """Two libraries write one setting in two ways, so only what a stage does to the probes can tell."""
    if a.pre_tokenize("") is None or b.pre_tokenize("") is None:
        return False
    if stage == "normalizer":
        # Some engines see to whitespace in this stage, and some in the next.
        if all(setting.adds_spaces for setting in differing_settings(a, b, stage)):
            return False
        normalized = ([(x.normalize(text) or "").split() for x in (a, b)] for text in probes.patterns())
        return any(words_a != words_b for words_a, words_b in normalized)
    comparable = (text for text in probes.patterns() if a.normalize(text) == b.normalize(text))
    return stage == "pre_tokenizer" and any(
        a.pre_tokenize(text) != b.pre_tokenize(text) for text in comparable
    )


def _setting_row(setting: Setting) -> Change:
    written_a, written_b = setting.written()
    return Change(
        entries.op_of(setting.a, setting.b),
        "setting",
        setting.stage if setting.name == setting.stage else f"{setting.stage}/{setting.name}",
        [Piece(written_a)] if setting.a else [],
        [Piece(written_b)] if setting.b else [],
        data={"stage": setting.stage, "a": setting.a and dict(setting.a), "b": setting.b and dict(setting.b)},
    )


def _frames(a: Engine, b: Engine, special_tokens: bool) -> Iterator[Change]:
    for where, ids_a, ids_b in zip(("before the text", "after the text"), a.frame, b.frame, strict=True):
        if special_tokens and [*map(a.label, ids_a)] != [*map(b.label, ids_b)]:
            shown_a, shown_b = (
                [entries.piece_of(a, id) for id in ids_a],
                [entries.piece_of(b, id) for id in ids_b],
            )
            op = entries.op_of(ids_a, ids_b)
            yield Change(op, "special", where, shown_a, shown_b, data={"ids_a": [*ids_a], "ids_b": [*ids_b]})


def _added_tokens(a: Engine, b: Engine) -> Iterator[Change]:
    """The pieces that both sides have, but match in the text in different ways."""
    if a.added is None or b.added is None or a.added == b.added:
        return
    flags = [*_MATCHING_FLAGS]
    if a.family == b.family:
        flags += ["special", "control", *["normalized"] * bool(a.settings.get("normalizer"))]
    added_a, added_b = ({x.pieces.get(id): token for id, token in (x.added or {}).items()} for x in (a, b))
    in_both = {*added_a, *added_b}.intersection(a.pieces.values()).intersection(b.pieces.values())
    for piece, token in (added_a | added_b).items():
        way_a, way_b = (_matching(added.get(piece), flags) for added in (added_a, added_b))
        if piece in in_both and way_a != way_b:
            yield Change("changed", "added_token", token.content, [Piece(way_a)], [Piece(way_b)])


def _matching(token: AddedToken | None, flags: list[str]) -> str:
    if token is None:
        return "not matched in the text"
    return ", ".join(["matched in the text", *(flag for flag in flags if getattr(token, flag))])
