"""Spreading from paired nodes to their operands and readers."""

import functools
from collections.abc import Callable, Hashable, Iterable

from mldiff_plugins.onnx.structure.graph import UNPAIRED
from mldiff_plugins.onnx.structure.matcher.pairs import Keyed, Pairs, unique_pairs
from mldiff_plugins.onnx.structure.matcher.views import Likeness, View

# A node is judged by this many of its neighbours, which keeps the cost linear for wide ones.
_NEIGHBOURS = 16

Step = Callable[[int, int], Iterable[tuple[int, int]]]


class Growth:
    """Each step is tried on each pair once, and only when no stronger step has a pair left to try."""

    def __init__(self, pairs: Pairs, a: View, b: View) -> None:
        self.pairs, self.a, self.b = pairs, a, b
        same_operator = [likeness for likeness in Likeness if likeness is not Likeness.FAMILY]
        self._steps: list[Step] = [
            functools.partial(step, likeness) for likeness in same_operator for step in (self._up, self._down)
        ]
        self._steps += [functools.partial(self._up_rewired, likeness) for likeness in same_operator]
        self._tried = [0] * len(self._steps)
        # Of the pairs so far, only those beside an unpaired vertex can lead anywhere.
        beside = {near for x in a.unpaired() for near in a.operands[x] + a.readers[x]}
        self._queue = [x for x in pairs.made if x in beside]

    def loosen(self) -> None:
        """Also take fused and quantised operators for plain ones, and let position settle a tie."""
        self._steps += [functools.partial(step, Likeness.FAMILY) for step in (self._up, self._down)]
        self._steps.append(self._up_by_position)
        self._tried += [0] * (len(self._steps) - len(self._tried))
        self.spread()

    def accept(self, found: Iterable[tuple[int, int]]) -> None:
        made = self.pairs.made
        before = len(made)
        self.pairs.add(found)
        self._queue += made[before:]

    def spread(self) -> None:
        queue, tried, partners = self._queue, self._tried, self.a.partners
        step = 0
        while step < len(self._steps):
            if tried[step] == len(queue):
                step += 1
                continue
            x = queue[tried[step]]
            tried[step] += 1
            if found := self._steps[step](x, partners[x]):
                before = len(queue)
                self.accept(found)
                step = 0 if len(queue) > before else step

    def _up(self, likeness: Likeness, x: int, y: int) -> list[tuple[int, int]]:
        return [pair for pair in self._up_rewired(likeness, x, y) if not self.is_rewired(*pair)]

    def _up_rewired(self, likeness: Likeness, x: int, y: int) -> list[tuple[int, int]]:
        left, right = self.a.operands[x], self.b.operands[y]
        if not any(map(self.a.is_free, left)):
            return []
        found = [] if self.a.is_commutative(x) else self._in_place(likeness, left, right)
        if self.a.is_commutative(x) or len(left) != len(right):
            found += unique_pairs(_alike(self.a, likeness, left), _alike(self.b, likeness, right))
        return [pair for pair in found if not self.has_rival(*pair)]

    def _up_by_position(self, x: int, y: int) -> list[tuple[int, int]]:
        found = self._in_place(Likeness.OPERATOR, self.a.operands[x], self.b.operands[y])
        return [pair for pair in found if not self.has_rival(*pair)]

    def _in_place(self, likeness: Likeness, left: list[int], right: list[int]) -> list[tuple[int, int]]:
        a, b = self.a, self.b
        return [
            (x, y)
            for x, y in zip(left, right, strict=False)
            if a.is_free(x) and b.is_free(y) and a.key(x, likeness) == b.key(y, likeness)
        ]

    def _down(self, likeness: Likeness, x: int, y: int) -> list[tuple[int, int]]:
        if not any(map(self.a.is_free, self.a.readers[x])):
            return []
        found = unique_pairs(self._wired(self.a, likeness, x), self._wired(self.b, likeness, y))
        return [pair for pair in found if not self.has_rival(*pair)]

    def _wired(self, view: View, likeness: Likeness, vertex: int) -> Keyed:
        return [
            ((view.key(reader, likeness), self._wiring(view, reader)), reader)
            for reader in view.readers[vertex]
            if view.is_free(reader)
        ]

    def _wiring(self, view: View, vertex: int) -> Hashable:
        """The pairs that a node reads, apart from constants."""
        static = view.side.static
        numbers = [
            view.partners[operand] if view is self.b or view.partners[operand] == UNPAIRED else operand
            for operand in view.operands[vertex][:_NEIGHBOURS]
            if not static[operand]
        ]
        return tuple(sorted(numbers) if view.is_commutative(vertex) else numbers)

    def is_rewired(self, x: int, y: int) -> bool:
        """Whether each reads a paired value that the other does not. Twins count as one value."""
        lineage = self.a.side.lineage
        left = [v for v in self.a.operands[x][:_NEIGHBOURS] if self.a.partners[v] != UNPAIRED]
        right = [
            self.b.partners[v] for v in self.b.operands[y][:_NEIGHBOURS] if self.b.partners[v] != UNPAIRED
        ]
        reads_a, reads_b = {lineage[v] for v in left}, {lineage[v] for v in right}
        return not (reads_a <= reads_b or reads_b <= reads_a)

    def has_rival(self, x: int, y: int) -> bool:
        """Whether one may be a merger of the other with a like neighbour, as of two Transposes in a row."""
        a, b = self.a, self.b
        return a.key(x, Likeness.VALUES) != b.key(y, Likeness.VALUES) and _runs(a, x) != _runs(b, y)


def _alike(view: View, likeness: Likeness, vertices: list[int]) -> Keyed:
    return [(view.key(vertex, likeness), vertex) for vertex in vertices if view.is_free(vertex)]


def _runs(view: View, vertex: int) -> list[bool]:
    """Whether the node's operator also comes just before it, and just after it."""
    operators = view.side.operators
    return [
        any(operators[near] == operators[vertex] for near in neighbours[:_NEIGHBOURS])
        for neighbours in (view.operands[vertex], view.readers[vertex])
    ]
