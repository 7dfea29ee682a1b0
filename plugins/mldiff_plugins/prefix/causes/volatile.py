"""Finding where two texts differ only in a timestamp, an id or whitespace."""

import functools
import re

import attrs

_WEEKDAY = r"(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?,? )?"
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{4}|\d{1,2}/\d{1,2}/\d\d|\d{4}年\d{1,2}月\d{1,2}日"
    rf"|{_DAY}[- ](?:of )?{_MONTH},?[- ]\d{{4}}|{_MONTH}  ?{_DAY}(?:,? \d{{4}})?(?![\d:])|{_MONTH} \d{{4}}"
)
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d)?"
_TIMESTAMP = (
    rf"{_WEEKDAY}(?:{_DATE})(?:(?:T|,? |_| at ){_TIME})?|{_WEEKDAY}{_TIME}"
    r"|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b|星期[一二三四五六日天]"
    r"|20\d{6}T?\d{6}Z?\b|1[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d+)?(?![\w-])"
)
_LABEL = r"(?i:id|uuid|session|nonce|checksum|hash|trace|etag|crc|cch|sha\d*)\"?(?:=|: ?| #?)\"?"
_ID = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|(?:0x)?[0-9a-fA-F]{8,}\b|\d{6,}\b"
    r"|(?:call|req|msg|toolu|chatcmpl|sess|trace|run)[-_](?![a-z]+\b)[A-Za-z0-9]{6,}\b(?!-)"
    r"|(?=[A-Za-z]{0,32}\d)(?=\d{0,32}[A-Za-z])[A-Za-z0-9]{12,}\b"
    rf"|{_LABEL}(?:(?=[A-Za-z_-]{{0,32}}\d)[\w-]{{3,}}|[a-f]{{4,}}\b)"
)
_VOLATILE = re.compile(rf"(?<![A-Za-z0-9])(?:(?P<timestamp>{_TIMESTAMP})|(?P<volatile_id>{_ID}))", re.ASCII)
# Far cheaper to search for, and part of nearly all that the pattern above matches.
_HINT = re.compile(r"[0-9a-f期](?:(?<=[0-9期])|[a-f]{3}|ay)")
_SENTENCE_END = re.compile(r"\. (?=[A-Z])")
_SPACE = re.compile(r"\s*")
_REACH = 96

STEADY_CHARACTERS = 200
"""So much equal text after a difference shows that it is noise in a shared text, not another text."""


def masked(text: str) -> str:
    """The text without what is volatile. Most of its sentences have been seen before."""
    return "".join(map(_masked_line, _SENTENCE_END.sub(".\n", text).splitlines()))


def opening(text: str) -> str:
    """The start of a text without what is volatile."""
    return masked(text[: STEADY_CHARACTERS * 3])[: STEADY_CHARACTERS * 3 // 4]


@functools.lru_cache(1 << 12)
def _masked_line(line: str) -> str:
    return squeezed(_VOLATILE.sub("\0", line) if _HINT.search(line) else line)


def squeezed(text: str) -> str:
    return "".join(text.split())


@attrs.frozen
class Edit:
    """`new[start:end]` stands where the old text has `old`."""

    cause: str
    start: int
    end: int
    old: str


def volatile_edits(
    old: str, new: str, margin: int = STEADY_CHARACTERS, *, goes_on: bool = False
) -> list[Edit]:
    """The volatile differences that are followed by `margin` characters without any other difference.

    If there is no other difference, that is all of them. With `goes_on`, `new` may run past `old`'s end.
    """
    edits: list[Edit] = []
    at_old = at_new = 0
    while True:
        agreed = common_length(old, new, at_old, at_new)
        at_old, at_new = at_old + agreed, at_new + agreed
        if at_old == len(old) and (goes_on or at_new == len(new)):
            return edits
        value_old, value_new = _value_at(old, at_old), _value_at(new, at_new)
        if value_old and value_new and at_old - value_old.start() == at_new - value_new.start() <= agreed:
            edits.append(Edit(str(value_old.lastgroup), *value_new.span(), value_old[0]))
            ends = value_old.end(), value_new.end()
        else:
            ends = _after_space(old, at_old), _after_space(new, at_new)
            edits.append(Edit("whitespace", at_new, ends[1], old[at_old : ends[0]]))
        if ends == (at_old, at_new):
            return [edit for edit in edits[:-1] if at_new - edit.end >= margin]
        at_old, at_new = ends


def apply_edits(text: str, edits: list[Edit]) -> str:
    pieces, position = [], 0
    for edit in edits:
        pieces.append(text[position : edit.start] + edit.old)
        position = edit.end
    return "".join([*pieces, text[position:]])


def common_length(a: str, b: str, a_start: int = 0, b_start: int = 0) -> int:
    """How far two texts agree from the given starts, at a cost that follows the answer."""
    limit = min(len(a) - a_start, len(b) - b_start)
    low, high = 0, min(limit, 64)
    while low < high and a.startswith(b[b_start + low : b_start + high], a_start + low):
        low, high = high, min(limit, high * 8)
    while high - low > 1:
        middle = (low + high) // 2
        agrees = a.startswith(b[b_start + low : b_start + middle], a_start + low)
        low, high = (middle, high) if agrees else (low, middle)
    return low


def _value_at(text: str, position: int) -> re.Match[str] | None:
    start = max(position - _REACH, text.rfind("\n", max(position - _REACH, 0), position), 0)
    for match in _VOLATILE.finditer(text, start, position + 2 * _REACH):
        if match.end() >= position:
            return match if match.start() <= position else None
    return None


def _after_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position
