"""Choosing a size for each dynamic dimension."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping

import attrs

from mldiff import InputError
from mldiff_plugins.onnx.run.inputs.slots import Dim, Slot, Slots
from mldiff_plugins.onnx.storage.elements import is_float

Shape = tuple[int, ...]
# A dimension is known by its name, or if it has none by its input and axis.
Key = str | tuple[str, int]

MAX_ELEMENTS = 2**30


@attrs.frozen
class Plan:
    """A way to choose sizes. `concession` says what it gives up of sizes that are distinct and above 1."""

    concession: str = ""
    large: bool = False
    tied: bool = False
    equal: bool = False
    single: bool = False
    one_token: bool = False


# Tried in this order, until A runs.
PLANS = (
    Plan(),
    Plan("equal sizes on the same axis of each input", tied=True),
    Plan("a batch of 1", single=True),
    Plan("one new token", one_token=True),
    Plan(large=True),
    Plan("a batch of 1, and equal sizes on the same axis of each input", single=True, tied=True),
    Plan("a batch of 1", single=True, large=True, tied=True),
    Plan("one size for all dynamic dimensions", equal=True),
)


def is_mask(name: str) -> bool:
    return bool(re.search(r"masks?($|[^a-z])", name.lower()))


def pinned_sizes(asked: Mapping[str, object], slots: Slots) -> tuple[dict[Key, int], dict[str, Shape]]:
    """`--shape`, as sizes of named dimensions and as whole shapes of inputs."""
    named = [
        term
        for slot in slots.required
        for dim in slot.dims or ()
        for term in _terms(dim)
        if not term.isdecimal()
    ]
    sizes: dict[Key, int] = {}
    shapes: dict[str, Shape] = {}
    for name, given in asked.items():
        spelt = "x".join(map(str, given)) if isinstance(given, list | tuple) else str(given).strip("[]() ")
        if not re.fullmatch(r"(\d{1,12}( *[x×,] *\d{1,12})*)?", spelt):
            raise InputError(f"--shape {name}: {spelt!r} is neither a size nor a shape such as 1x3x224x224")
        shape = tuple(map(int, re.findall(r"\d+", spelt)))
        if name in named and len(shape) == 1:
            sizes[name] = shape[0]
        elif name in slots.all:
            shapes[name] = slots.all[name].checked(shape, f"--shape {name}")
        else:
            known = ", ".join(dict.fromkeys([*named, *(slot.name for slot in slots.required)]))
            fault = "is one dimension" if name in named else "names no dynamic dimension or input"
            raise InputError(f"--shape {name}: {fault}; there are: {known}")
    return sizes, shapes


def _terms(dim: Dim) -> list[str]:
    """Exporters name some dimensions with a sum, such as `past_sequence_length + 1`."""
    return [term.strip() for term in dim.split("+")] if isinstance(dim, str) else []


class Sizes:
    """The shapes of one sample. `number` counts the samples from 0, so that each gets other sizes."""

    def __init__(
        self, slots: Slots, pinned: Mapping[Key, int], shapes: Mapping[str, Shape], plan: Plan, number: int
    ) -> None:
        self._plan, self._number = plan, number
        self.sizes = dict(pinned)
        self._by_axis: dict[int, int] = {}
        self.shapes = dict(shapes)
        for name, shape in shapes.items():
            for axis, (dim, size) in enumerate(zip(slots.all[name].dims or (), shape, strict=False)):
                if not isinstance(dim, int):
                    self.sizes.setdefault(dim or (name, axis), size)
                    self._by_axis.setdefault(axis, size)
        caches = [slot for slot in slots.required if _is_cache(slot)]
        masks = [
            slot for slot in slots.required if caches and is_mask(slot.name) and "encoder" not in slot.name
        ]
        tokens = [slot for slot in slots.required if slot not in caches and not is_mask(slot.name)]
        tokens = [slot for slot in tokens if len(slot.dims or ()) >= 2 and "encoder" not in slot.name]
        self._tokens = tokens[0].name if tokens else None
        self._past: int | None = None
        for slot in slots.required:
            if slot not in masks:
                self._choose(slot, is_cache=slot in caches)
        self.length = self.shapes[self._tokens][1] if self._tokens else 1
        self.past = self.shapes[caches[0].name][_past_axis(caches[0])] if caches else 0
        for slot in masks:
            self._choose_decoder_mask(slot)

    def size_of(self, dim: Dim) -> int:
        """The size of a dimension of any value in the graph, or if that is not known the least it may be."""
        if isinstance(dim, int):
            return dim
        return self.sizes.get(dim or "", min(self.sizes.values(), default=2))

    def _choose(self, slot: Slot, *, is_cache: bool = False) -> None:
        if slot.name not in self.shapes and slot.dims is not None:
            self.shapes[slot.name] = tuple(self._size(slot, axis, is_cache) for axis in range(len(slot.dims)))

    def _choose_decoder_mask(self, slot: Slot) -> None:
        """It covers the cached tokens and the new ones, whatever name its last dimension has."""
        given = slot.name in self.shapes
        self._choose(slot)
        if not given and slot.dims and not isinstance(slot.dims[-1], int):
            self.shapes[slot.name] = (*self.shapes[slot.name][:-1], self.past + self.length)

    def _size(self, slot: Slot, axis: int, is_cache: bool) -> int:
        dim = (slot.dims or ())[axis]
        if isinstance(dim, int):
            return dim
        keys: list[Key] = [dim] if dim in self.sizes else [*_terms(dim)] or [(slot.name, axis)]
        for key in keys:
            if key not in self.sizes and not str(key).isdecimal():
                # All the caches hold the same tokens, even if their dimensions have no names.
                is_past = is_cache and axis == _past_axis(slot)
                self.sizes[key] = (self._past if is_past else None) or self._fresh(
                    slot, axis, str(key), is_past
                )
                self._past = self.sizes[key] if is_past else self._past
        return sum(self.sizes[key] if key in self.sizes else int(str(key)) for key in keys)

    def _fresh(self, slot: Slot, axis: int, name: str, is_past: bool) -> int:
        plan = self._plan
        is_batch = "batch" in name.lower() or (axis == 0 and len(slot.dims or ()) > 1)
        if plan.equal:
            return 4 + self._number
        if (is_batch and plan.single) or (plan.one_token and axis == 1 and slot.name == self._tokens):
            return 1
        if plan.tied and axis in self._by_axis and not is_past:
            return self._by_axis[axis]
        size = next(
            size for size in self._candidates(slot, is_batch, is_past) if size not in self.sizes.values()
        )
        self._by_axis.setdefault(axis, size)
        return size

    def _candidates(self, slot: Slot, is_batch: bool, is_past: bool) -> Iterator[int]:
        holds_floats = slot.dtype is not None and is_float(slot.dtype)
        if is_batch:
            return itertools.count(2 + self._number % 2)
        # Networks halve an image about five times.
        if len(slot.dims or ()) > 3 and not is_past and not _is_cache(slot):
            return itertools.count((224 if self._plan.large else 64) + 32 * (self._number % 2), 32)
        if self._plan.large:
            return itertools.count(
                (4096 if holds_floats and len(slot.dims or ()) < 3 else 64) + 64 * self._number, 64
            )
        return itertools.count(7 + 4 * self._number, 2)


def _is_cache(slot: Slot) -> bool:
    name = slot.name.lower()
    return len(slot.dims or ()) >= 3 and bool(re.search(r"past|cache", name)) and "encoder" not in name


def _past_axis(cache: Slot) -> int:
    dims = cache.dims or ()
    named = [axis for axis, dim in enumerate(dims) if isinstance(dim, str) and re.search(r"past|seq", dim)]
    dynamic = [axis for axis, dim in enumerate(dims) if axis and not isinstance(dim, int)]
    return (named or dynamic or [len(dims) - 2])[-1]


def is_too_large(shape: Shape) -> bool:
    return math.prod(shape) > MAX_ELEMENTS
