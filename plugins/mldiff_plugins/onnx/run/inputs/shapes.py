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
        own = [slot for slot in slots.required if "encoder" not in slot.name]
        caches = [slot for slot in own if _is_cache(slot)]
        masks = [slot for slot in own if caches and slot.dims and is_mask(slot.name)]
        tokens = (slot for slot in own if slot not in caches and not is_mask(slot.name))
        self._tokens = next((slot.name for slot in tokens if len(slot.dims or ()) > 1), None)
        totals = [total for mask in masks if (total := self._known(mask, len(mask.dims or ()) - 1))]
        for slot in slots.required:
            if slot not in caches and slot not in masks:
                self._choose(slot)
        self.length = self.shapes[self._tokens][1] if self._tokens else 1
        self.past = self._choose_decoder_state(caches, masks, totals) if caches else 0

    def size_of(self, dim: Dim) -> int:
        """The size of a dimension of any value in the graph, or if that is not known the least it may be."""
        if isinstance(dim, int):
            return dim
        return self.sizes.get(dim or "", min(self.sizes.values(), default=2))

    def _choose_decoder_state(self, caches: list[Slot], masks: list[Slot], totals: list[int]) -> int:
        """All the caches hold the same tokens, and a mask covers those and the new ones. Returns how many."""
        past = self._known(caches[0], _past_axis(caches[0]))
        if past is None:
            past = (
                max(totals[0] - self.length, 0)
                if totals
                else self._unused(itertools.count(5 + 4 * self._number))
            )
        for slot in caches:
            self._settle(slot, _past_axis(slot), past)
        for slot in masks:
            is_open = slot.name not in self.shapes and not isinstance((slot.dims or ())[-1], int)
            self._settle(slot, len(slot.dims or ()) - 1, past + self.length)
            # Some exporters give the mask's length the same name as that of the new tokens.
            if is_open:
                self.shapes[slot.name] = (*self.shapes[slot.name][:-1], past + self.length)
        return past

    def _known(self, slot: Slot, axis: int) -> int | None:
        dim = (slot.dims or ())[axis]
        return dim if isinstance(dim, int) else self.sizes.get(dim or (slot.name, axis))

    def _settle(self, slot: Slot, axis: int, size: int) -> None:
        """Choose a shape that has this size on one axis, unless another is asked for."""
        if not isinstance(dim := (slot.dims or ())[axis], int):
            self.sizes.setdefault(dim or (slot.name, axis), size)
        self._choose(slot)

    def _choose(self, slot: Slot) -> None:
        if slot.name not in self.shapes and slot.dims is not None:
            self.shapes[slot.name] = tuple(self._size(slot, axis) for axis in range(len(slot.dims)))

    def _size(self, slot: Slot, axis: int) -> int:
        if (known := self._known(slot, axis)) is not None:
            return known
        keys: list[Key] = [*_terms((slot.dims or ())[axis])] or [(slot.name, axis)]
        for key in keys:
            if key not in self.sizes:
                self.sizes[key] = (
                    int(key)
                    if isinstance(key, str) and key.isdecimal()
                    else self._fresh(slot, axis, str(key))
                )
        return sum(self.sizes[key] for key in keys)

    def _fresh(self, slot: Slot, axis: int, name: str) -> int:
        plan = self._plan
        is_batch = "batch" in name.lower() or (axis == 0 and len(slot.dims or ()) > 1)
        if plan.equal:
            return 4 + self._number
        if (is_batch and plan.single) or (plan.one_token and axis == 1 and slot.name == self._tokens):
            return 1
        if plan.tied and axis in self._by_axis:
            return self._by_axis[axis]
        size = self._unused(itertools.count(2 + self._number % 2) if is_batch else self._candidates(slot))
        self._by_axis.setdefault(axis, size)
        return size

    def _candidates(self, slot: Slot) -> Iterator[int]:
        rank = len(slot.dims or ())
        # Networks halve an image about five times.
        if rank > 3 and not re.search("past|cache", slot.name):
            return itertools.count((224 if self._plan.large else 64) + 32 * (self._number % 2), 32)
        if self._plan.large:
            is_audio = rank < 3 and slot.dtype is not None and is_float(slot.dtype)
            return itertools.count((4096 if is_audio else 64) + 64 * self._number, 64)
        return itertools.count(7 + 4 * self._number, 2)

    def _unused(self, candidates: Iterator[int]) -> int:
        return next(size for size in candidates if size not in self.sizes.values())


def _is_cache(slot: Slot) -> bool:
    return len(slot.dims or ()) >= 3 and bool(re.search("past|cache", slot.name.lower()))


def _past_axis(cache: Slot) -> int:
    dims = cache.dims or ()
    named = [axis for axis, dim in enumerate(dims) if isinstance(dim, str) and re.search(r"past|seq", dim)]
    dynamic = [axis for axis, dim in enumerate(dims) if axis and not isinstance(dim, int)]
    return (named or dynamic or [len(dims) - 2])[-1]


def is_too_large(shape: Shape) -> bool:
    return math.prod(shape) > MAX_ELEMENTS
