"""Rewired edges."""

from collections.abc import Iterator

from mldiff import Piece
from mldiff.toolkit.numbers import count
from mldiff_plugins.onnx.explain.attributes import Difference
from mldiff_plugins.onnx.explain.spelling import operand_piece
from mldiff_plugins.onnx.structure.graph import ABSENT, MAIN, UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import KNOWN_AS, Role
from mldiff_plugins.onnx.structure.matching import Matching


class Edges:
    """Finds the operands of a pair that differ, and that no rewrite or changed weight accounts for."""

    def __init__(self, matching: Matching) -> None:
        self.matching, self.a, self.b = matching, matching.a, matching.b
        self._read_a = _region_inputs(self.a, [region.a for region in matching.regions])
        self._read_b = _region_inputs(self.b, [region.b for region in matching.regions])

    def differences(self, x: int, y: int) -> Iterator[Difference]:
        a, b = self.a, self.b
        if self.matching.partner_of_a[a.scopes[x]] != b.scopes[y]:
            bodies = (Piece(a.where(a.scopes[x])),), (Piece(b.where(b.scopes[y])),)
            yield Difference("node", *bodies, note="It is in another subgraph.")
        if x in a.bodies:
            yield from self._body_differences(x, y)
            return
        changed = [
            (at, *pair) for at, pair in enumerate(self.matching.aligned(x, y)) if self._is_rewired(*pair)
        ]
        if changed:
            is_output = a.role(x) is Role.OUTPUT
            prefixes = ["" if is_output else f"input {at}: " for at, _, _ in changed]
            left = tuple(
                operand_piece(a, it[1], prefix) for it, prefix in zip(changed, prefixes, strict=True)
            )
            right = tuple(
                operand_piece(b, it[2], prefix) for it, prefix in zip(changed, prefixes, strict=True)
            )
            is_swap = len(changed) > 1 and sorted(
                self.matching.partner_of_a[it[1]] for it in changed
            ) == sorted(it[2] for it in changed)
            yield Difference("outputs" if is_output else "inputs", left, right, note="Swapped." * is_swap)

    def _body_differences(self, x: int, y: int) -> Iterator[Difference]:
        for role in (Role.INPUT, Role.OUTPUT) if x != MAIN else ():
            noun = role.name.lower()
            sizes = len(self.a.ends(x, role)), len(self.b.ends(y, role))
            if sizes[0] != sizes[1]:
                yield Difference(f"{noun}s", (Piece(count(sizes[0], noun)),), (Piece(count(sizes[1], noun)),))

    def _is_rewired(self, x: int, y: int) -> bool:
        a, b = self.a, self.b
        partner_x, partner_y = self.matching.partner_of_a[x], self.matching.partner_of_b[y]
        if partner_x == y:
            return False
        if ABSENT in (x, y):
            return True
        if x in a.tensors and y in b.tensors:
            return _is_other_input(a, x, b, y)
        if x in self._read_a:
            return (
                y not in self._read_b and y not in b.tensors and not _stands_in(a, x, partner_y, self._read_a)
            )
        if y in self._read_b:
            return x not in a.tensors and not _stands_in(b, y, partner_x, self._read_b)
        return True


def _region_inputs(graph: Graph, regions: list[list[int]]) -> dict[int, frozenset[int]]:
    """For each vertex in a region, all that the region reads."""
    inputs = {}
    for members in regions:
        read = frozenset(operand for member in members for operand in graph.operands[member])
        inputs.update(dict.fromkeys(members, read))
    return inputs


def _stands_in(graph: Graph, vertex: int, other: int, region_inputs: dict[int, frozenset[int]]) -> bool:
    """Whether reading `other` in place of `vertex` only bypasses its region, or merges it with a twin."""
    if other == UNPAIRED:
        return False
    return (
        other in region_inputs[vertex]
        or other == graph.origin(vertex)
        or graph.ancestry[other] == graph.ancestry[vertex]
    )


def _is_other_input(a: Graph, x: int, b: Graph, y: int) -> bool:
    """Whether two constants are the defaults of different inputs."""
    names = dict(a.signature(x).details).get(KNOWN_AS), dict(b.signature(y).details).get(KNOWN_AS)
    return None not in names and names[0] != names[1]
