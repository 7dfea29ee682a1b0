"""Where text can be cut so that its parts, encoded one by one, give the ids of the whole.

Only the tokenizers library says enough about itself. It first splits text at the added tokens that are not
normalised, then normalises and pre-tokenizes each part alone, and runs the model on each word alone.
"""

import re

from mldiff.toolkit.tokenizer import Engine

LINE_START = re.compile(r'\n(?<=[!-~]\n)(?=[A-Za-z{"#*-])')
"""A lone line feed between two visible characters."""

# The word patterns of GPT-2, and of Llama 3, Qwen and their like. None looks behind, and in each a word
# ends after a lone line feed, whether a visible character follows it or nothing does.
_WORD_PATTERNS = [
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    *(
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?{letter}+|\p{{N}}{digits}"
        rf"| ?[^\s\p{{L}}{marks}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        for letter, marks in ((r"\p{L}", ""), (r"[\p{L}\p{M}]", r"\p{M}"))
        for digits in ("", "{1,3}")
    ),
]


def can_cut_lines(tokenizer: Engine) -> bool:
    """Whether a cut after each `LINE_START` is safe."""
    steps = tokenizer.settings.get("pre_tokenizer", ())
    splits = [step for step in steps if step["type"] != "Digits" and step != {"type": "ByteLevel"}]
    return (
        _matches_anywhere(tokenizer)
        and any(splits == [{"type": "Split", "regex": pattern}] for pattern in _WORD_PATTERNS)
        and list(tokenizer.settings.get("normalizer", ())) in ([], [{"type": "NFC"}])
        and not any(token.lstrip or "\n" in token.content for token in (tokenizer.added or {}).values())
    )


def find_separator(tokenizer: Engine, sample: str) -> str:
    """The commonest added token in `sample` before which a cut is safe, or "".

    It must match wherever it occurs, and take nothing from its left. It stays at the head of its part, so
    that no later text is mistaken for the start of a prompt.
    """
    added = list((tokenizer.added or {}).values()) if _matches_anywhere(tokenizer) else []

    def is_safe(separator: str) -> bool:
        return not separator[0].isspace() and not any(
            (token.content.startswith(separator) and (token.lstrip or token.normalized))
            or _overlaps(token.content, separator)
            for token in added
        )

    present = [token.content for token in added if token.content and token.content in sample]
    return max(
        filter(is_safe, present), key=lambda text: (sample.count(text), sample.rfind(text)), default=""
    )


def _matches_anywhere(tokenizer: Engine) -> bool:
    if tokenizer.family != "tokenizers" or tokenizer.added is None:
        return False
    return not any(token.single_word for token in tokenizer.added.values())


def _overlaps(token: str, separator: str) -> bool:
    """Whether a match of `token` could cover the start of a later `separator`."""
    tails = (token[start:] for start in range(1, len(token)) if token[start] == separator[0])
    return any(tail.startswith(separator) or separator.startswith(tail) for tail in tails)
