"""Tables of how often each operator occurs, and of which modules changed."""

import collections
import re

from mldiff import Table
from mldiff_plugins.onnx.explain.rewrites import sides
from mldiff_plugins.onnx.structure.graph import Graph
from mldiff_plugins.onnx.structure.matching import Matching

_LAYER_NUMBER = re.compile(r"(?<=[._/])\d+(?=[./]|$)")


def count_tables(matching: Matching) -> list[Table]:
    return [table for table in (_operator_table(matching), _module_table(matching)) if table.rows]


def _operator_table(matching: Matching) -> Table:
    left, right = _operator_counts(matching.a), _operator_counts(matching.b)
    rows = [
        (op, left[op], right[op], right[op] - left[op])
        for op in sorted(left | right)
        if left[op] != right[op]
    ]
    # New operators say the most about what a tool did.
    rows.sort(key=lambda row: (row[1] > 0, -abs(row[3])))
    return Table("Operators whose number changed", ["operator", "A", "B", "change"], rows)


def _operator_counts(graph: Graph) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for body in graph.bodies.values():
        for label, number in collections.Counter(graph.labels[body.nodes.start : body.nodes.stop]).items():
            counts[graph.catalogue.signatures[label].op] += number
    return counts


def _module_table(matching: Matching) -> Table:
    """A node that only B has counts for the module of those that it replaces, or else for its own."""
    a, b = matching.a, matching.b
    tally: dict[str, list[int]] = collections.defaultdict(lambda: [0, 0, 0])
    for region in matching.regions:
        left, right = (nodes[region.folded :] for nodes in sides(matching, region))
        for x in left:
            tally[_module(a, x)][0] += 1
        for y in right:
            tally[_module(a, left[-1]) if left else _module(b, y)][1] += 1
    for x, y in matching.unsettled:
        if a.is_node(x) and _is_changed(matching, x, y):
            tally[_module(a, x)][2] += 1
    rows = [
        (module or "(no module)", *numbers)
        for module, numbers in sorted(tally.items(), key=lambda it: -sum(it[1]))
    ]
    return Table("Nodes by module", ["module", "removed", "added", "changed"], rows if len(rows) > 1 else [])


def _is_changed(matching: Matching, x: int, y: int) -> bool:
    """In its operator, attributes or weights."""
    a, b = matching.a, matching.b
    constants = [(u, v) for u, v in matching.aligned(x, y) if u in a.tensors and v in b.tensors]
    return any(
        (a.op(u), a.signature(u).attributes) != (b.op(v), b.signature(v).attributes)
        for u, v in [(x, y), *constants]
    )


def _module(graph: Graph, vertex: int) -> str:
    """The path that exporters put before a node's own name, with layer numbers as `*`."""
    return _LAYER_NUMBER.sub("*", graph.where(vertex).rpartition("/")[0])
