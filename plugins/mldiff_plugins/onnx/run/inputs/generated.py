"""Seeded values that are valid for what each input is used as."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mldiff_plugins.onnx.run.inputs.shapes import (
    MAX_ELEMENTS,
    PLANS,
    Key,
    Shape,
    Sizes,
    is_mask,
    is_too_large,
    pinned_sizes,
)
from mldiff_plugins.onnx.run.inputs.slots import Sample, Slot, Slots, shapes_of
from mldiff_plugins.onnx.run.inputs.uses import Uses
from mldiff_plugins.onnx.run.side import Side
from mldiff_plugins.onnx.storage.elements import Array, is_float

# Small values bring out a lost epsilon, and large ones a lost clip or an overflow.
FLAVOURS = ("normal", "positive", "small", "large")
_SCALES = {"small": 0.01, "large": 4}
_WORDS = ("the", "Cat", "sat", "on", "a", "mat", "42", "naïve", "two words", "猫")


class NoValidInputsError(Exception):
    """The message says which input the user must supply."""


class Generator:
    """Completes the given inputs, if any, to samples."""

    def __init__(self, a: Side, b: Side, slots: Slots, shape: Mapping[str, object], seed: int) -> None:
        self._slots, self._seed = slots, seed
        self._pinned, self._shapes = pinned_sizes(shape, slots)
        # A is the reference: B's graph only speaks for the inputs that A lacks.
        uses_a = Uses(a)
        uses_b = Uses(b) if any(slot.name not in a.inputs for slot in slots.required) else uses_a
        self._uses = {slot.name: uses_a if slot.name in a.inputs else uses_b for slot in slots.required}
        for slot in slots.required:
            for key, size in self._set_by_weights(slot):
                self._pinned.setdefault(key, size)

    def _set_by_weights(self, slot: Slot) -> Iterator[tuple[Key, int]]:
        dims = slot.dims or ()
        for axis, size in self._uses[slot.name].sizes_set_by_weights(slot.name, len(dims)):
            if 0 <= axis < len(dims) and not isinstance(dim := dims[axis], int):
                yield dim or (slot.name, axis), size

    def missing(self, given: Mapping[str, Any]) -> list[Slot]:
        return [slot for slot in self._slots.required if slot.name not in given]

    def candidates(self, given: Mapping[str, Any], number: int) -> Iterator[tuple[Sample, str]]:
        """Ever more cautious samples, each with what it concedes, for the caller to try until one runs."""
        missing = self.missing(given)
        has_floats = any(slot.dtype is not None and is_float(slot.dtype) for slot in missing)
        tried = []
        for tame in (False, True):
            for plan in PLANS:
                sizes = Sizes(self._slots, self._pinned, self._shapes | shapes_of(given), plan, number)
                if (sizes.shapes, tame) not in tried:
                    tried.append((sizes.shapes, tame))
                    made = {slot.name: self._made(slot, sizes, number, tame) for slot in missing}
                    flavour = FLAVOURS[number] if has_floats else "integers"
                    conceded = [plan.concession, "only the smallest integers and positive floats" * tame]
                    yield Sample({**given, **made}, flavour), " and ".join(filter(None, conceded))

    def advice(self, given: Mapping[str, Any]) -> str:
        """What to supply if no candidate runs, or nothing if no guess was made that could be at fault."""
        missing = self.missing(given)
        integers = [slot for slot in missing if slot.dtype is not None and slot.dtype.kind in "iuO"]
        guessed = [slot for slot in integers if not is_mask(slot.name)]
        guessed = [slot for slot in guessed if not list(self._uses[slot.name].indexed_dims(slot.name))]
        dynamic = [slot for slot in missing if not all(isinstance(dim, int) for dim in slot.dims or ())]
        if guessed:
            return f" No valid values could be made for {_listed(guessed)}: give them with --inputs."
        if dynamic:
            return f" If the sizes are at fault, set those of {_listed(dynamic)} with --shape or --inputs."
        return f" If the values are at fault, give {_listed(missing)} with --inputs." if missing else ""

    def _made(self, slot: Slot, sizes: Sizes, number: int, tame: bool) -> Array:
        shape = sizes.shapes.get(slot.name)
        if slot.dtype is None:
            raise NoValidInputsError(f"Input {slot.name} is not a tensor: give it with --inputs.")
        if shape is None:
            raise NoValidInputsError(
                f"Input {slot.name} declares no shape: give it with --shape or --inputs."
            )
        if is_too_large(shape):
            raise NoValidInputsError(
                f"Input {slot.name} has the shape {list(shape)}, and at most {MAX_ELEMENTS:,} elements "
                "are generated: give it with --shape or --inputs."
            )
        random = np.random.default_rng([self._seed, number, self._slots.required.index(slot)])
        if slot.dtype.kind == "O":
            values = random.choice(_WORDS, shape)
        elif is_mask(slot.name) and shape:
            values = _mask(shape, sizes, number)
        elif slot.dtype.kind == "b":
            values = _flags(shape, number, random)
        elif is_float(slot.dtype):
            values = self._floats(slot, shape, "positive" if tame else FLAVOURS[number], random)
        else:
            values = self._integers(slot, shape, sizes, tame, random)
        return np.asarray(values).astype(slot.dtype)

    def _floats(self, slot: Slot, shape: Shape, flavour: str, random: np.random.Generator) -> Any:
        if len(shape) < 2 and re.search(r"scale|speed|temperature|sigma", slot.name.lower()):
            return random.uniform(0.5, 1.5, shape)
        if flavour == "positive":
            return 1 - random.random(shape, np.float32)
        values = random.standard_normal(shape, np.float32) * _SCALES.get(flavour, 1)
        return np.abs(values) if self._uses[slot.name].must_be_positive(slot.name) else values

    def _integers(
        self, slot: Slot, shape: Shape, sizes: Sizes, tame: bool, random: np.random.Generator
    ) -> Any:
        assert slot.dtype is not None
        name, uses = slot.name.lower(), self._uses[slot.name]
        limit = min(map(sizes.size_of, uses.indexed_dims(slot.name)), default=None)
        if "position" in name and shape:
            return np.broadcast_to((sizes.past + np.arange(shape[-1])) % (limit or 2**31), shape)
        if re.search(r"(^|_)(seq)?len(gth)?s?($|_)", name) and len(shape) < 2:
            return np.maximum(sizes.length - np.arange(np.prod(shape, dtype=int)), 1).reshape(shape)
        lowest, highest = _integer_range(slot.dtype)
        if limit is not None:
            low, high = 0, 1 if tame else max(limit, 1)
        elif uses.is_size(slot.name) or uses.must_be_positive(slot.name):
            low, high = 1, 2 if tame else 5
        elif tame:
            low, high = 0, 2
        else:
            low, high = (lowest, highest + 1) if slot.dtype.itemsize == 1 else (-16, 100)
        return random.integers(max(low, lowest), min(high, highest + 1), shape)


def _integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    bits = int(re.sub(r"\D", "", dtype.name))
    return (0, 2**bits - 1) if dtype.name.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _mask(shape: Shape, sizes: Sizes, number: int) -> Array:
    """Ones, then padding, which is longer in each row. A decoder's cached tokens are never padding."""
    rows = np.arange(np.prod(shape[:-1], dtype=int)).reshape(*shape[:-1], 1)
    maskable = max(min(shape[-1] // 2, shape[-1] - sizes.past - 1), 0)
    padding = (2 * rows + number % 2) % (maskable + 1)
    return np.asarray(np.arange(shape[-1]) < shape[-1] - padding)


def _flags(shape: Shape, number: int, random: np.random.Generator) -> Array:
    flags = np.array(random.random(shape) < 0.5)
    # A lone flag picks a branch, so it takes turns. Of several, one at least is set.
    flags.flat[:1] = flags.size > 1 or number % 2 == 0
    return flags


def _listed(slots: list[Slot]) -> str:
    names = [slot.name for slot in slots]
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
