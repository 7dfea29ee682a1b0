"""Rewired edges."""

from collections.abc import Iterator

from mldiff import Piece
from mldiff.toolkit.numbers import count
from mldiff_plugins.onnx.explain.nodes.attributes import Difference, detail_differences
from mldiff_plugins.onnx.structure.graph import ABSENT, MAIN, UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import KNOWN_AS, Role
from mldiff_plugins.onnx.structure.matching import Matching
from mldiff_plugins.onnx.structure.protos import readable


class Edges:
    """Finds the operands of a pair that differ, and that no rewrite or changed weight accounts for."""

    def __init__(self, matching: Matching) -> None:
        self.matching, self.a, self.b = matching, matching.a, matching.b
        self._read_a = _region_inputs(self.a, [region.a for region in matching.regions])
        self._read_b = _region_inputs(self.b, [region.b for region in matching.regions])

    def differences(self, x: int, y: int) -> Iterator[Difference]:
        a, b, partners = self.a, self.b, self.matching.partner_of_a
        if partners[a.scopes[x]] != b.scopes[y] and a.is_node(x):
            bodies = [Piece(f"in {a.where(a.scopes[x])}")], [Piece(f"in {b.where(b.scopes[y])}")]
            yield Difference("node", *bodies, note="Moved.")
        if x in a.bodies and x != MAIN:
            yield from self._body_differences(x, y)
        operands = [(at, u, v) for at, (u, v) in enumerate(self.matching.aligned(x, y)) if partners[u] != v]
        if (x, y) in self.matching.hosts:  # Its new bias is part of the rewrite.
            operands = [(at, u, v) for at, u, v in operands if ABSENT not in (u, v)]
        if rewired := [(at, u, v) for at, u, v in operands if self._is_rewired(u, v)]:
            yield self._rewiring(rewired, is_output=a.role(x) is Role.OUTPUT)
        for _, u, v in operands:
            if u in a.tensors and v in b.tensors:
                yield from (it for it in detail_differences(a, u, b, v) if it.attribute != KNOWN_AS)

    def _rewiring(self, rewired: list[tuple[int, int, int]], is_output: bool) -> Difference:
        labels = ["" if is_output else f"input {at}: " for at, _, _ in rewired]
        left = [_operand_piece(self.a, u, label) for (_, u, _), label in zip(rewired, labels, strict=True)]
        right = [_operand_piece(self.b, v, label) for (_, _, v), label in zip(rewired, labels, strict=True)]
        is_swap = {self.matching.partner_of_a[u] for _, u, _ in rewired} == {v for _, _, v in rewired}
        key = *labels, *(piece.note or piece.text for piece in left + right)
        return Difference(
            "outputs" if is_output else "inputs", left, right, note="Swapped." * is_swap, key=key
        )

    def _body_differences(self, x: int, y: int) -> Iterator[Difference]:
        for role in (Role.INPUT, Role.OUTPUT):
            noun = role.name.lower()
            sizes = len(self.a.ends(x, role)), len(self.b.ends(y, role))
            if sizes[0] != sizes[1]:
                yield Difference(f"{noun}s", [Piece(count(sizes[0], noun))], [Piece(count(sizes[1], noun))])

    def _is_rewired(self, x: int, y: int) -> bool:
        a, b = self.a, self.b
        if ABSENT in (x, y):
            return True
        if x in a.tensors and y in b.tensors:
            return _is_other_input(a, x, b, y)
        if x in self._read_a:
            is_replaced = y in self._read_b or y in b.tensors
            return not is_replaced and not _stands_in(a, self.matching.partner_of_b[y], x, self._read_a[x])
        if y in self._read_b:
            return x not in a.tensors and not _stands_in(b, self.matching.partner_of_a[x], y, self._read_b[y])
        return True


def _operand_piece(graph: Graph, vertex: int, label: str) -> Piece:
    """The value's name, and as a note what makes it."""
    if vertex == ABSENT:
        return Piece(f"{label}none")
    maker = graph.maker(vertex)
    sort = (
        ""
        if graph.role(vertex) is Role.INPUT
        else graph.op(maker) + f" {graph.op(vertex)}" * (maker != vertex)
    )
    return Piece(label + readable(graph.names[vertex]), sort)


def _region_inputs(graph: Graph, regions: list[list[int]]) -> dict[int, frozenset[int]]:
    """For each vertex in a region, all that the region reads."""
    inputs = {}
    for members in regions:
        read = frozenset(operand for member in members for operand in graph.operands[member])
        inputs.update(dict.fromkeys(members, read))
    return inputs


def _stands_in(graph: Graph, other: int, vertex: int, region_inputs: frozenset[int]) -> bool:
    """Whether reading `other` in place of `vertex` only bypasses its region, or merges it with a twin."""
    if other == UNPAIRED:
        return False
    is_bypass = other in region_inputs or other == graph.origin(vertex)
    return is_bypass or graph.ancestry[other] == graph.ancestry[vertex]


def _is_other_input(a: Graph, x: int, b: Graph, y: int) -> bool:
    """Whether two constants are the defaults of different inputs."""
    names = dict(a.signature(x).details).get(KNOWN_AS), dict(b.signature(y).details).get(KNOWN_AS)
    return None not in names and names[0] != names[1]
