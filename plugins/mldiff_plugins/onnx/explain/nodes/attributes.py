"""How the labels of two matched vertices differ: operator, attributes, outputs and any other field."""

from collections.abc import Hashable, Iterator

import attrs
from onnx import AttributeProto

from mldiff import Piece
from mldiff_plugins.onnx.explain.interface import type_pieces
from mldiff_plugins.onnx.explain.spelling import attribute_text, attributes_text, hidden_difference, shortened
from mldiff_plugins.onnx.structure import operators
from mldiff_plugins.onnx.structure.defaults import ByName
from mldiff_plugins.onnx.structure.graph import Graph
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.protos import readable


@attrs.frozen
class Difference:
    """Differences are grouped by their `key` if they have one, and otherwise by their pieces."""

    kind: str
    a: list[Piece]
    b: list[Piece]
    attribute: str | None = None
    note: str = ""
    key: Hashable = None


@attrs.frozen
class _Setting:
    """An attribute as it takes effect. `value` is None if it has none, or one that is only implied."""

    value: Hashable
    piece: Piece
    proto: AttributeProto | None = None


def label_differences(a: Graph, x: int, b: Graph, y: int) -> Iterator[Difference]:
    left, right = a.signature(x), b.signature(y)
    if left.role in (Role.INPUT, Role.OUTPUT):
        if left.details != right.details:
            type_a, type_b = type_pieces(a, x, b, y)
            yield Difference(f"{left.role.name.lower()}s", [type_a], [type_b])
        return
    if (left.op, left.domain) != (right.op, right.domain):
        with_domain = left.domain != right.domain
        yield Difference("op", [_op_piece(a, x, with_domain)], [_op_piece(b, y, with_domain)])
    elif left.role is Role.NODE:
        yield from _attribute_differences(a, x, b, y)
        yield from _meaning_differences(a, x, b, y)
    if left.outputs != right.outputs:
        yield Difference("outputs", [_outputs_piece(left.outputs)], [_outputs_piece(right.outputs)])
    yield from detail_differences(a, x, b, y)


def detail_differences(a: Graph, x: int, b: Graph, y: int) -> Iterator[Difference]:
    left, right = dict(a.signature(x).details), dict(b.signature(y).details)
    for name in left | right:
        if (values := (left.get(name), right.get(name)))[0] != values[1]:
            pieces = [_detail_piece(a, x, name, values[0])], [_detail_piece(b, y, name, values[1])]
            yield Difference("attribute", *pieces, attribute=name, key=values)


def _detail_piece(graph: Graph, vertex: int, name: str, value: Hashable) -> Piece:
    for default in graph.protos[vertex].attribute_proto if graph.is_function(vertex) else ():
        if name == f"default of {readable(default.name)}":
            value = attribute_text(graph.model, default)
    return Piece(f"no {name}" if value is None else shortened(f"{name}={value}"))


def _op_piece(graph: Graph, vertex: int, with_domain: bool) -> Piece:
    it = graph.signature(vertex)
    text = f"{it.domain}.{it.op}" if with_domain and it.domain else it.op
    return Piece(text, attributes_text(graph, vertex, it.attributes))


def _outputs_piece(named: tuple[bool, ...]) -> Piece:
    slots = [str(slot) if is_named else "(unnamed)" for slot, is_named in enumerate(named)]
    return Piece(shortened(f"outputs {', '.join(slots)}") if slots else "no outputs")


def _attribute_differences(a: Graph, x: int, b: Graph, y: int) -> Iterator[Difference]:
    stated = dict(a.signature(x).attributes) | dict(b.signature(y).attributes)
    defaults_a, defaults_b = _defaults(a, x), _defaults(b, y)
    defaulted = [name for name in defaults_a if None not in (defaults_a[name], defaults_b.get(name))]
    for name in sorted({*stated, *defaulted}):
        left, right = _setting(a, x, name), _setting(b, y, name)
        if left.value != right.value:
            note = "" if name in stated else "The default has changed."
            if left.proto and right.proto:
                note = note or hidden_difference(a.model, left.proto, b.model, right.proto)
            yield Difference("attribute", [left.piece], [right.piece], name, note, (left.value, right.value))


def _defaults(graph: Graph, vertex: int) -> ByName:
    it = graph.signature(vertex)
    return graph.defaults.of(it.domain, it.op, it.opset)


def _setting(graph: Graph, vertex: int, name: str) -> _Setting:
    value = dict(graph.signature(vertex).attributes).get(name)
    default = _defaults(graph, vertex).get(name)
    given = graph.attributes(vertex).get(name, default)
    if given is None:
        return _Setting(None, Piece(f"no {name}"))
    text = f"{name}={attribute_text(graph.model, given)}"
    if value is not None:
        return _Setting(value, Piece(text), given)
    implied = None if default is None else graph.catalogue.attribute_value(graph.model, default)
    return _Setting(implied, Piece(text, "default"), given)


def _meaning_differences(a: Graph, x: int, b: Graph, y: int) -> Iterator[Difference]:
    left, right = a.signature(x), b.signature(y)
    axes = {setting.proto and setting.proto.i for setting in (_setting(a, x, "axis"), _setting(b, y, "axis"))}
    # From the last axis on, there is only the last axis.
    if left.domain or (left.op in operators.SOFTMAXES and axes == {-1}):
        return
    for meaning in operators.new_meanings(left.op, left.opset, right.opset):
        yield Difference(
            "op", [Piece(f"{left.op} {left.opset}")], [Piece(f"{right.op} {right.opset}")], note=meaning
        )
