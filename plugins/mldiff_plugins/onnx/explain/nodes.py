"""The `nodes` section: what changed in a matched node, and single nodes that were added or removed."""

from collections.abc import Hashable, Iterator
from typing import Literal

import attrs

from mldiff import Change, Piece
from mldiff.toolkit.numbers import count
from mldiff_plugins.onnx.explain.attributes import Difference, label_differences
from mldiff_plugins.onnx.explain.diagrams import diagram
from mldiff_plugins.onnx.explain.edges import Edges
from mldiff_plugins.onnx.explain.groups import common_name, grouped
from mldiff_plugins.onnx.explain.rewrites import fate, is_single, nodes_of
from mldiff_plugins.onnx.explain.spelling import attributes_text
from mldiff_plugins.onnx.structure.graph import MAIN, UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.matching import Matching
from mldiff_plugins.onnx.structure.regions import Region


@attrs.frozen
class _Found:
    """A difference at vertex `x` of A and `y` of B, one of which may be UNPAIRED."""

    x: int
    y: int
    difference: Difference


def node_rows(matching: Matching) -> list[Change]:
    found = [
        *_in_pairs(matching),
        *(_single(matching, it) for it in matching.regions if is_single(matching, it)),
    ]
    return [_row(matching, group) for group in grouped((_key(matching, it), it) for it in found)]


def _key(matching: Matching, found: _Found) -> Hashable:
    it = found.difference
    graph, vertex = _subject(matching, found)
    texts = [tuple(piece.text for piece in side) for side in (it.a, it.b)]
    return graph.op(vertex), it.kind, it.attribute, it.note, it.values, *texts


def _subject(matching: Matching, found: _Found) -> tuple[Graph, int]:
    return (matching.b, found.y) if found.x == UNPAIRED else (matching.a, found.x)


def _row(matching: Matching, group: list[_Found]) -> Change:
    a, b, first = matching.a, matching.b, group[0]
    it = first.difference
    graph, vertex = _subject(matching, first)
    where = common_name([graph.where(_subject(matching, found)[1]) for found in group])
    names_a = [a.where(found.x) for found in group if found.x != UNPAIRED]
    names_b = [b.where(found.y) for found in group if found.y != UNPAIRED]
    op: Literal["changed", "added", "removed"] = (
        "added" if not names_a else "changed" if names_b else "removed"
    )
    subject = f"{graph.op(vertex)} node" if graph.is_node(vertex) else "place"
    is_clear = it.kind in ("node", "op") or graph.op(vertex) in where or not graph.is_node(vertex)
    lead = "" if len(group) == 1 and is_clear else f"{count(len(group), subject)}."
    data = {
        "node_a": next(iter(names_a), None),
        "node_b": next(iter(names_b), None),
        "attribute": it.attribute,
        "op_type": graph.op(vertex),
        "count": len(group),
        "nodes_a": names_a,
        "nodes_b": names_b,
    }
    left = _shared([found.difference.a for found in group])
    right = _shared([found.difference.b for found in group])
    shown = [v for v in [first.x] if v != UNPAIRED], [v for v in [first.y] if v != UNPAIRED]
    figures = [diagram(matching, where, *shown)] if it.kind != "attribute" and graph.is_node(vertex) else []
    return Change(
        op, it.kind, where, left, right, data=data, note=f"{lead} {it.note}".strip(), figures=figures
    )


def _shared(members: list[tuple[Piece, ...]]) -> list[Piece]:
    """The pieces of a group, with only those notes that hold for all of it."""
    return [
        pieces[0] if len({piece.note for piece in pieces}) == 1 else Piece(pieces[0].text)
        for pieces in zip(*members, strict=True)
    ]


def _single(matching: Matching, region: Region) -> _Found:
    graph, (vertex,) = (
        (matching.a, nodes_of(matching.a, region.a))
        if region.a
        else (matching.b, nodes_of(matching.b, region.b))
    )
    names = [name for name, _ in graph.signature(vertex).attributes]
    pieces = (Piece(graph.op(vertex), attributes_text(graph, vertex, names)),)
    if region.a:
        return _Found(vertex, UNPAIRED, Difference("node", a=pieces, note=fate(matching, region)))
    return _Found(UNPAIRED, vertex, Difference("node", b=pieces, note=fate(matching, region)))


def _in_pairs(matching: Matching) -> Iterator[_Found]:
    a, b = matching.a, matching.b
    by_labels: dict[Hashable, list[Difference]] = {}
    edges = Edges(matching)
    for x, y in matching.unsettled:
        is_interface = a.scopes[x] == MAIN and a.role(x) in (Role.INPUT, Role.OUTPUT)
        if a.labels[x] != b.labels[y] and not is_interface:
            key = a.labels[x], b.labels[y]
            if key not in by_labels:
                by_labels[key] = list(label_differences(a, x, b, y))
            yield from (_Found(x, y, difference) for difference in by_labels[key])
        yield from (_Found(x, y, difference) for difference in edges.differences(x, y))
