"""A mixed corpus: Python's own manual and source, and seeded text in many scripts."""

import itertools
import random
import sysconfig
import unicodedata
from pathlib import Path
from pydoc_data.topics import topics

SCRIPTS = (
    # Letters, the marks that may follow one, and what stands between words.
    ("abcdefghijlmnoprstuvaeioueéèàçüöäñßł", "", " "),
    ("абвгдежзийклмнопрстуфхцчшыьяаеио", "", " "),
    ("αβγδεζηθικλμνοπρστυάέίόω", "", " "),
    ("ابتثجحخدرزسشصعفقكلمنهوي", "", " "),
    ("कखगचजटडतदनपबमयरलवशसह", "ािीुेो्ं", " "),
    ("กขคงจชดตทนบปพมยรลวสหอาเ", "ัิีุ่้", ""),
    ("".join(map(chr, range(0x4E00, 0x9000, 7))), "", ""),
    ("".join(map(chr, range(0x3042, 0x3094))) + "日本語東京時間", "", ""),
    ("".join(map(chr, range(0xAC00, 0xD7A4, 28))), "", " "),
)
EMOJI = ("🙂", "🎉", "👍🏽", "❤️", "👩‍💻", "🇫🇷")


def mixed_text(size, seed=0):
    """About `size` bytes in whole lines: half prose, three tenths code, and the rest in other scripts."""
    draw = random.Random(seed)
    prose = [
        " ".join(p.split()) + "\n" for text in topics.values() for p in text.split("\n\n") if len(p) > 200
    ]
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = [line for path in sources for line in path.read_text("utf-8").splitlines(keepends=True)]
    languages = [_language(draw, *script) for script in SCRIPTS]
    makers = [
        lambda: "".join(draw.choices(prose, k=6)),
        lambda: "".join(code[(start := draw.randrange(len(code))) : start + 50]),
        lambda: _paragraph(draw, *draw.choice(languages)),
    ]
    passages, made = [], 0
    while made < size:
        passages.append(draw.choices(makers, (5, 3, 3))[0]())
        made += len(passages[-1].encode())
    return "".join(passages)


def _language(draw, letters, marks, space):
    lengths = (2, 9) if len(letters) < 60 else (1, 3)
    words = [
        "".join(draw.choice(letters) + draw.choice(["", *marks]) for _ in range(draw.randint(*lengths)))
        for _ in range(20_000)
    ]
    return words, list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1))), space


def _paragraph(draw, words, weights, space):
    sentences = []
    for _ in range(10):
        sentence = space.join(draw.choices(words, cum_weights=weights, k=draw.randint(5, 20))).capitalize()
        sentences.append(
            sentence + draw.choice([".", ".", "?", f" {draw.randrange(3000)}.", f" {draw.choice(EMOJI)}"])
        )
    return unicodedata.normalize("NFD" if draw.random() < 0.05 else "NFC", " ".join(sentences) + "\n")
