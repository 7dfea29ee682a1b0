"""The `rewrites` section: equal regions as one row, with a count."""

import collections
from collections.abc import Hashable
from typing import Literal

from mldiff import Change, Piece
from mldiff_plugins.onnx.explain.diagrams import diagram
from mldiff_plugins.onnx.explain.groups import common_name, common_pattern, grouped
from mldiff_plugins.onnx.explain.spelling import attributes_text
from mldiff_plugins.onnx.structure.graph import UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.matching import Matching
from mldiff_plugins.onnx.structure.regions import Region

# A longer side is summed up by operator.
_MOST_LISTED = 12


def rewrite_rows(matching: Matching) -> list[Change]:
    regions = [
        region
        for region in matching.regions
        if not is_single(matching, region)
        and (nodes_of(matching.a, region.a) or nodes_of(matching.b, region.b))
    ]
    rows = [_row(matching, group) for group in grouped((_key(matching, it), it) for it in regions)]
    return sorted(
        rows,
        key=lambda row: (
            row.op != "changed",
            -row.data["count"] * len(row.data["ops_a"] + row.data["ops_b"]),
        ),
    )


def nodes_of(graph: Graph, vertices: list[int]) -> list[int]:
    return [vertex for vertex in vertices if graph.role(vertex) in (Role.NODE, Role.ANNOTATION)]


def is_single(matching: Matching, region: Region) -> bool:
    """Whether it is one node with nothing in its place, which the `nodes` section lists."""
    return (
        not (region.a and region.b)
        and len(nodes_of(matching.a, region.a) + nodes_of(matching.b, region.b)) == 1
    )


def fate(matching: Matching, region: Region) -> str:
    """What the other side has in place of a region that is on one side only, if that is plain."""
    if not region.outputs or (region.a and region.b):
        return ""
    own, other, side = (matching.a, matching.b, "B") if region.a else (matching.b, matching.a, "A")
    partners = matching.partner_of_b if region.a else matching.partner_of_a
    outputs = region.outputs if region.a else [(y, x) for x, y in region.outputs]
    if all(there in other.tensors for _, there in outputs):
        return f"{side} has a constant in its place."
    twins = [(here, partners[there]) for here, there in outputs]
    if all(twin != UNPAIRED and own.ancestry[here] == own.ancestry[twin] for here, twin in twins):
        return f"A duplicate, which {side} computes only once."
    return ""


def _key(matching: Matching, region: Region) -> Hashable:
    def census(graph: Graph, vertices: list[int]) -> Hashable:
        own = _own_attributes(matching, region, graph)
        return frozenset(
            collections.Counter((graph.op(v), own[v]) for v in nodes_of(graph, vertices)).items()
        )

    return census(matching.a, region.a), census(matching.b, region.b), fate(matching, region)


def _own_attributes(
    matching: Matching, region: Region, graph: Graph
) -> dict[int, tuple[tuple[str, Hashable], ...]]:
    """Each node's attributes, but for those that a fused node merely took over, such as a Conv's strides."""
    vertices = region.a if graph is matching.a else region.b
    own = {vertex: graph.signature(vertex).attributes for vertex in vertices}
    for x, y in region.kin:
        kept = set(matching.a.signature(x).attributes) & set(matching.b.signature(y).attributes)
        vertex = x if graph is matching.a else y
        own[vertex] = tuple(entry for entry in own[vertex] if entry not in kept)
    return own


def _row(matching: Matching, group: list[Region]) -> Change:
    a, b, first = matching.a, matching.b, group[0]
    left, right = nodes_of(a, first.a), nodes_of(b, first.b)
    names_a = [[a.where(x) for x in nodes_of(a, region.a)] for region in group]
    names_b = [[b.where(y) for y in nodes_of(b, region.b)] for region in group]
    where = common_name([common_pattern(names) or names[-1] for names in (names_a if left else names_b)])
    pieces_a = _pieces(matching, first, a, left, len(group))
    pieces_b = _pieces(matching, first, b, right, 1 if left else len(group))
    op: Literal["changed", "added", "removed"] = "added" if not left else "changed" if right else "removed"
    data = {
        "count": len(group),
        "ops_a": [a.op(x) for x in left],
        "ops_b": [b.op(y) for y in right],
        "nodes_a": names_a,
        "nodes_b": names_b,
    }
    figures = [diagram(matching, "The first of them" if len(group) > 1 else where, left, right)]
    return Change(
        op, "rewrite", where, pieces_a, pieces_b, data=data, note=fate(matching, first), figures=figures
    )


def _pieces(matching: Matching, region: Region, graph: Graph, nodes: list[int], times: int) -> list[Piece]:
    ops = [graph.op(vertex) for vertex in nodes]
    if len(nodes) > _MOST_LISTED or len(set(ops)) == 1:
        ops = [
            f"{number:,} {op}" if number > 1 else op for op, number in collections.Counter(ops).most_common()
        ]
    text = ", ".join(ops)
    if times > 1:
        text = f"{times:,} × ({text})" if len(nodes) > 1 else f"{times:,} × {text}"
    # The attributes of a fused node say what it took in; those of many nodes would only be noise.
    own = _own_attributes(matching, region, graph) if len(nodes) <= 2 else {}
    notes = [attributes_text(graph, v, [name for name, _ in own[v]]) for v in nodes if own.get(v)]
    return [Piece(text, "; ".join(notes))] if nodes else []
