"""The `cosmetic` section: differences that cannot change what a model computes."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

import attrs
from onnx import ModelProto

from mldiff import Change, Piece
from mldiff.toolkit.numbers import count
from mldiff_plugins.onnx.explain.cosmetics.encoding import encoding_rows
from mldiff_plugins.onnx.explain.groups import common_name
from mldiff_plugins.onnx.explain.settings import differing_entries
from mldiff_plugins.onnx.explain.spelling import shortened
from mldiff_plugins.onnx.structure.graph import MAIN, UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.matching import Matching
from mldiff_plugins.onnx.structure.protos import readable


@attrs.frozen(cache_hash=True)
class _Sort:
    """A kind of difference, and how each side has it."""

    kind: str
    a: str = ""
    b: str = ""


_SWAPPED = _Sort("operands", "operands", "swapped")
_COPIED = _Sort("sharing", "shared", "copied")
_SHARED = _Sort("sharing", "copied", "shared")

# Each with the vertex of A where it is.
Found = Iterator[tuple[_Sort, int]]


def cosmetic_rows(matching: Matching) -> list[Change]:
    a, b = matching.a, matching.b
    pairs = [*matching.pairs(), *matching.equal_constants]
    places: dict[_Sort, dict[int, None]] = collections.defaultdict(dict)
    found = _of_spellings(a, b, pairs), _of_operands(matching), _of_sharing(matching), _of_bodies(matching)
    for sort, x in itertools.chain(*found):
        places[sort][x] = None
    rows = [*_name_rows(a, b, pairs), *(_row(a, sort, list(vertices)) for sort, vertices in places.items())]
    rows += _model_rows(a.model.proto, b.model.proto)
    if matching.proved and not rows:
        rows += encoding_rows(a.model.proto, b.model.proto)
    return rows


def _row(graph: Graph, sort: _Sort, vertices: list[int]) -> Change:
    where = common_name([graph.where(vertex) for vertex in vertices])
    counted = count(len(vertices), "place")
    note, data = counted * (len(vertices) > 1 and where != counted), {"count": len(vertices)}
    if not sort.a:
        return Change("changed", sort.kind, where, note=note, data=data)
    return Change("changed", sort.kind, where, [Piece(sort.a)], [Piece(sort.b, note)], data=data)


def _name_rows(a: Graph, b: Graph, pairs: list[tuple[int, int]]) -> Iterator[Change]:
    # Those of the interface are not cosmetic, and any other output has the name of the value that it gives.
    public = {a.names[end] for end in a.operands[MAIN]}
    outputs = {end for body in a.bodies for end in a.ends(body, Role.OUTPUT)}
    left, right = a.node_names, b.node_names
    nodes = {x: y for x, y in pairs if left[x] != right[y] and left[x] is not None and right[y] is not None}
    yield from _renamed("nodes", nodes, left, right)
    values = {x: y for x, y in pairs if b.names[y] != a.names[x] not in public and x not in outputs}
    yield from _renamed("values", values, a.names, b.names)


def _renamed(where: str, pairs: dict[int, int], left: list[Any], right: list[Any]) -> Iterator[Change]:
    for x, y in itertools.islice(pairs.items(), 1):
        more = f"and {len(pairs) - 1:,} more" * (len(pairs) > 1)
        pieces = [Piece(readable(left[x] or "(none)"))], [Piece(readable(right[y] or "(none)"), more)]
        yield Change("changed", "name", where, *pieces, data={"count": len(pairs)})


def _of_spellings(a: Graph, b: Graph, pairs: list[tuple[int, int]]) -> Found:
    known: dict[tuple[bytes, bytes], list[_Sort]] = {}
    for x, y in [(x, y) for x, y in pairs if a.spellings[x] != b.spellings[y]]:
        if (key := (a.spellings[x], b.spellings[y])) not in known:
            known[key] = list(_of_constant(a, x, b, y) if x in a.tensors else _of_node(a, x, b, y))
        yield from ((sort, x) for sort in known[key])


def _of_node(a: Graph, x: int, b: Graph, y: int) -> Iterator[_Sort]:
    yield from _of_notes(a.protos[x], b.protos[y])
    if a.op(x) != b.op(y):
        return
    left, right = a.attributes(x), b.attributes(y)
    stated = dict(a.signature(x).attributes) | dict(b.signature(y).attributes)
    for name in left | right:
        if name in left and name in right:
            yield from _of_notes(left[name], right[name])
        elif name not in stated:
            yield _Sort("default", *("stated" if name in side else "left out" for side in (left, right)))


def _of_constant(a: Graph, x: int, b: Graph, y: int) -> Iterator[_Sort]:
    homes = ["Constant node" if is_node else "initializer" for is_node in (a.is_node(x), b.is_node(y))]
    if homes[0] != homes[1]:
        yield _Sort("constant", *homes)
    elif type(a.protos[x]) is type(b.protos[y]):
        yield from _of_notes(a.protos[x], b.protos[y])
    # How an optimised model is stored is mldiff's own choice.
    is_temporary = any(graph.model.name.startswith("ort:") for graph in (a, b))
    if a.tensors[x].storage != b.tensors[y].storage and not is_temporary:
        yield _Sort("storage", a.tensors[x].storage, b.tensors[y].storage)


def _of_notes(left: Any, right: Any) -> list[_Sort]:
    fields = ("doc_string", "metadata_props")
    return [_Sort(field) for field in fields if getattr(left, field, None) != getattr(right, field, None)]


def _of_operands(matching: Matching) -> Found:
    a, b, partners = matching.a, matching.b, matching.partner_of_a
    yield from ((_SWAPPED, x) for x in matching.swapped)
    for x in sorted({*a.padding, *(matching.partner_of_b[y] for y in b.padding)} - {UNPAIRED}):
        if partners[x] != UNPAIRED and (sizes := (a.padding[x], b.padding[partners[x]]))[0] != sizes[1]:
            yield _Sort("empty_input", *(count(size, "trailing empty name") for size in sizes)), x


def _of_sharing(matching: Matching) -> Found:
    pairs = matching.equal_constants
    one_of_b, one_of_a = dict(pairs), {y: x for x, y in pairs}
    yield from ((_COPIED, x) for x, y in pairs if one_of_b[x] != y)
    yield from ((_SHARED, u) for x, y in pairs if one_of_a[y] != x for u in (x, one_of_a[y]))


def _of_bodies(matching: Matching) -> Found:
    a, b, partners = matching.a, matching.b, matching.partner_of_a
    for x, body in a.bodies.items():
        if (y := partners[x]) == UNPAIRED:
            continue
        order = [vertex for vertex in partners[body.nodes.start : body.nodes.stop] if vertex != UNPAIRED]
        if order != sorted(order):
            yield _Sort("order", "nodes", "reordered"), x
        yield from ((sort, x) for sort in _of_body(body.proto, b.bodies[y].proto))
        for end in a.operands[x]:
            if partners[end] != UNPAIRED:
                yield from ((sort, end) for sort in _of_notes(a.protos[end], b.protos[partners[end]]))


def _of_body(left: Any, right: Any) -> Iterator[_Sort]:
    if left.name != right.name:
        yield _Sort("name", shortened(repr(left.name)), shortened(repr(right.name)))
    yield from _of_notes(left, right)
    if len(left.value_info) != len(right.value_info):
        yield _Sort(
            "value_info", *(count(len(body.value_info), "entry", "entries") for body in (left, right))
        )
    elif _declared_types(left) != _declared_types(right):
        yield _Sort("value_info")


def _declared_types(body: Any) -> list[bytes]:
    """Apart from names, which have their own row."""
    return sorted(info.type.SerializeToString() for info in body.value_info)


def _model_rows(a: ModelProto, b: ModelProto) -> Iterator[Change]:
    def texts(model: ModelProto, fields: tuple[str, ...]) -> dict[str, str]:
        text = " ".join(readable(getattr(model, field)) for field in fields if getattr(model, field))
        return {"model": text} if text else {}

    for kind, fields in (
        ("producer", ("producer_name", "producer_version")),
        ("doc_string", ("doc_string",)),
    ):
        yield from differing_entries(kind, texts(a, fields), texts(b, fields))
