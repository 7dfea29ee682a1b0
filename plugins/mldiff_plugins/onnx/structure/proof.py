"""The proof of `same`: a walk over both graphs in lockstep, back from the outputs and then from dead nodes.

The walk pairs vertices one to one, and checks the label, the scope and every edge of each pair. Constants
are not paired but compared by value, so it does not matter how many copies of one a model holds. Hashes
only say where to try first, and rule out graphs that cannot be the same.
"""

import collections
import functools
from collections.abc import Iterator

import attrs

from mldiff_plugins.onnx.structure.graph import ABSENT, MAIN, UNPAIRED, Graph

# Steps that may be taken back. Real models take back none; symmetric ones can be built that need more.
SEARCH_STEPS = 1_000_000

Links = list[tuple[int, int]]


class UndecidedError(Exception):
    """The graphs are too symmetric for the search to settle."""


def prove_same(a: Graph, b: Graph) -> list[int] | None:
    """The partner in B of each vertex of A, or None if no renaming and reordering turns A into B."""
    partners = walk_in_lockstep(a, b, SEARCH_STEPS)
    return partners if partners and _unused(a) == _unused(b) else None


def walk_in_lockstep(a: Graph, b: Graph, search_steps: int) -> list[int] | None:
    """As `prove_same`, apart from constants that nothing reads."""
    if _census(a, a.labels) != _census(b, b.labels):
        return None
    walk = _Walk(a, b, search_steps)
    return walk.partner_of_a if walk.search() else None


def _census(graph: Graph, keys: list[int]) -> list[int]:
    if graph.tensors:
        keys = [key for vertex, key in enumerate(keys) if vertex not in graph.tensors]
    return sorted(keys)


def _unused(graph: Graph) -> list[int]:
    return sorted(graph.labels[vertex] for vertex in graph.unused_constants)


@attrs.define
class _Progress:
    """How many pairs are checked, ties are settled, and dead ends are paired."""

    pairs: int = 0
    ties: int = 0
    dead_ends: int = 0


@attrs.frozen
class _Choice:
    """The other ways on from a point of the search, and the state to go back to for them."""

    ways: Iterator[Links]
    progress: _Progress
    ties: int


