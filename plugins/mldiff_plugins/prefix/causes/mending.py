"""Undoing faults: putting back what an earlier request had where a later one differs only in form."""

import functools
import re
from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, NamedTuple

import attrs

from mldiff_plugins.prefix.causes.gists import PREAMBLE_ROLES, embedded_json
from mldiff_plugins.prefix.causes.volatile import STEADY_CHARACTERS, apply_edits, volatile_edits
from mldiff_plugins.prefix.logs.messages import media_of
from mldiff_plugins.prefix.logs.records import Chat, Item

Tools = tuple[Item, ...] | None
Group = tuple[str, str]


class Fault(NamedTuple):
    """`place` is a path in the request, and `pattern` is what faults of one group have in common."""

    cause: str
    pattern: str
    place: str

    @property
    def group(self) -> Group:
        return self.cause, self.pattern


def fault_at(cause: str, place: str, *, in_preamble: bool = False) -> Fault:
    """A system prompt stays at one index, while a fault in the history moves on with each turn."""
    return Fault(cause, place if in_preamble else re.sub(r"\[\d+\]", "[*]", place), place)


class Mender:
    """Mends the faults of the given groups, or all faults.

    `chat`, `prompt` and `item` take an old and a new version, and return the new one mended, with its faults.
    """

    def __init__(self, groups: Collection[Group] | None = None, margin: int = STEADY_CHARACTERS) -> None:
        self._groups = groups
        self._margin = margin
        self._faults: list[Fault] = []
        self.item = functools.cache(self._mend_item)
        self._tools = functools.cache(self._mend_tools)

    def chat(self, old: Chat, new: Chat, clock: Callable[[datetime], object]) -> tuple[Chat, list[Fault]]:
        """`old` has the earlier version of each message of `new`, at the same index."""
        tools, faults = self._tools(old.tools, new.tools)
        messages, faults = list(new.messages), list(faults)
        for index, (before, message) in enumerate(zip(old.messages, new.messages, strict=False)):
            if before is not message:
                messages[index], found = self.item(before, message, f"messages[{index}]")
                faults += found
        time = new.time
        if clock(old.time) != clock(time) and self._wants(fault := fault_at("timestamp", "chat_template")):
            time, faults = old.time, [fault, *faults]
        return attrs.evolve(new, messages=tuple(messages), tools=tools, time=time), faults

    def prompt(self, old: str, new: str) -> tuple[str, list[Fault]]:
        edits = volatile_edits(old, new, self._margin, goes_on=True)
        edits = [edit for edit in edits if self._wants(fault_at(edit.cause, "prompt"))]
        return apply_edits(new, edits), [fault_at(edit.cause, "prompt") for edit in edits]

    def _wants(self, fault: Fault) -> bool:
        return self._groups is None or fault.group in self._groups

    def _mend_tools(self, old: Tools, new: Tools) -> tuple[Tools, list[Fault]]:
        if not old or not new or old == new:
            return new, []
        faults = []
        earlier = {_name(tool): tool for tool in old}
        names = list(map(_name, new))
        if len(earlier) < len(old) or sorted(earlier) != sorted(names):
            return new, []
        moved = [index for index, name in enumerate(earlier) if names[index] != name]
        if moved and self._wants(fault := fault_at("tool_order", f"tools[{moved[0]}]")):
            faults.append(fault)
            by_name = dict(zip(names, new, strict=True))
            new = tuple(by_name[name] for name in earlier)
        mended = [self.item(earlier[_name(tool)], tool, f"tools[{names.index(_name(tool))}]") for tool in new]
        return tuple(tool for tool, _ in mended), faults + [fault for _, found in mended for fault in found]

    def _mend_item(self, old: Item, new: Item, place: str) -> tuple[Item, list[Fault]]:
        self._faults = []
        if place.startswith("tools"):
            value = self._value(old.value, new.value, lambda cause: fault_at(cause, place))
        elif old.role == new.role:
            value = {name: self._field(old.value, new, name, f"{place}.{name}") for name in new.value}
        if not self._faults:
            return new, []
        # Where nothing else differs, the old item serves, and whatever was derived from it is reused.
        is_restored = self._groups is None and value == old.value
        return old if is_restored else Item(value), list(dict.fromkeys(self._faults))

    def _field(self, old: dict[str, Any], new: Item, name: str, place: str) -> Any:
        before, value = old.get(name), new.value[name]
        if name == "content" and media_of(old) != media_of(new.value):
            return value
        if name != "tool_calls":
            in_preamble = new.role in PREAMBLE_ROLES
            return self._value(before, value, lambda cause: fault_at(cause, place, in_preamble=in_preamble))
        if before is None or len(before) != len(value):
            return value
        return [
            self._call(*calls, f"{place}[{index}]")
            for index, calls in enumerate(zip(before, value, strict=True))
        ]

    def _call(self, old: dict[str, Any], new: dict[str, Any], place: str) -> dict[str, Any]:
        call = dict(new)
        if "id" in new:
            call["id"] = self._value(old.get("id"), new["id"], lambda cause: fault_at(cause, f"{place}.id"))
        before, function = old.get("function"), new.get("function")
        if isinstance(before, dict) and isinstance(function, dict) and "arguments" in function:
            locate = functools.partial(fault_at, place=f"{place}.function.arguments")
            arguments = self._value(before.get("arguments"), function["arguments"], locate)
            call["function"] = function | {"arguments": arguments}
        return call

    def _value(self, old: Any, new: Any, locate: Callable[[str], Fault]) -> Any:
        def mends(cause: str) -> bool:
            if wanted := self._wants(fault := locate(cause)):
                self._faults.append(fault)
            return wanted

        if type(old) is not type(new):
            return new
        if isinstance(new, str):
            return new if old == new else self._text(old, new, mends)
        if isinstance(new, dict):
            reordered = old.keys() == new.keys() and list(old) != list(new)
            names = old if reordered and mends("key_order") else new
            return {name: self._value(old.get(name), new[name], locate) for name in names}
        if not isinstance(new, list) or len(old) != len(new):
            return new
        # Such as the `required` of a schema, made from a set.
        if old != new and all(isinstance(name, str) for name in old + new) and sorted(old) == sorted(new):
            return old if mends("key_order") else new
        return [self._value(before, member, locate) for before, member in zip(old, new, strict=True)]

    def _text(self, old: str, new: str, mends: Callable[[str], bool]) -> str:
        edits = volatile_edits(old, new, self._margin)
        if apply_edits(new, edits) != old and (value := embedded_json(new)) and value == embedded_json(old):
            return old if mends("key_order") else new
        return apply_edits(new, [edit for edit in edits if mends(edit.cause)])


def _name(tool: Item) -> str:
    function = tool.value.get("function")
    return str((function if isinstance(function, dict) else tool.value).get("name"))
