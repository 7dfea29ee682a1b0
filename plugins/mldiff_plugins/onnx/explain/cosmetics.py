"""The `cosmetic` section: differences that cannot change what a model computes."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

from onnx import ModelProto

from mldiff import Change, Piece
from mldiff.toolkit.numbers import count
from mldiff_plugins.onnx.explain.encoding import encoding_rows
from mldiff_plugins.onnx.explain.groups import common_name
from mldiff_plugins.onnx.explain.settings import differing_entries
from mldiff_plugins.onnx.explain.spelling import shortened
from mldiff_plugins.onnx.structure.graph import MAIN, UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.matching import Matching
from mldiff_plugins.onnx.structure.protos import readable

# A kind, what it counts, and how each side has it.
Sort = tuple[str, str, str, str]


def cosmetic_rows(matching: Matching) -> list[Change]:
    a, b = matching.a, matching.b
    places: dict[Sort, dict[int, None]] = collections.defaultdict(dict)
    for sort, x in itertools.chain(_of_nodes(matching), _of_constants(matching), _of_bodies(matching)):
        places[sort][x] = None
    rows = [*_name_rows(matching), *(_row(a, sort, list(found)) for sort, found in places.items())]
    rows += _model_rows(a.model.proto, b.model.proto)
    if matching.proved and not rows:
        rows += encoding_rows(a.model.proto, b.model.proto)
    return rows


def _row(graph: Graph, sort: Sort, vertices: list[int]) -> Change:
    kind, noun, left, right = sort
    where = common_name([graph.where(vertex) for vertex in vertices])
    counted = count(len(vertices), noun) if len(vertices) > 1 and not where.endswith(" places") else ""
    if not left:
        return Change("changed", kind, where, note=counted, data={"count": len(vertices)})
    pieces = [Piece(shortened(left))], [Piece(shortened(right), counted)]
    return Change("changed", kind, where, *pieces, data={"count": len(vertices)})


def _name_rows(matching: Matching) -> Iterator[Change]:
    a, b = matching.a, matching.b
    pairs = [*matching.pairs(), *matching.equal_constants]
    # The name of an output is that of the value that it gives out.
    public = {a.names[end] for end in a.operands[MAIN]}
    ends = {end for body in a.bodies for end in a.ends(body, Role.OUTPUT)}
    values = [x for x, y in pairs if a.names[x] != b.names[y] and a.names[x] not in public and x not in ends]
    nodes_a, nodes_b = a.node_names, b.node_names
    nodes = [x for x, y in pairs if nodes_a[x] != nodes_b[y] and nodes_a[x] is not None is not nodes_b[y]]
    partners = matching.partner_of_a
    for noun, found, left, right in (("node", nodes, nodes_a, nodes_b), ("value", values, a.names, b.names)):
        if found:
            x, number = found[0], len(set(found))
            y = partners[x] if partners[x] != UNPAIRED else dict(matching.equal_constants)[x]
            more = f"and {number - 1:,} more" * (number > 1)
            pieces = [Piece(readable(left[x] or "(none)"))], [Piece(readable(right[y] or "(none)"), more)]
            yield Change("changed", "name", f"{noun}s", *pieces, data={"count": number})


def _of_nodes(matching: Matching) -> Iterator[tuple[Sort, int]]:
    a, b = matching.a, matching.b
    commutative = a.catalogue.commutative
    known: dict[tuple[bytes, bytes], list[Sort]] = {}
    for x, y in matching.pairs():
        spellings = a.spellings[x], b.spellings[y]
        if spellings[0] != spellings[1]:
            if spellings not in known:
                known[spellings] = list(_of_spelling(a, x, b, y))
            yield from ((sort, x) for sort in known[spellings])
        if commutative[a.labels[x]] and matching.is_swapped(x, y):
            yield ("operands", "node", "operands", "swapped"), x
    padded = {*a.padding, *(matching.partner_of_b[y] for y in b.padding)} - {UNPAIRED}
    for x in sorted(padded):
        if (y := matching.partner_of_a[x]) != UNPAIRED and a.padding[x] != b.padding[y]:
            yield (
                (
                    "empty_input",
                    "node",
                    *(f"{side} empty at the end" for side in (a.padding[x], b.padding[y])),
                ),
                x,
            )


def _of_spelling(a: Graph, x: int, b: Graph, y: int) -> Iterator[Sort]:
    yield from _of_notes(a.protos[x], b.protos[y], "node")
    if a.op(x) != b.op(y):
        return
    left, right = ({held.name: held for held in graph.protos[v].attribute} for graph, v in ((a, x), (b, y)))
    stated = dict(a.signature(x).attributes) | dict(b.signature(y).attributes)
    for name in left | right:
        if name in left and name in right:
            yield from _of_notes(left[name], right[name], "node")
        elif name not in stated:
            yield (
                ("default", "node", "stated", "left out")
                if name in left
                else ("default", "node", "left out", "stated")
            )


def _of_notes(left: Any, right: Any, noun: str) -> Iterator[Sort]:
    for field in ("doc_string", "metadata_props"):
        if getattr(left, field, None) != getattr(right, field, None):
            yield field, noun, "", ""


def _of_constants(matching: Matching) -> Iterator[tuple[Sort, int]]:
    a, b = matching.a, matching.b
    pairs = matching.equal_constants
    uses_a, uses_b = (collections.Counter(pair[side] for pair in pairs) for side in (0, 1))
    for x, y in pairs:
        homes = ["Constant node" if is_node else "initializer" for is_node in (a.is_node(x), b.is_node(y))]
        if homes[0] != homes[1]:
            yield ("constant", "constant", homes[0], homes[1]), x
        elif type(a.protos[x]) is type(b.protos[y]):
            yield from ((sort, x) for sort in _of_notes(a.protos[x], b.protos[y], "constant"))
        if (storage := a.tensors[x].storage) != b.tensors[y].storage:
            yield ("storage", "tensor", storage, b.tensors[y].storage), x
        if uses_a[x] > 1:
            yield ("sharing", "constant", "shared", "copied"), x
        if uses_b[y] > 1:
            yield ("sharing", "constant", "copied", "shared"), x


def _of_bodies(matching: Matching) -> Iterator[tuple[Sort, int]]:
    a, b, partners = matching.a, matching.b, matching.partner_of_a
    for x, body in a.bodies.items():
        if (y := partners[x]) == UNPAIRED:
            continue
        other = b.bodies[y].proto
        order = [v for v in partners[body.nodes.start : body.nodes.stop] if v != UNPAIRED]
        if order != sorted(order):
            yield ("order", "graph", "nodes", "reordered"), x
        if body.proto.name != other.name:
            yield ("name", "graph", repr(body.proto.name), repr(other.name)), x
        yield from ((sort, x) for sort in _of_notes(body.proto, other, "graph"))
        for end in a.operands[x]:
            if partners[end] != UNPAIRED:
                yield from (
                    (sort, end) for sort in _of_notes(a.protos[end], b.protos[partners[end]], "value")
                )
        sizes = len(body.proto.value_info), len(other.value_info)
        if sizes[0] != sizes[1]:
            yield (
                (
                    "value_info",
                    "graph",
                    count(sizes[0], "entry", "entries"),
                    count(sizes[1], "entry", "entries"),
                ),
                x,
            )
        elif _value_info(body.proto) != _value_info(other):
            yield ("value_info", "graph", "", ""), x


def _value_info(body: Any) -> list[bytes]:
    """Apart from names, which have their own row."""
    return sorted(info.type.SerializeToString() for info in body.value_info)


def _model_rows(a: ModelProto, b: ModelProto) -> Iterator[Change]:
    def producer(model: ModelProto) -> dict[str, str]:
        text = f"{readable(model.producer_name)} {readable(model.producer_version)}".strip()
        return {"model": text} if text else {}

    def doc_string(model: ModelProto) -> dict[str, str]:
        return {"model": readable(model.doc_string)} if model.doc_string else {}

    yield from differing_entries("producer", producer(a), producer(b))
    yield from differing_entries("doc_string", doc_string(a), doc_string(b))
