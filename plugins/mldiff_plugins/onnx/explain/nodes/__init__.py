"""The `nodes` section: what changed in a matched node, and single nodes that were added or removed."""

from collections.abc import Hashable, Iterator

import attrs

from mldiff import Change, Piece
from mldiff.toolkit.numbers import count
from mldiff_plugins.onnx.explain.diagrams import diagram
from mldiff_plugins.onnx.explain.groups import common_name, common_pattern, grouped, op_between
from mldiff_plugins.onnx.explain.nodes.attributes import Difference, label_differences
from mldiff_plugins.onnx.explain.nodes.edges import Edges
from mldiff_plugins.onnx.explain.rewrites import fate, is_single, sides
from mldiff_plugins.onnx.explain.spelling import attributes_text
from mldiff_plugins.onnx.structure.graph import MAIN, Graph
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.matching import Matching


@attrs.frozen
class _Found:
    """A difference at one vertex of each side, or of one side only."""

    a: list[int]
    b: list[int]
    difference: Difference

    def subject(self, matching: Matching) -> tuple[Graph, int]:
        return (matching.a, self.a[0]) if self.a else (matching.b, self.b[0])


def node_rows(matching: Matching) -> list[Change]:
    """Changed nodes come first, since added and removed ones are mostly an optimiser's tidying."""
    return [
        _row(matching, group)
        for found in (_in_pairs(matching), _singles(matching))
        for group in grouped((_key(matching, it), it) for it in found)
    ]


def _in_pairs(matching: Matching) -> Iterator[_Found]:
    a, b = matching.a, matching.b
    by_labels: dict[Hashable, list[Difference]] = {}
    edges = Edges(matching)
    for x, y in matching.unsettled:
        is_interface = a.scopes[x] == MAIN and a.role(x) in (Role.INPUT, Role.OUTPUT)
        if (key := (a.labels[x], b.labels[y])) not in by_labels:
            by_labels[key] = [] if is_interface or key[0] == key[1] else list(label_differences(a, x, b, y))
        yield from (
            _Found([x], [y], difference) for difference in [*by_labels[key], *edges.differences(x, y)]
        )


def _singles(matching: Matching) -> Iterator[_Found]:
    for region in matching.regions:
        if is_single(matching, region):
            left, right = sides(matching, region)
            pieces = [_node_piece(matching.a, x) for x in left], [_node_piece(matching.b, y) for y in right]
            yield _Found(left, right, Difference("node", *pieces, note=fate(matching, region)))


def _node_piece(graph: Graph, vertex: int) -> Piece:
    return Piece(graph.op(vertex), attributes_text(graph, vertex, graph.signature(vertex).attributes))


def _key(matching: Matching, found: _Found) -> Hashable:
    graph, vertex = found.subject(matching)
    it = found.difference
    alike = it.key or tuple(tuple(piece.text for piece in side) for side in (it.a, it.b))
    return graph.op(vertex), it.kind, it.attribute, it.note, alike


def _row(matching: Matching, group: list[_Found]) -> Change:
    first, it = group[0], group[0].difference
    graph, vertex = first.subject(matching)
    op = graph.op(vertex)
    names_a = [matching.a.where(x) for found in group for x in found.a]
    names_b = [matching.b.where(y) for found in group for y in found.b]
    where = common_name(names_a or names_b)
    left, right = (
        _shared([found.difference.a for found in group]),
        _shared([found.difference.b for found in group]),
    )
    note = it.note
    if len(group) > 1 and not (left and right):
        leading = left or right
        leading[0] = Piece(f"{len(group):,} × {op}", leading[0].note)
    elif len(group) > 1:
        note = f"{count(len(group), f'{op} node' if graph.is_node(vertex) else 'place')}. {note}"
    elif it.kind not in ("node", "op") and op.lower() not in where.lower() and graph.is_node(vertex):
        note = f"The operator is {op}. {note}"
    data = {
        "node_a": names_a[0] if names_a else None,
        "node_b": names_b[0] if names_b else None,
        "attribute": it.attribute,
        "op_type": op,
        "count": len(group),
        "nodes_a": names_a,
        "nodes_b": names_b,
    }
    is_drawn = it.kind != "attribute" and graph.is_node(vertex)
    figures = [diagram(matching, first.a, first.b)] if is_drawn else []
    return Change(
        op_between(names_a, names_b),
        it.kind,
        where,
        left,
        right,
        data=data,
        note=note.strip(),
        figures=figures,
    )


def _shared(members: list[list[Piece]]) -> list[Piece]:
    """The pieces of a group, saying only what holds for all of it."""
    return [
        Piece(
            common_pattern([piece.text for piece in pieces]) or "…",
            pieces[0].note if len({piece.note for piece in pieces}) == 1 else "",
        )
        for pieces in zip(*members, strict=True)
    ]