class _Walk:
    def __init__(self, a: Graph, b: Graph, search_steps: int) -> None:
        self.a, self.b = a, b
        self.partner_of_a = [UNPAIRED] * len(a)
        self.partner_of_b = [UNPAIRED] * len(b)
        self.paired: list[int] = []
        self.ties: list[int] = []  # Commutative nodes whose operands could be paired either way.
        self.progress = _Progress()
        self.steps_left = search_steps

    def search(self) -> bool:
        choices: list[_Choice] = []
        way: Links | None = [(ABSENT, ABSENT), (MAIN, MAIN)]
        while way is not None:
            if all(self._link(*link) for link in way) and self._check_pairs():
                ways = self._next_ways()
                if ways is None:
                    return len(self.paired) == len(self.b) - len(self.b.tensors)
                choices.append(_Choice(ways, attrs.evolve(self.progress), len(self.ties)))
            way = self._next_way(choices)
        return False

    def _link(self, x: int, y: int) -> bool:
        if self.partner_of_a[x] == y:
            return True
        if self.a.labels[x] != self.b.labels[y]:
            return False
        if x in self.a.tensors:
            return True
        if self.partner_of_a[x] != UNPAIRED or self.partner_of_b[y] != UNPAIRED:
            return False
        self.partner_of_a[x], self.partner_of_b[y] = y, x
        self.paired.append(x)
        return True

    def _check_pairs(self) -> bool:
        """Check each new pair, which pairs its operands in turn, until only choices are left."""
        a, b, paired, link, partners = self.a, self.b, self.paired, self._link, self.partner_of_a
        checked, commutative = self.progress.pairs, a.commutative
        while checked < len(paired):
            x = paired[checked]
            y = partners[x]
            checked += 1
            left, right = a.operands[x], b.operands[y]
            if len(left) != len(right):
                return False
            if partners[a.scopes[x]] != b.scopes[y] and not link(a.scopes[x], b.scopes[y]):
                return False
            if len(left) == 2 and commutative[a.labels[x]] and left[0] != left[1]:
                keys = a.labels, b.labels
                if a.labels[left[0]] == a.labels[left[1]] and left[0] not in a.tensors:
                    keys = a.ancestry, b.ancestry
                    if keys[0][left[0]] == keys[0][left[1]]:
                        self.ties.append(x)
                        continue
                if keys[0][left[0]] != keys[1][right[0]]:
                    right = right[::-1]
            if not all(map(link, left, right)):
                return False
        self.progress.pairs = checked
        return True

    def _next_ways(self) -> Iterator[Links] | None:
        """The ways to take the next choice, or None if all of A is paired and checked."""
        progress = self.progress
        if progress.ties < len(self.ties):
            progress.ties += 1
            return self._operand_orders(self.ties[progress.ties - 1])
        if len(self.paired) == len(self.a) - len(self.a.tensors):
            return None
        ends = self._dead_ends
        while self.partner_of_a[ends[progress.dead_ends]] != UNPAIRED:
            progress.dead_ends += 1
        return self._dead_end_partners(ends[progress.dead_ends])

    def _next_way(self, choices: list[_Choice]) -> Links | None:
        while choices:
            choice = choices[-1]
            self.progress = attrs.evolve(choice.progress)
            undone = self.paired[choice.progress.pairs :]
            for x in undone:
                self.partner_of_b[self.partner_of_a[x]] = UNPAIRED
                self.partner_of_a[x] = UNPAIRED
            del self.paired[choice.progress.pairs :], self.ties[choice.ties :]
            self.steps_left -= len(undone)
            if self.steps_left < 0:
                raise UndecidedError
            if (way := next(choice.ways, None)) is not None:
                return way
            choices.pop()
            self.steps_left -= 1
        return None

    def _operand_orders(self, x: int) -> Iterator[Links]:
        left, right = self.a.operands[x], self.b.operands[self.partner_of_a[x]]
        colours_a, colours_b = self._colours
        for order in (right, right[::-1]):
            if colours_a[left[0]] == colours_b[order[0]]:
                yield list(zip(left, order, strict=True))

    def _dead_end_partners(self, x: int) -> Iterator[Links]:
        """Each unpaired vertex of B that is like `x`. One that is on offer is out of its queue."""
        queue = self._dead_ends_of_b[self._colours[0][x]]
        for _ in range(len(queue)):
            y = queue.popleft()
            if self.partner_of_b[y] == UNPAIRED:
                yield [(x, y)]
            queue.append(y)

    @functools.cached_property
    def _dead_ends(self) -> list[int]:
        return _unread(self.a)

    @functools.cached_property
    def _dead_ends_of_b(self) -> dict[int, collections.deque[int]]:
        queues = collections.defaultdict[int, collections.deque[int]](collections.deque)
        for y in _unread(self.b):
            queues[self._colours[1][y]].append(y)
        return queues

    @functools.cached_property
    def _colours(self) -> tuple[list[int], list[int]]:
        """Hashes that the vertices of a pair must share. None is shared if the graphs cannot be the same."""
        colours_a, colours_b = _refined(self.a), _refined(self.b)
        if _census(self.a, colours_a) != _census(self.b, colours_b):
            return [0] * len(self.a), [1] * len(self.b)
        return colours_a, colours_b


def _unread(graph: Graph) -> list[int]:
    return [vertex for vertex in graph.unread if vertex not in graph.tensors and vertex > MAIN]


def _refined(graph: Graph) -> list[int]:
    """A hash of what each vertex is computed from, what is computed from that, and so on once more."""
    colours = graph.ancestry
    for _ in range(2):
        keys = graph.hash_backward(colours)
        # How often a constant is read depends on how many copies of it there are.
        for vertex in graph.tensors:
            keys[vertex] = graph.labels[vertex]
        colours = graph.hash_forward(keys)
    return colours
