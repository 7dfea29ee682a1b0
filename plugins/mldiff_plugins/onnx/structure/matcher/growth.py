"""Spreading from paired nodes to their operands and readers."""

import collections
import functools
from collections.abc import Callable, Hashable, Iterable

from mldiff_plugins.onnx.structure.graph import UNPAIRED, Graph
from mldiff_plugins.onnx.structure.matcher.pairs import Keyed, Pairs, shared_buckets, unique_pairs
from mldiff_plugins.onnx.structure.matcher.views import SAME_OPERATOR, Likeness, View
from mldiff_plugins.onnx.structure.operators import TRANSPARENT, family

# A node is judged by this many of its neighbours, which keeps the cost linear for wide ones.
_NEIGHBOURS = 16

Found = list[tuple[int, int]]
Step = Callable[[int, int], Found]


class Growth:
    """A pair goes through the steps, strongest first, for as long as it has an unpaired neighbour.

    A step is tried only when no stronger one has a pair waiting.
    """

    def __init__(self, pairs: Pairs, a: View, b: View) -> None:
        self.pairs, self.a, self.b = pairs, a, b
        self._steps: list[Step] = []
        # The last queue holds the pairs that have been through every step.
        self._queues: list[collections.deque[int]] = [collections.deque()]
        self._add_steps(SAME_OPERATOR, self._up, self._down)
        self._add_steps(SAME_OPERATOR, self._up_rewired, self._down_one_edge)
        beside = {near for x in a.unpaired() for near in a.operands[x] + a.readers[x]}
        self._queues[0].extend(x for x in pairs.made if x in beside)

    def _add_steps(
        self, likenesses: Iterable[Likeness], *steps: Callable[[Likeness, int, int], Found]
    ) -> None:
        added = [functools.partial(step, likeness) for likeness in likenesses for step in steps]
        self._steps += added
        self._queues += [collections.deque() for _ in added]

    def loosen(self) -> None:
        """Also take fused and quantised operators for plain ones, and let position settle a tie."""
        self._add_steps([Likeness.FAMILY], self._up, self._down)
        self._add_steps([Likeness.OPERATOR], self._up_in_place)
        self.spread()

    def finish(self) -> None:
        """Also take a node for another operator in its very place, and any twin for another."""
        self._add_steps([Likeness.VALUES], self._down_twins, self._replaced)
        self.spread()

    def accept(self, found: Found) -> None:
        made = self.pairs.made
        before = len(made)
        self.pairs.add(pair for pair in found if self._is_plausible(*pair))
        self._queues[0].extend(made[before:])

    def spread(self) -> None:
        queues, a = self._queues, self.a
        step = 0
        while step < len(self._steps):
            if not queues[step]:
                step += 1
                continue
            x = queues[step].popleft()
            if any(map(a.is_free, a.operands[x])) or any(map(a.is_free, a.readers[x])):
                queues[step + 1].append(x)
                if found := self._steps[step](x, a.partners[x]):
                    self.accept(found)
                    step = 0 if queues[0] else step

    def _up(self, likeness: Likeness, x: int, y: int) -> Found:
        return [pair for pair in self._up_rewired(likeness, x, y) if not self.is_rewired(*pair)]

    def _up_rewired(self, likeness: Likeness, x: int, y: int) -> Found:
        left, right = self.a.operands[x], self.b.operands[y]
        found = [] if self.a.graph.is_commutative(x) else self._up_in_place(likeness, x, y)
        if self.a.graph.is_commutative(x) or len(left) != len(right):
            found += unique_pairs(_alike(self.a, likeness, left), _alike(self.b, likeness, right))
        return found

    def _up_in_place(self, likeness: Likeness, x: int, y: int) -> Found:
        a, b = self.a, self.b
        return [
            (u, v)
            for u, v in zip(a.operands[x], b.operands[y], strict=False)
            if a.is_free(u) and b.is_free(v) and a.key(u, likeness) == b.key(v, likeness)
        ]

    def _down(self, likeness: Likeness, x: int, y: int) -> Found:
        """To readers that also agree in their other operands."""

        def wired(view: View, vertex: int) -> Keyed:
            readers = _alike(view, likeness, view.readers[vertex])
            return [((key, self._wiring(view, reader)), reader) for key, reader in readers]

        return unique_pairs(wired(self.a, x), wired(self.b, y))

    def _down_one_edge(self, likeness: Likeness, x: int, y: int) -> Found:
        """To readers whose other operands may have been folded or merged."""

        def placed(view: View, vertex: int) -> Keyed:
            readers = _alike(view, likeness, view.readers[vertex])
            return [
                (key, v)
                for key, v in readers
                if view.operands[v][0] == vertex or view.graph.is_commutative(v)
            ]

        found = unique_pairs(placed(self.a, x), placed(self.b, y))
        return [pair for pair in found if not self.is_rewired(*pair)]

    def _down_twins(self, likeness: Likeness, x: int, y: int) -> Found:
        def wired(view: View, vertex: int) -> Keyed:
            readers = _alike(view, likeness, view.readers[vertex])
            return [((key, place), v) for key, v in readers if (place := self._place(view, v))]

        buckets = shared_buckets(wired(self.a, x), wired(self.b, y))
        return [pair for left, right in buckets for pair in zip(left, right, strict=False)]

    def _replaced(self, _: Likeness, x: int, y: int) -> Found:
        """Nodes that read the same values, and are read in the same place or not at all."""
        a, b = self.a, self.b

        def dead_ends(view: View, vertex: int) -> Keyed:
            readers = [v for v in view.readers[vertex] if view.is_free(v) and not view.readers[v]]
            return [(self._place(view, reader), reader) for reader in readers]

        found = [
            *zip(a.operands[x], b.operands[y], strict=False),
            *unique_pairs(dead_ends(a, x), dead_ends(b, y)),
        ]
        free = [(u, v) for u, v in found if a.is_free(u) and b.is_free(v)]
        return [(u, v) for u, v in free if (place := self._place(a, u)) and place == self._place(b, v)]

    def _place(self, view: View, vertex: int) -> Hashable:
        """A node's scope and operands, if all of those are paired or constant."""
        graph = view.graph
        near = [graph.scopes[vertex], *view.operands[vertex][:_NEIGHBOURS]]
        if not graph.is_node(vertex) or any(map(view.is_free, near)):
            return None
        return tuple(None if v in graph.tensors else v if view is self.a else view.partners[v] for v in near)

    def _wiring(self, view: View, vertex: int) -> Hashable:
        """The pairs that a node reads, apart from constants."""
        static = view.side.static
        numbers = [
            view.partners[operand] if view is self.b or view.partners[operand] == UNPAIRED else operand
            for operand in view.operands[vertex][:_NEIGHBOURS]
            if not static[operand]
        ]
        return tuple(sorted(numbers) if view.graph.is_commutative(vertex) else numbers)

    def _paired_reads(self, x: int, y: int) -> tuple[set[int], set[int]]:
        """The paired values that each reads. Twins count as one value."""
        a, b, lineage = self.a, self.b, self.a.side.lineage
        return (
            {lineage[v] for v in a.operands[x][:_NEIGHBOURS] if a.partners[v] != UNPAIRED},
            {lineage[b.partners[v]] for v in b.operands[y][:_NEIGHBOURS] if b.partners[v] != UNPAIRED},
        )

    def is_rewired(self, x: int, y: int) -> bool:
        left, right = self._paired_reads(x, y)
        return not (left <= right or right <= left)

    def _is_plausible(self, x: int, y: int) -> bool:
        a, b, op = self.a, self.b, self.a.graph.op(x)
        is_layer = family(op) in ("MatMul", "Conv") or op != b.graph.op(y)
        if len(a.operands[x]) != len(b.operands[y]) and not is_layer and x not in a.graph.bodies:
            left, right = self._paired_reads(x, y)
            if left.isdisjoint(right):
                return False
        if op == "Mul" and _rescales(a.graph, x) != _rescales(b.graph, y):
            return False
        if op not in TRANSPARENT and a.key(x, Likeness.VALUES) == b.key(y, Likeness.VALUES):
            return True
        # One may be the merger of the other with a neighbour, as of two Transposes in a row.
        return is_layer or _rivals(a, x) == _rivals(b, y)


def _alike(view: View, likeness: Likeness, vertices: list[int]) -> Keyed:
    return [(view.key(vertex, likeness), vertex) for vertex in vertices if view.is_free(vertex)]


def _rescales(graph: Graph, vertex: int) -> bool:
    """Whether a Mul is one that a quantiser adds round an integer product, and not one of the model's."""
    makers = (graph.maker(graph.origin(operand)) for operand in graph.operands[vertex])
    return any(
        graph.op(maker) in ("MatMulInteger", "ConvInteger", "DynamicQuantizeLinear") for maker in makers
    )


def _rivals(view: View, vertex: int) -> list[bool]:
    """Whether an unpaired node with the same operator comes just before it, and just after it."""
    operators = view.side.operators
    return [
        any(operators[near] == operators[vertex] and view.is_free(near) for near in neighbours[:_NEIGHBOURS])
        for neighbours in (view.operands[vertex], view.readers[vertex])
    ]
