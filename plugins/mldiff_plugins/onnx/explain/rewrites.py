"""The `rewrites` section: equal regions as one row, with a count."""

import collections
from collections.abc import Hashable

from mldiff import Change, Piece
from mldiff_plugins.onnx.explain.diagrams import diagram
from mldiff_plugins.onnx.explain.groups import common_name, common_pattern, grouped, op_between
from mldiff_plugins.onnx.explain.spelling import attributes_text
from mldiff_plugins.onnx.structure.graph import UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.matching import Matching
from mldiff_plugins.onnx.structure.protos import Fields
from mldiff_plugins.onnx.structure.regions import Region

# A longer side is summed up by operator.
_MOST_LISTED = 12


def rewrite_rows(matching: Matching) -> list[Change]:
    """Those that replace something come first, and then those that touch the most nodes."""

    def rank(row: Change) -> tuple[bool, int]:
        return row.op != "changed", -row.data["count"] * len(row.data["ops_a"] + row.data["ops_b"])

    regions = [it for it in matching.regions if any(sides(matching, it)) and not is_single(matching, it)]
    return sorted(
        (_row(matching, group) for group in grouped((_key(matching, it), it) for it in regions)), key=rank
    )


def sides(matching: Matching, region: Region) -> tuple[list[int], list[int]]:
    """A region's nodes in A and in B."""
    shown = Role.NODE, Role.ANNOTATION
    return [x for x in region.a if matching.a.role(x) in shown], [
        y for y in region.b if matching.b.role(y) in shown
    ]


def is_single(matching: Matching, region: Region) -> bool:
    """Whether it is one node with nothing in its place, which the `nodes` section lists."""
    return not (region.a and region.b) and sum(map(len, sides(matching, region))) == 1


def fate(matching: Matching, region: Region) -> str:
    """What the other side has in place of a region that is on one side only, if that is plain."""
    if not region.outputs or (region.a and region.b):
        return ""
    own, other, side = (matching.a, matching.b, "B") if region.a else (matching.b, matching.a, "A")
    partners = matching.partner_of_b if region.a else matching.partner_of_a
    outputs = region.outputs if region.a else [(y, x) for x, y in region.outputs]
    if all(own.origin(here) in own.tensors for here, _ in outputs):
        return "Applied to a constant."
    if all(there in other.tensors for _, there in outputs):
        return f"{side} has a constant in its place."
    stand_ins = [(here, partners[there]) for here, there in outputs]
    if all(twin != UNPAIRED and own.ancestry[here] == own.ancestry[twin] for here, twin in stand_ins):
        return f"A duplicate, which {side} computes only once."
    return ""


def _key(matching: Matching, region: Region) -> Hashable:
    censuses = [
        frozenset(collections.Counter((graph.op(vertex), held) for vertex, held in own.items()).items())
        for graph, own in zip((matching.a, matching.b), _own_attributes(matching, region), strict=True)
    ]
    return tuple(censuses), fate(matching, region)


def _own_attributes(matching: Matching, region: Region) -> tuple[dict[int, Fields], dict[int, Fields]]:
    """Each node's attributes, but for those that a fused node merely took over, such as a Conv's strides."""
    a, b = matching.a, matching.b
    nodes_a, nodes_b = sides(matching, region)
    left, right = (
        {x: a.signature(x).attributes for x in nodes_a},
        {y: b.signature(y).attributes for y in nodes_b},
    )
    for x, y in region.kin:
        left[x], right[y] = _beyond(a, x, b, y), _beyond(b, y, a, x)
    return left, right


def _beyond(graph: Graph, node: int, other_graph: Graph, other: int) -> Fields:
    """The attributes of a node that its counterpart neither states nor has by default."""
    theirs, stated = other_graph.signature(other), graph.attributes(node)
    defaults = other_graph.defaults.of(theirs.domain, theirs.op, theirs.opset)

    def is_shared(name: str, value: Hashable) -> bool:
        if name in dict(theirs.attributes):
            return (name, value) in theirs.attributes
        # The fused products spell out that they transpose nothing.
        is_off = name.startswith("trans") and not stated[name].i
        return is_off or graph.catalogue.is_default(graph.model, theirs.op, stated[name], defaults)

    return tuple(entry for entry in graph.signature(node).attributes if not is_shared(*entry))


def _row(matching: Matching, group: list[Region]) -> Change:
    a, b, first = matching.a, matching.b, group[0]
    left, right = _own_attributes(matching, first)
    members = [sides(matching, region) for region in group]
    names_a = [[a.where(x) for x in nodes] for nodes, _ in members]
    names_b = [[b.where(y) for y in nodes] for _, nodes in members]
    where = common_name([common_pattern(names) or names[-1] for names in (names_a if left else names_b)])
    data = {
        "count": len(group),
        "ops_a": [a.op(x) for x in left],
        "ops_b": [b.op(y) for y in right],
        "nodes_a": names_a,
        "nodes_b": names_b,
    }
    return Change(
        op_between(left, right),
        "rewrite",
        where,
        _pieces(a, left, len(group)),
        _pieces(b, right, 1 if left else len(group)),
        data=data,
        note=fate(matching, first),
        figures=[diagram(matching, *members[0])],
    )


def _pieces(graph: Graph, nodes: dict[int, Fields], times: int) -> list[Piece]:
    ops = [graph.op(vertex) for vertex in nodes]
    if len(nodes) > _MOST_LISTED or len(set(ops)) == 1:
        counts = collections.Counter(ops).most_common()
        ops = [f"{number:,} {op}" if number > 1 else op for op, number in counts]
    text = ", ".join(ops)
    if times > 1:
        text = f"{times:,} × ({text})" if len(nodes) > 1 else f"{times:,} × {text}"
    # The attributes of a fused node say what it took in; those of many nodes would only be noise.
    notes = [
        attributes_text(graph, vertex, held) for vertex, held in nodes.items() if held and len(nodes) <= 2
    ]
    return [Piece(text, "; ".join(notes))] if nodes else []
