"""Plain words for what a difference is about."""

import re
import unicodedata
from collections.abc import Callable

DIGITS = "digits"
WHITESPACE = "whitespace"
AFTER_EFFECTS = "effects on the text nearby"
PREFIX_SPACE = "prefix space"
SPECIAL_SPACE = "space after a special token"
_MARKS, _CASE, _LETTERS, _OTHER_LETTERS = "combining marks", "letter case", "letters", "letters without case"

# Topics that one fault tends to bring together, under the first of their kin.
KIN = {SPECIAL_SPACE: PREFIX_SPACE, _MARKS: _CASE, _LETTERS: _CASE, _OTHER_LETTERS: _CASE}

# Any stage can drop or add whitespace or a character, but no other one rewrites letters.
ONLY_A_NORMALIZER = ("Unicode composition", "compatibility forms", _CASE, "accents")

_CJK = re.compile("[\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
_HANGUL = re.compile("[\u1100-\u11ff\uac00-\ud7ff]")
_EMOJI = re.compile("[\u2600-\u27bf\ufe0f\u20e3\U0001f000-\U0001faff]")


def character_class(text: str) -> str:
    """The most telling sort of character in the text."""
    categories = " ".join("Zs" if c.isspace() else unicodedata.category(c) for c in text)
    tests = {
        "emoji": _EMOJI.search(text),
        DIGITS: "N" in categories,
        "control and invisible characters": "C" in categories,
        _MARKS: "M" in categories,
        "punctuation and symbols": "P" in categories or "S" in categories,
        WHITESPACE: "Z" in categories,
        "Hangul": _HANGUL.search(text),
        "Chinese and Japanese": _CJK.search(text),
        _CASE: "Ll Lu" in categories or "Lu Lu" in categories,
        _OTHER_LETTERS: "Lo" in categories,
    }
    return next((topic for topic, holds in tests.items() if holds), _LETTERS if text else "no text")


def _without(category: str) -> Callable[[str], str]:
    return lambda text: "".join(c for c in text if not unicodedata.category(c).startswith(category))


# Each step forgets a little more. The one after which two texts are equal names their difference.
_FOLDINGS: tuple[tuple[str, Callable[[str], str]], ...] = (
    (WHITESPACE, lambda text: "".join(text.split())),
    ("Unicode composition", lambda text: unicodedata.normalize("NFD", text)),
    ("compatibility forms", lambda text: "".join(unicodedata.normalize("NFKD", text).split())),
    (_CASE, str.casefold),
    ("accents", _without("M")),
    ("control and invisible characters", _without("C")),
)


def rewriting(a: str, b: str) -> str | None:
    """What a normalizer would have to do to make the two texts equal, or None if it is nothing known."""
    for topic, fold in _FOLDINGS:
        a, b = fold(a), fold(b)
        if a == b:
            return topic
    return None
