"""A whole model as one acyclic graph of numbered vertices, subgraphs and functions included.

A vertex has a label and operands, and stands for one value. A node stands for its first output. The
operands of a body are its inputs and outputs, and a body is a last operand of the node that holds it, so
a value that a subgraph captures is an ordinary edge.
"""

import collections
import functools
import itertools
from collections.abc import Iterable
from typing import Any

import attrs
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from mldiff_plugins.onnx.storage.model import Model
from mldiff_plugins.onnx.storage.tensors import Tensor
from mldiff_plugins.onnx.structure.defaults import Defaults
from mldiff_plugins.onnx.structure.labels import Labels, Role, Signature
from mldiff_plugins.onnx.structure.operators import TRANSPARENT
from mldiff_plugins.onnx.structure.protos import node_name, readable

ABSENT = 0
MAIN = 1
UNPAIRED = -1


@attrs.define
class Body:
    """`path` locates it, as in `loop1/body/`, and is empty for the main graph. `nodes` are in file order."""

    proto: GraphProto | FunctionProto
    path: str
    opsets: dict[str, int]
    nodes: range = range(0)


@attrs.define(slots=False, eq=False, repr=False)
class Graph:
    """`commutative` is by label, and the other lists by vertex.

    `scopes` holds the body that a vertex is in, `names` the name of its value, and `spellings` what a node or
    initializer is without its names. `order` is topological.
    `padding` counts the empty names that were dropped from the end of a node's inputs and outputs.
    """

    model: Model
    catalogue: Labels
    defaults: Defaults
    commutative: list[bool]
    labels: list[int] = attrs.Factory(list)
    operands: list[list[int]] = attrs.Factory(list)
    scopes: list[int] = attrs.Factory(list)
    names: list[str] = attrs.Factory(list)
    protos: list[Any] = attrs.Factory(list)
    spellings: list[bytes] = attrs.Factory(list)
    order: list[int] = attrs.Factory(list)
    bodies: dict[int, Body] = attrs.Factory(dict)
    tensors: dict[int, Tensor] = attrs.Factory(dict)
    extra_outputs: dict[int, list[int]] = attrs.Factory(dict)
    padding: collections.Counter[int] = attrs.Factory(collections.Counter)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def node_count(self) -> int:
        return sum(len(body.nodes) for body in self.bodies.values())

    def signature(self, vertex: int) -> Signature:
        return self.catalogue.signatures[self.labels[vertex]]

    def role(self, vertex: int) -> Role:
        return self.signature(vertex).role

    def op(self, vertex: int) -> str:
        return self.signature(vertex).op

    def attributes(self, vertex: int) -> dict[str, AttributeProto]:
        """As a node states them, defaults or not."""
        return {readable(held.name): held for held in getattr(self.protos[vertex], "attribute", ())}

    def is_node(self, vertex: int) -> bool:
        """Whether it is a node in the file, as a Constant is."""
        return isinstance(self.protos[vertex], NodeProto)

    def maker(self, vertex: int) -> int:
        """The node, for any of its outputs."""
        return self.operands[vertex][0] if self.role(vertex) is Role.EXTRA_OUTPUT else vertex

    def origin(self, vertex: int) -> int:
        """The value that is handed on to here by any casts and quantisers."""
        return self.origins.get(vertex, vertex)

    def is_function(self, vertex: int) -> bool:
        return isinstance(self.protos[vertex], FunctionProto)

    def ends(self, body: int, role: Role) -> list[int]:
        """A body's inputs, or its outputs."""
        return [vertex for vertex in self.operands[body] if self.role(vertex) is role]

    def has_default(self, vertex: int) -> bool:
        """Whether an input of the main graph has an initializer, and so may be left out."""
        return self.role(vertex) is Role.INPUT and self.names[vertex] in self._initializer_names

    @functools.cached_property
    def _initializer_names(self) -> set[str]:
        return {self.names[vertex] for vertex in self.tensors if self.scopes[vertex] == MAIN}

    def outputs(self, vertex: int) -> list[int]:
        return [vertex, *self.extra_outputs.get(vertex, ())]

    def inputs(self, vertex: int) -> list[int]:
        """A node's operands without its subgraphs."""
        operands = self.operands[vertex]
        has_subgraphs = operands and operands[-1] in self.bodies
        return [operand for operand in operands if operand not in self.bodies] if has_subgraphs else operands

    def name(self, vertex: int) -> str:
        return node_name(self.protos[vertex]) if self.is_node(vertex) else readable(self.names[vertex])

    def where(self, vertex: int) -> str:
        if vertex in self.bodies:
            return self.bodies[vertex].path.removesuffix("/") or "graph"
        return self.bodies[self.scopes[vertex]].path + self.name(vertex)

    def value_path(self, vertex: int) -> str:
        return self.bodies[self.scopes[vertex]].path + readable(self.names[vertex])

    @functools.cached_property
    def node_names(self) -> list[str | None]:
        return [proto.name if type(proto) is NodeProto else None for proto in self.protos]

    def is_commutative(self, vertex: int) -> bool:
        return self.commutative[self.labels[vertex]]

    @functools.cached_property
    def readers(self) -> list[list[int]]:
        return readers_of(self.operands, self.order)

    @functools.cached_property
    def origins(self) -> dict[int, int]:
        """For each transparent node, the first value above it that is not one."""
        labels = {label for label, it in enumerate(self.catalogue.signatures) if it.op in TRANSPARENT}
        origins: dict[int, int] = {}
        for vertex in self.order if labels else ():
            if self.labels[vertex] in labels and self.operands[vertex]:
                given = self.operands[vertex][0]
                origins[vertex] = origins.get(given, given)
        return origins

    @functools.cached_property
    def unread(self) -> list[int]:
        is_unread = bytearray([True]) * len(self)
        for operand in itertools.chain.from_iterable(self.operands):
            is_unread[operand] = False
        return list(itertools.compress(range(len(self)), is_unread))

    @functools.cached_property
    def unused_constants(self) -> list[int]:
        return [vertex for vertex in self.unread if vertex in self.tensors] if self.tensors else []

    @functools.cached_property
    def ancestry(self) -> list[int]:
        """A hash of all that each value is computed from. Twins, which compute the same, share it."""
        return self.hash_forward(self.labels)

    def hash_forward(self, keys: list[int]) -> list[int]:
        """A hash of each vertex's key, and of the keys of all that it is computed from."""
        operands, labels, commutative = self.operands, self.labels, self.commutative
        hashes = [0] * len(self)
        for vertex in self.order:
            given = operands[vertex]
            if len(given) == 1:
                hashes[vertex] = hash((keys[vertex], hashes[given[0]]))
            elif len(given) == 2 and commutative[labels[vertex]]:
                hashes[vertex] = hash((keys[vertex], hashes[given[0]] + hashes[given[1]], 0, 0))
            else:
                hashes[vertex] = hash((keys[vertex], *[hashes[operand] for operand in given]))
        return hashes

    def hash_backward(self, keys: list[int]) -> list[int]:
        """A hash of each vertex's key, and of the keys of all that is computed from it."""
        operands, labels, commutative = self.operands, self.labels, self.commutative
        hashes = [0] * len(self)
        for vertex in reversed(self.order):
            own = hashes[vertex] = hash((keys[vertex], hashes[vertex]))
            step = not commutative[labels[vertex]]
            for position, operand in enumerate(operands[vertex]):
                hashes[operand] += hash((own, position * step))
        return hashes


def readers_of(operands: list[list[int]], vertices: Iterable[int]) -> list[list[int]]:
    readers: list[list[int]] = [[] for _ in operands]
    for vertex in vertices:
        for operand in operands[vertex]:
            found = readers[operand]
            if not found or found[-1] != vertex:
                found.append(vertex)
    return readers
