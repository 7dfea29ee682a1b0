"""Short texts that tokenizers often disagree on, for when no corpus is given. Every run has the same."""

import functools
import itertools
import random
import re
import string
import unicodedata
from collections.abc import Iterable, Iterator

from mldiff.toolkit.tokenizer import Engine, Role
from mldiff_plugins.tokens.pair import Pair

_PHRASES = (
    *(
        "",
        "a",
        "The quick brown fox.",
        "in 2024",
        "my iPhone",
        "HTTPServer parseURL McDonald ÉCOLE ǅ İstanbul ΟΔΟΣ",
    ),
    *(
        "naïve café Straße",
        "Tiếng Việt",
        "Привет, мир!",
        "שָׁלוֹם עולם",
        "مَرْحَبًا بالعالم",
        "नमस्ते दुनिया",
        "தமிழ் மொழி",
    ),
    *(
        "สวัสดีครับ",
        "한국",
        "한국어 문장",
        "你好，世界。",
        "こんにちはカタカナｶﾞ",
        "ﬁ ① ™ ½ Ａｂ x² …",
        "“a” ‘b’ — c",
    ),
    *("3.14 1,000,000 -5e-10 0x1F", "2024-01-02T03:04:05Z", "$9.99 50% v1.2.3", "١٢٣٤ १२३४ １２３４"),
    *(
        "def f(x):\n    return x**2\n",
        "if (a != b) {\n\ti++;\n}\n",
        '{"key": [1, null]}',
        "<a href='/'>&amp;</a>",
    ),
    *(
        "snake_case kebab-case __init__",
        "https://example.com/a?b=c#d",
        "C:\\dir\\file.txt",
        "## Title\n\n- item",
    ),
    *("a\r\nb\r\n", "end.\r\n\r\nNext", "▁a ▁ Ġa ##a a</w> <0x41>", "a" * 99, "a" * 101, "ab" * 150),
)
_EMOJI = ("😀", "👍🏽", "👩‍👩‍👧‍👦", "🇯🇵", "❤️", "1️⃣", "🏳️‍🌈")
_SPACES = (
    " ",
    "\t",
    "\n",
    "\r",
    "\r\n",
    "\x0b",
    "\x0c",
    "\x85",
    "\xa0",
    "\u2003",
    "\u2028",
    "\u3000",
    "\u200b",
)
_CONTRACTIONS = ("s", "t", "re", "ve", "m", "ll", "d", "S", "LL")
# Latin, Greek, Cyrillic, Hebrew, Arabic, Devanagari, Bengali, Tamil, Thai, kana, Han and Hangul.
_SCRIPTS = (
    *((0xC0, 0x17F), (0x391, 0x3CE), (0x410, 0x44F), (0x5B0, 0x5EA), (0x621, 0x652), (0x901, 0x94D)),
    *((0x981, 0x9CD), (0xB82, 0xBCD), (0xE01, 0xE4E), (0x3041, 0x30FA), (0x4E00, 0x9FA5), (0xAC00, 0xD7A3)),
)
_SINGLE_CHARACTERS = ((0, 0x11FF), (0x1E00, 0x27BF), (0x3000, 0x33FF), (0xFB00, 0xFB4F), (0xFE00, 0xFFFD))
_CONTEXTS = ("{0}", "a{0}b", "a {0} b", "{0}{0}", " {0}\n", "a  {0}  b")
# What completes a character of which a piece holds only the end, or only the start.
_CHARACTER_HEADS = (b"", b"\xd0", b"\xe4", b"\xf0")
_CHARACTER_TAILS = (b"", b"\xa0", b"\xa0\xa0", b"\xa0\xa0\xa0")


def probes(pair: Pair) -> tuple[list[str], str]:
    """The texts, and words that say what they are."""
    engines = dict.fromkeys(side.lexicon.engine for side in (pair.a, pair.b))
    parts = [patterns(), _characters(), *map(_added_tokens, engines), *map(_pieces, engines)]
    texts = list(dict.fromkeys(itertools.chain(*parts)))
    tried = "scripts, marks, emoji, digits, whitespace, contractions, code"
    if any(engine.pieces for engine in engines):
        tried += ", added tokens, every piece"
    return texts, f"{len(texts):,} built-in probes ({tried})"


@functools.cache
def patterns() -> tuple[str, ...]:
    """The probes that depend on no vocabulary."""
    forms = [unicodedata.normalize(form, phrase) for phrase in _PHRASES for form in ("NFC", "NFD")]
    emoji = [context.format(symbol) for symbol in _EMOJI for context in _CONTEXTS]
    digits = [
        f"{lead}{'1234567890123'[:size]}" for size in range(1, 14) for lead in ("", "a ", "a", "a  ", "(")
    ]
    spaces = [
        context.format(space * size)
        for space, size in itertools.product(_SPACES, (1, 2, 3, 4, 8, 17))
        for context in ("{}", "a{}b", "{}a", "a{}", ".{}(")
    ]
    runs = [
        f"{lead}{mark * size}" for mark in string.punctuation for size in range(1, 17) for lead in ("", "a ")
    ]
    contractions = [
        f"{word}{mark}{end}" for word in ("it", "WE", "a ") for mark in "'’" for end in _CONTRACTIONS
    ]
    return tuple(
        dict.fromkeys([*_PHRASES, *forms, *emoji, *digits, *spaces, *runs, *contractions, *_words()])
    )


def letters(count: int) -> str:
    """A text of that many words, each of them a token at least."""
    return " ".join(itertools.islice(itertools.cycle(string.ascii_lowercase), count))


def _words() -> Iterator[str]:
    """Random words in each script, and random mixtures of everything."""
    chance = random.Random(0)
    alphabets = [_assigned(*script) for script in _SCRIPTS]
    for alphabet, _ in itertools.product(alphabets, range(25)):
        yield " ".join("".join(chance.choices(alphabet, k=size)) for size in (2, 5))
    parts = [
        *string.printable,
        *_EMOJI,
        *_SPACES,
        *_assigned(0x300, 0x30C),
        "the",
        " of",
        "Word",
        "ß",
        "中",
        "'s",
    ]
    for _ in range(600):
        yield "".join(chance.choices(parts, k=6))


def _characters() -> Iterable[str]:
    return (f"a{character}b" for block in _SINGLE_CHARACTERS for character in _assigned(*block))


def _assigned(first: int, last: int) -> list[str]:
    """By Unicode 3.2, which unlike the current version is the same in every Python."""
    return [c for c in map(chr, range(first, last + 1)) if unicodedata.ucd_3_2_0.category(c) != "Cn"]


def _added_tokens(engine: Engine) -> Iterator[str]:
    for id in engine.ids_with(Role.ADDED | Role.SPECIAL):
        token = engine.pieces.get(id, b"").decode(errors="ignore")
        yield from (context.format(token) for context in _CONTEXTS)
        yield token.swapcase()


def _pieces(engine: Engine) -> Iterator[str]:
    continuations = set(engine.ids_with(Role.CONTINUATION))
    for id, piece in engine.pieces.items():
        try:
            yield (b"q" + piece if id in continuations else piece).decode()
        except UnicodeDecodeError:
            yield from _completed(piece)


def _completed(piece: bytes) -> Iterator[str]:
    """The text in which a piece with partial characters can stand, if there is one."""
    stray = len(re.split(rb"[^\x80-\xbf]", piece, maxsplit=1)[0])
    for tail in _CHARACTER_TAILS:
        text = (_CHARACTER_HEADS[min(stray, 3)] + piece + tail).decode(errors="replace")
        if "\ufffd" not in text:
            yield text
