"""From the way a vocabulary spells its pieces (`Ġthe`, `▁the`, `##ing`, `<0xE2>`) to their bytes."""

import codecs
from collections.abc import Iterable, Mapping

import attrs

from mldiff.toolkit.tokenizer import Role

# Byte-level BPE writes a printable byte as itself, and the others in order as U+0100 and up.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_UNPRINTABLE = sorted(set(range(0x100)).difference(_PRINTABLE))
_BYTE_OF_SYMBOL = {byte: byte for byte in _PRINTABLE} | dict(enumerate(_UNPRINTABLE, 0x100))
BYTE_PIECES = {f"<0x{byte:02X}>": byte for byte in range(0x100)}


@attrs.frozen
class Spelling:
    """`space` stands for a space, `continuation` begins a piece inside a word, and `word_end` ends one."""

    byte_level: bool = False
    byte_fallback: bool = False
    space: str = " "
    continuation: str = ""
    word_end: str = ""

    def to_bytes(self, tokens: Iterable[str]) -> list[bytes]:
        """Each token's bytes, with no regard to affixes or fallback bytes."""
        if not self.byte_level:
            return [token.replace(self.space, " ").encode() for token in tokens]
        return list(map(_byte_level_bytes, tokens))

    def merges(self, halves: Iterable[str]) -> list[tuple[bytes, bytes]]:
        """The merges whose halves these are, in turn."""
        spelt = self.to_bytes(halves)
        return list(zip(spelt[::2], spelt[1::2], strict=True))

    def read(self, tokens: Mapping[int, str]) -> tuple[dict[int, bytes], dict[int, Role]]:
        """The bytes of each id, and the roles that the spelling shows."""
        roles: dict[int, Role] = {}
        if prefix := self.continuation:
            inner = {id: token[len(prefix) :] for id, token in tokens.items() if token.startswith(prefix)}
            inner = {id: rest for id, rest in inner.items() if rest}
            roles = dict.fromkeys(tokens, Role.WORD_START) | dict.fromkeys(inner, Role.CONTINUATION)
            tokens = {**tokens, **inner}
        if suffix := self.word_end:
            last = {id: token[: -len(suffix)] for id, token in tokens.items() if token.endswith(suffix)}
            roles |= dict.fromkeys(last, Role.WORD_END)
            tokens = {**tokens, **last}
        pieces = dict(zip(tokens, self.to_bytes(tokens.values()), strict=True))
        for id, token in tokens.items() if self.byte_fallback else ():
            if token in BYTE_PIECES:
                pieces[id], roles[id] = bytes([BYTE_PIECES[token]]), Role.BYTE
        return pieces, roles


def _byte_level_bytes(token: str) -> bytes:
    """A token with a character outside the alphabet stands for itself, as the library's decoder has it."""
    try:
        return codecs.charmap_encode(token, "strict", _BYTE_OF_SYMBOL)[0]
    except UnicodeEncodeError:
        return token.encode()
