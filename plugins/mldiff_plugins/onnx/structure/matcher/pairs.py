"""The matcher's state: each side's keys, and the pairs so far."""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator

from mldiff_plugins.onnx.structure.graph import UNPAIRED, Graph
from mldiff_plugins.onnx.structure.labels import Role, Signature
from mldiff_plugins.onnx.structure.operators import family

Keyed = Iterable[tuple[Hashable, int]]


class _Classes:
    """The labels, numbered so that those which differ only in what does not matter share a number."""

    def __init__(self, signatures: list[Signature]) -> None:
        self._signatures = signatures
        self.described = self._numbered(lambda it: (it.op, it.domain, it.attributes))

    @functools.cached_property
    def operators(self) -> list[int]:
        return self._numbered(lambda it: (it.op, it.domain))

    @functools.cached_property
    def families(self) -> list[int]:
        return self._numbered(lambda it: family(it.op))

    def _numbered(self, key: Callable[[Signature], Hashable]) -> list[int]:
        numbers: dict[Hashable, int] = {}
        return [numbers.setdefault((it.role, it.place, key(it)), len(numbers)) for it in self._signatures]


class Side:
    """Three keys for each vertex, ever coarser: its operator with attributes, its operator, its family."""

    def __init__(self, graph: Graph, classes: _Classes) -> None:
        self.graph, self._classes = graph, classes
        self.partners = [UNPAIRED] * len(graph)
        self.described = list(map(classes.described.__getitem__, graph.labels))
        self._unpaired = [vertex for vertex in graph.order if vertex not in graph.tensors]

    @functools.cached_property
    def operators(self) -> list[int]:
        return list(map(self._classes.operators.__getitem__, self.graph.labels))

    @functools.cached_property
    def families(self) -> list[int]:
        return list(map(self._classes.families.__getitem__, self.graph.labels))

    @functools.cached_property
    def lineage(self) -> list[int]:
        """Like the graph's ancestry, but blind to opsets and to the names and types of paired inputs."""
        return self.graph.hash_forward(self.described)

    @functools.cached_property
    def static(self) -> list[bool]:
        """Whether a value comes from constants alone, so that an optimiser may have folded it."""
        graph = self.graph
        static = [False] * len(graph)
        for vertex in graph.order:
            operands = graph.operands[vertex]
            if operands:
                static[vertex] = all(map(static.__getitem__, operands))
            else:
                static[vertex] = graph.role(vertex) in (Role.CONSTANT, Role.ABSENT)
        return static

    def unpaired(self) -> list[int]:
        """In topological order. Constants are never paired, and are left out."""
        partners = self.partners
        self._unpaired = [vertex for vertex in self._unpaired if partners[vertex] == UNPAIRED]
        return self._unpaired


class Pairs:
    """`made` lists the paired vertices of A, in the order in which they were paired."""

    def __init__(self, a: Graph, b: Graph) -> None:
        self.classes = _Classes(a.catalogue.signatures)
        self.a, self.b = Side(a, self.classes), Side(b, self.classes)
        self.made: list[int] = []

    def has_candidates(self) -> bool:
        return bool(self.a.unpaired() and self.b.unpaired())

    def are_free(self, x: int, y: int) -> bool:
        return self.a.partners[x] == UNPAIRED and self.b.partners[y] == UNPAIRED

    def add(self, found: Iterable[tuple[int, int]]) -> None:
        """Pair those that are both still free, unless they are in subgraphs that do not belong together."""
        partners_a, partners_b = self.a.partners, self.b.partners
        scopes_a, scopes_b = self.a.graph.scopes, self.b.graph.scopes
        for x, y in found:
            if partners_a[x] == UNPAIRED == partners_b[y] and (
                partners_a[scopes_a[x]] == scopes_b[y] or self.are_free(scopes_a[x], scopes_b[y])
            ):
                partners_a[x], partners_b[y] = y, x
                self.made.append(x)


def unique_pairs(left: Keyed, right: Keyed) -> list[tuple[int, int]]:
    """The vertices whose key occurs exactly once on each side."""
    only_left, only_right = _only(left), _only(right)
    return [(x, y) for key, x in only_left.items() if x != UNPAIRED != (y := only_right.get(key, UNPAIRED))]


def _only(keyed: Keyed) -> dict[Hashable, int]:
    only: dict[Hashable, int] = {}
    for key, vertex in keyed:
        if only.setdefault(key, vertex) != vertex:
            only[key] = UNPAIRED
    return only


def shared_buckets(left: Keyed, right: Keyed) -> Iterator[tuple[list[int], list[int]]]:
    """The vertices of each side that have one key, for each key that both sides have."""
    buckets: dict[Hashable, tuple[list[int], list[int]]] = {}
    for side, keyed in enumerate((left, right)):
        for key, vertex in keyed:
            buckets.setdefault(key, ([], []))[side].append(vertex)
    return (bucket for bucket in buckets.values() if all(bucket))
