"""The settings in which two tokenizers differ, and how to write them."""

import difflib
import functools
import itertools
import json
from collections.abc import Sequence
from typing import Any

import attrs
import xxhash

from mldiff.toolkit.tokenizer import Engine, Step
from mldiff_plugins.tokens.probes import letters

_LONGEST_VALUE = 500
_MOST_WORDS = 1 << 18
_SPACE_STEPS = ("PrefixSpace", "Metaspace", "Prepend", "Spaces")


@attrs.frozen
class Setting:
    """A step of one `stage` that only one side has, or that the sides have with other options."""

    stage: str
    a: Step | None
    b: Step | None

    @property
    def name(self) -> str:
        return str((self.a or self.b or {}).get("type", self.stage))

    @property
    def options(self) -> list[str]:
        """The names of the options that differ."""
        a, b = self.a or {}, self.b or {}
        return [name for name in sorted({*a, *b} - {"type"}) if a.get(name) != b.get(name)]

    @property
    def adds_spaces(self) -> bool:
        return any(step and step.get("type") in _SPACE_STEPS for step in (self.a, self.b))

    @property
    def is_edited_pattern(self) -> bool:
        return all(step and "regex" in step for step in (self.a, self.b)) and "regex" in self.options

    def written(self) -> tuple[str, str]:
        """Each side's step with only the options that differ, such as `Digits(individual_digits=true)`."""
        return self._written(self.a, self.b), self._written(self.b, self.a)

    def _written(self, step: Step | None, other: Step | None) -> str:
        if step is None:
            return f"no {self.name}"
        is_alike = other is not None and other.get("type") == step.get("type")
        names = (
            self.options if is_alike else [name for name in step if name != "type" and step[name] is not None]
        )
        values = ", ".join(f"{name}={_value(name, step.get(name), other or {})}" for name in names)
        return f"{step['type']}({values})" if values and "type" in step else step.get("type", values)


@functools.lru_cache(maxsize=32)
def differing_settings(a: Engine, b: Engine, stage: str) -> Sequence[Setting]:
    """Empty unless both expose the stage. Between two families, some may be only a matter of spelling."""
    if stage not in a.settings or stage not in b.settings:
        return ()
    steps_a, steps_b = a.settings[stage], b.settings[stage]
    if a.family != b.family:
        steps_a, steps_b = _portable(stage, steps_a), _portable(stage, steps_b)
    spelt_a, spelt_b = ([json.dumps(step, sort_keys=True) for step in steps] for steps in (steps_a, steps_b))
    edits = difflib.SequenceMatcher(None, spelt_a, spelt_b, autojunk=False).get_opcodes()
    found = []
    for _, first_a, stop_a, first_b, stop_b in (edit for edit in edits if edit[0] != "equal"):
        found += _paired(stage, steps_a[first_a:stop_a], list(steps_b[first_b:stop_b]))
    return found


@functools.lru_cache(maxsize=8)
def cut_differently(a: Engine, b: Engine, special_tokens: bool) -> str | None:
    """A text that the two sides' stored truncation cuts differently, if there is one of sensible length."""
    rules = [x.truncation and (x.truncation["max_length"], x.truncation.get("direction")) for x in (a, b)]
    if rules[0] == rules[1]:
        return None
    limit = min(rule[0] for rule in rules if rule)
    frame = min(len(x.encode("", special_tokens)) for x in (a, b))
    text = letters(min(max(limit + 1 - frame, 1), _MOST_WORDS))
    return text if all(len(x.encode(text, special_tokens)) > limit for x in (a, b)) else None


def _portable(stage: str, steps: Sequence[Step]) -> list[Step]:
    """Without what only one library would list: a model's options, and the spelling of bytes."""
    if stage == "model":
        return [{"type": step["type"]} for step in steps]
    return [step for step in steps if step["type"] != "ByteLevel"]


def _paired(stage: str, only_a: Sequence[Step], only_b: list[Step]) -> list[Setting]:
    """One step in place of another is one setting, and so are two steps of one type."""
    if len(only_a) == len(only_b) == 1:
        return [Setting(stage, only_a[0], only_b[0])]
    settings = []
    for step in only_a:
        alike = next((other for other in only_b if other["type"] == step["type"]), None)
        if alike is not None:
            only_b.remove(alike)
        settings.append(Setting(stage, step, alike))
    return settings + [Setting(stage, None, step) for step in only_b]


def _value(name: str, value: Any, other: Step) -> str:
    if name == "regex" and value:
        return _differing_alternatives(value, other.get(name) or "")
    written = "default" if value is None else json.dumps(value, ensure_ascii=False)
    return written if len(written) <= _LONGEST_VALUE else f"<hash {xxhash.xxh32_hexdigest(written.encode())}>"


def _differing_alternatives(pattern: str, other: str) -> str:
    """The pattern, with `...` for the alternatives at either end that the other has too."""
    parts, others = pattern.split("|"), other.split("|")
    start = _common_length(parts, others)
    stop = len(parts) - _common_length(parts[start:][::-1], others[start:][::-1])
    return "/" + "|".join(["..."] * bool(start) + parts[start:stop] + ["..."] * (stop < len(parts))) + "/"


def _common_length(a: Sequence[str], b: Sequence[str]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda both: both[0] == both[1], zip(a, b, strict=False)))
