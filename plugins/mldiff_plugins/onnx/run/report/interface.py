"""Which of the differences in structure still decide once the models have been run."""

from collections.abc import Sequence

import attrs
from onnx import TypeProto

from mldiff import Change, Section
from mldiff_plugins.onnx.run.inputs.slots import declared_dims
from mldiff_plugins.onnx.run.pair import Pair


def split_structure(sections: Sequence[Section], pair: Pair) -> tuple[Section, list[Section]]:
    """The `interface` section and the others, which decide only under `--strict`."""
    interface = next(section for section in sections if section.id == "interface")
    rest = [section for section in sections if section is not interface]
    if pair.options.strict:
        return interface, rest
    binding: list[Change] = []
    loose: list[Change] = []
    for row in interface.changes:
        (loose if row.kind == "default" or _is_refined(row, pair) else binding).append(row)
    rest.append(Section("declarations", "Declarations that no caller depends on", loose))
    rest = [attrs.evolve(section, decides=False) for section in rest]
    return attrs.evolve(interface, changes=binding, total=len(binding)), rest


def _is_refined(row: Change, pair: Pair) -> bool:
    """Whether an output only declares more or less of its shape, as it does after shape inference."""
    name = row.data.get("name_a")
    if row.kind != "output" or name != row.data.get("name_b") or name not in pair.a.outputs:
        return False
    a, b = pair.a.outputs[name].type.tensor_type, pair.b.outputs[name].type.tensor_type
    return bool(a.elem_type) and a.elem_type == b.elem_type and _can_be_equal(a, b)


def _can_be_equal(a: TypeProto.Tensor, b: TypeProto.Tensor) -> bool:
    dims_a, dims_b = declared_dims(a), declared_dims(b)
    if dims_a is None or dims_b is None:
        return True
    return len(dims_a) == len(dims_b) and all(
        x == y for x, y in zip(dims_a, dims_b, strict=True) if isinstance(x, int) and isinstance(y, int)
    )
