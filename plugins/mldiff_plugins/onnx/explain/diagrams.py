"""A few nodes of A and of B in one diagram, with their neighbours for context."""

from collections.abc import Iterable, Iterator
from typing import Literal

from mldiff import Diagram, Edge, Node
from mldiff_plugins.onnx.structure.graph import ABSENT, MAIN, UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.matching import Matching

_MOST_NODES = 24  # Of each side.
_MOST_NEIGHBOURS = 4  # Above, and below, each of them.


def diagram_of_outputs(
    matching: Matching, title: str, outputs_a: Iterable[str], outputs_b: Iterable[str]
) -> Diagram:
    """Of the nodes of the main graphs that make the named values."""

    def makers(graph: Graph, names: set[str]) -> list[int]:
        nodes = graph.bodies[MAIN].nodes
        return [v for v in nodes if any(graph.names[output] in names for output in graph.outputs(v))]

    return diagram(matching, makers(matching.a, set(outputs_a)), makers(matching.b, set(outputs_b)), title)


def diagram(
    matching: Matching, left: list[int], right: list[int], title: str = "Before and after"
) -> Diagram:
    if max(len(left), len(right)) > _MOST_NODES:
        title += f" (the first {_MOST_NODES} nodes of a side)"
    sides = _Side(matching, "a", left[:_MOST_NODES]), _Side(matching, "b", right[:_MOST_NODES])
    nodes: dict[str, Node] = {}
    for side in sides:
        for node in side.nodes():
            if node.id not in nodes or node.state == "changed":
                nodes[node.id] = node
    edges_a, edges_b = (dict.fromkeys(side.edges(nodes)) for side in sides)
    edges = [Edge(*edge, "context" if edge in edges_b else "removed") for edge in edges_a]
    edges += [Edge(*edge, "added") for edge in edges_b if edge not in edges_a]
    return Diagram(title, nodes.values(), edges)


class _Side:
    """A matched pair is one box, whose id comes from its vertex in A."""

    def __init__(self, matching: Matching, letter: str, subjects: list[int]) -> None:
        self.letter, self.subjects = letter, subjects
        self.graph, self.other = (matching.a, matching.b) if letter == "a" else (matching.b, matching.a)
        self.partners = matching.partner_of_a if letter == "a" else matching.partner_of_b
        self.other_partners = matching.partner_of_b if letter == "a" else matching.partner_of_a

    def _id(self, vertex: int) -> str:
        partner = self.partners[vertex]
        return f"a{partner}" if self.letter == "b" and partner != UNPAIRED else f"{self.letter}{vertex}"

    def _above(self, vertex: int) -> list[int]:
        graph = self.graph
        operands = graph.inputs(vertex)[: 2 * _MOST_NODES]
        return [graph.maker(v) for v in operands if v != ABSENT and v not in graph.tensors]

    def _below(self, vertex: int) -> list[int]:
        graph = self.graph
        readers = [
            v for output in graph.outputs(vertex) for v in graph.readers[output][: 2 * _MOST_NEIGHBOURS]
        ]
        return [v for v in readers if graph.role(v) in (Role.NODE, Role.OUTPUT)]

    def nodes(self) -> Iterator[Node]:
        own: Literal["removed", "added"] = "removed" if self.letter == "a" else "added"
        for vertex in self.subjects:
            yield self._node(vertex, own if self.partners[vertex] == UNPAIRED else "changed")
        for vertex in self.subjects:
            for near in self._above(vertex)[:_MOST_NEIGHBOURS] + self._below(vertex)[:_MOST_NEIGHBOURS]:
                yield self._node(near, own if self.partners[near] == UNPAIRED else "context")

    def _node(self, vertex: int, state: Literal["context", "added", "removed", "changed"]) -> Node:
        label, partner = self.graph.op(vertex), self.partners[vertex]
        if partner != UNPAIRED and (other := self.other.op(partner)) != label:
            label = f"{label} → {other}" if self.letter == "a" else f"{other} → {label}"
        return Node(self._id(vertex), label, state, self.graph.where(vertex))

    def edges(self, nodes: dict[str, Node]) -> Iterator[tuple[str, str]]:
        """All of this side's edges between the boxes, so that an edge in both graphs is seen to be."""
        for box in nodes:
            vertex = int(box[1:])
            if box[0] != self.letter:
                vertex = self.other_partners[vertex]
            if vertex != UNPAIRED:
                yield from ((source, box) for source in map(self._id, self._above(vertex)) if source in nodes)
