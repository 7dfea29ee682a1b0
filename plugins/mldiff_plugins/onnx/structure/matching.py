"""Which vertex of A is which of B, and the regions that are left over."""

import functools
import itertools
from collections.abc import Iterator

from mldiff_plugins.onnx.structure.graph import ABSENT, MAIN, UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.matcher import match
from mldiff_plugins.onnx.structure.operators import family
from mldiff_plugins.onnx.structure.proof import UndecidedError, prove_same
from mldiff_plugins.onnx.structure.regions import Region, find_regions


class Matching:
    """`proved` is whether the graphs are the same but for names and order, or None if that is undecided."""

    def __init__(self, a: Graph, b: Graph) -> None:
        self.a, self.b = a, b
        self.proved: bool | None
        try:
            partners = prove_same(a, b)
            self.proved = partners is not None
        except UndecidedError:
            partners = self.proved = None
        self.partner_of_a = partners or match(a, b)
        self.partner_of_b = [UNPAIRED] * len(b)
        for x, y in enumerate(self.partner_of_a):
            if y != UNPAIRED:
                self.partner_of_b[y] = x
        self.unsettled: list[tuple[int, int]] = []
        """The pairs whose labels or operands differ in any way, in A's order."""
        self.regions: list[Region] = []
        if not self.proved:
            self._find_rewrites()

    def pairs(self) -> Iterator[tuple[int, int]]:
        """In A's topological order."""
        paired = [x for x in self.a.order if self.partner_of_a[x] != UNPAIRED]
        return zip(paired, map(self.partner_of_a.__getitem__, paired), strict=True)

    def aligned(self, x: int, y: int) -> list[tuple[int, int]]:
        """The operands of two nodes side by side, those of a commutative one in the order that fits best."""
        if x in self.a.bodies:
            return []
        left, right = self.a.inputs(x), self.b.inputs(y)
        return list(
            itertools.zip_longest(left, right[::-1] if self._is_swapped(x, y) else right, fillvalue=ABSENT)
        )

    @functools.cached_property
    def swapped(self) -> list[int]:
        """The commutative nodes of A whose partners take their operands the other way round."""
        a, partners = self.a, self.partner_of_a
        commutative = a.commutative
        return [
            x
            for x, (label, y) in enumerate(zip(a.labels, partners, strict=True))
            if commutative[label] and y != UNPAIRED and self._is_swapped(x, y)
        ]

    def _is_swapped(self, x: int, y: int) -> bool:
        """Whether the operands of two commutative nodes fit better crosswise."""
        left, right = self.a.operands[x], self.b.operands[y]
        if len(left) != 2 or len(right) != 2 or self.partner_of_a[left[0]] == right[0]:
            return False
        is_commutative = self.a.is_commutative(x) and self.b.is_commutative(y)
        if not is_commutative or self.partner_of_a[left[1]] == right[1]:
            return False
        return sum(map(self._fit, left, right)) < sum(map(self._fit, left, right[::-1]))

    def _fit(self, x: int, y: int) -> int:
        """How well two values agree: 0 if they are known to be different ones."""
        a, b = self.a, self.b
        if self.partner_of_a[x] == y or (x in a.tensors and a.labels[x] == b.labels[y]):
            return 4
        x, y = a.origin(x), b.origin(y)
        if x in a.tensors or y in b.tensors:
            return x in a.tensors and y in b.tensors
        return 2 if self.partner_of_a[x] == y else self.partner_of_a[x] == self.partner_of_b[y] == UNPAIRED

    @functools.cached_property
    def hosts(self) -> set[tuple[int, int]]:
        """The matched layers into whose weights a region was folded."""
        return {region.kin[0] for region in self.regions if region.folded}

    def tensor_pairs(self) -> list[tuple[str, str]]:
        """The names of the values that the nodes of both main graphs make, and that should be equal."""
        a, b = self.a, self.b
        found = [pair for pair in self.pairs() if pair not in self.hosts]
        found += [pair for region in self.regions for pair in region.outputs]
        ranks = {vertex: rank for rank, vertex in enumerate(a.order)}
        return [
            (a.names[x], b.names[y])
            for x, y in sorted(dict.fromkeys(found), key=lambda pair: ranks[pair[0]])
            if _is_computed(a, x) and _is_computed(b, y)
        ]

    @functools.cached_property
    def constant_pairs(self) -> list[tuple[int, int]]:
        """The constants that a pair of nodes reads at one position, and the unused ones that are equal."""
        a, b = self.a, self.b
        if not a.tensors or not b.tensors:
            return []
        found: dict[tuple[int, int], None] = {}
        swapped, has_no_constant = set(self.swapped), a.tensors.keys().isdisjoint
        for x, y in self.pairs():
            if not has_no_constant(left := a.operands[x]):
                for u, v in zip(left, b.operands[y][::-1] if x in swapped else b.operands[y]):  # noqa: B905
                    if u in a.tensors and v in b.tensors:
                        found[u, v] = None
        unused: dict[int, list[int]] = {}
        for y in reversed(b.unused_constants):
            unused.setdefault(b.labels[y], []).append(y)
        return [*found, *((x, equal.pop()) for x in a.unused_constants if (equal := unused.get(a.labels[x])))]

    @functools.cached_property
    def equal_constants(self) -> list[tuple[int, int]]:
        return [(x, y) for x, y in self.constant_pairs if self.a.labels[x] == self.b.labels[y]]

    def matched_node_count(self) -> int:
        a, b = self.a, self.b
        constants = {x: y for x, y in self.constant_pairs if a.is_node(x) and b.is_node(y)}
        paired = sum(
            len(body.nodes) - self.partner_of_a[body.nodes.start : body.nodes.stop].count(UNPAIRED)
            for body in a.bodies.values()
        )
        return paired + len(set(constants.values()))

    def _find_rewrites(self) -> None:
        a, b = self.a, self.b
        self._find_unsettled()
        kin = [(x, y) for x, y in self.unsettled if a.is_node(x) and _are_kin(a.op(x), b.op(y))]
        for x, y in kin:
            self._pair_outputs(x, y, paired=False)
        if kin:
            self._find_unsettled()
        regions = find_regions(self, kin)
        self.regions = [region for region in regions if not self._pair_if_single(region)]
        if len(self.regions) < len(regions):
            self._find_unsettled()

    def _find_unsettled(self) -> None:
        a, b = self.a, self.b
        # A constant is known by its label, and any other vertex by its number in B.
        known_a, known_b = self.partner_of_a.copy(), list(range(len(b)))
        for graph, known in ((a, known_a), (b, known_b)):
            for vertex in graph.tensors:
                known[vertex] = UNPAIRED - 1 - graph.labels[vertex]
        self.unsettled = [
            (x, y)
            for x, y in self.pairs()
            if a.labels[x] != b.labels[y]
            or known_a[a.scopes[x]] != b.scopes[y]
            or (
                (reads := [known_a[operand] for operand in a.operands[x]]) != b.operands[y]
                and reads != [known_b[operand] for operand in b.operands[y]]
            )
        ]

    def _pair_if_single(self, region: Region) -> bool:
        """One node in place of one node, on the same inputs, is a changed operator and no rewrite."""
        a, b = self.a, self.b
        left = [x for x in region.a if a.role(x) is not Role.EXTRA_OUTPUT]
        right = [y for y in region.b if b.role(y) is not Role.EXTRA_OUTPUT]
        if len(left) != 1 or len(right) != 1 or not (a.is_node(x := left[0]) and b.is_node(y := right[0])):
            return False
        is_single = all(self._fit(*pair) for pair in self.aligned(x, y))
        if is_single:
            self._pair_outputs(x, y, paired=True)
        return is_single

    def _pair_outputs(self, x: int, y: int, *, paired: bool) -> None:
        extra = {self.b.op(output): output for output in self.b.outputs(y)[1:]}
        found = [(x, y), *((v, extra[self.a.op(v)]) for v in self.a.outputs(x)[1:] if self.a.op(v) in extra)]
        for x, y in found:
            if paired or self.partner_of_a[x] == y:
                self.partner_of_a[x], self.partner_of_b[y] = (y, x) if paired else (UNPAIRED, UNPAIRED)


def _are_kin(op: str, other: str) -> bool:
    return op != other and family(op) == family(other)


def _is_computed(graph: Graph, vertex: int) -> bool:
    is_output = graph.role(vertex) in (Role.NODE, Role.EXTRA_OUTPUT)
    return is_output and graph.scopes[vertex] == MAIN and bool(graph.names[vertex])
