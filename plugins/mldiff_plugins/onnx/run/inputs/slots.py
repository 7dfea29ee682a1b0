"""The inputs of the two models, as one list to fill."""

from collections.abc import Collection, Mapping
from typing import Any

import attrs
import numpy as np
from onnx import TypeProto

from mldiff import InputError
from mldiff_plugins.onnx.run.side import Side
from mldiff_plugins.onnx.storage.elements import element_type

# A size, the name of a dynamic one, or None for a dynamic one with no name.
Dim = int | str | None


@attrs.frozen
class Slot:
    """An input. `dtype` is None unless it is a tensor, and `dims` is None if its rank is not declared."""

    name: str
    dtype: np.dtype[Any] | None
    dims: tuple[Dim, ...] | None
    required: bool

    def __str__(self) -> str:
        dims = "" if self.dims is None else f"[{', '.join('?' if d is None else str(d) for d in self.dims)}]"
        return f"{self.dtype}{dims}"

    def checked(self, shape: tuple[int, ...], subject: str) -> tuple[int, ...]:
        """`shape`, if this input can have it."""
        dims = shape if self.dims is None else self.dims
        if len(dims) != len(shape) or any(
            isinstance(d, int) and d != n for d, n in zip(dims, shape, strict=True)
        ):
            raise InputError(f"{subject} has the shape {list(shape)}, but must be {self}")
        return shape


@attrs.frozen
class Sample:
    """One set of inputs, by slot name. Samples of one `flavour` are drawn alike."""

    values: dict[str, Any]
    flavour: str


def paired_names(a: Collection[str], b: Collection[str]) -> dict[str, str]:
    """A's name for each of B's that has one: the same name, or for renamed ones the same place."""
    only_a, only_b = [name for name in a if name not in b], [name for name in b if name not in a]
    renamed = dict(zip(only_b, only_a, strict=True)) if len(only_a) == len(only_b) else {}
    return {name: renamed.get(name, name) for name in b if name in a or name in renamed}


class Slots:
    """The inputs of either side, under A's name where both have one."""

    def __init__(self, a: Side, b: Side) -> None:
        self.name_in_a = paired_names(a.required_inputs, b.required_inputs)
        slots = {name: slot_of(a, name) for name in a.inputs}
        for name in b.inputs:
            other = slot_of(b, name)
            slot = slots.setdefault(self.name_in_a.get(name, name), other)
            slots[slot.name] = attrs.evolve(
                slot, dims=_narrowest(slot.dims, other.dims), required=slot.required or other.required
            )
        self.all = slots
        self.required = [slot for slot in slots.values() if slot.required]
        # Where only one side has a default, the other is fed that.
        self.defaults = {
            slot.name: side.model.tensor(original).array()
            for side in (a, b)
            for original in side.model.proto.graph.initializer
            if original.name in side.inputs and (slot := slots[original.name]).required
        }

    def feeds(self, side: Side, sample: Sample) -> dict[str, Any]:
        """A sample under this side's names, in its types."""
        names = self.name_in_a if side.label == "B" else {}
        found = {name: sample.values.get(names.get(name, name)) for name in side.feedable_inputs}
        return {name: _cast(value, slot_of(side, name)) for name, value in found.items() if value is not None}


def slot_of(side: Side, name: str) -> Slot:
    declared = side.inputs[name].type
    is_optional = declared.HasField("optional_type")
    tensor = (declared.optional_type.elem_type if is_optional else declared).tensor_type
    element = element_type(tensor.elem_type)
    required = not is_optional and name not in side.cutter.initializers
    return Slot(name, element.dtype if element else None, declared_dims(tensor), required)


def declared_dims(tensor: TypeProto.Tensor) -> tuple[Dim, ...] | None:
    if not tensor.HasField("shape"):
        return None
    # Exporters also spell a dynamic size as -1, or as the name "?".
    return tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param.strip("?") or None
        for dim in tensor.shape.dim
    )


def _narrowest(a: tuple[Dim, ...] | None, b: tuple[Dim, ...] | None) -> tuple[Dim, ...] | None:
    if a is None or b is None or len(a) != len(b):
        return b if a is None else a
    return tuple(y if isinstance(y, int) and not isinstance(x, int) else x for x, y in zip(a, b, strict=True))


def _cast(value: Any, slot: Slot) -> Any:
    if slot.dtype is None:
        return value
    with np.errstate(all="ignore"):
        return value.astype(slot.dtype, copy=False)


def shapes_of(values: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: value.shape for name, value in values.items() if isinstance(value, np.ndarray)}
