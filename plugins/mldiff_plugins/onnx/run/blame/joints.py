"""The tensors that both sides compute, and the pieces of each graph that lie between them."""

from collections.abc import Container, Iterable, Iterator

from onnx import NodeProto

from mldiff_plugins.onnx.run.pair import Pair
from mldiff_plugins.onnx.run.side import Side

CONVERSIONS = ("Cast", "Identity", "QuantizeLinear", "DequantizeLinear")


class Joints:
    """Paired tensors, known by their names in B, in B's graph order. `twin` gives each one's name in A.

    A joint's piece is the nodes that compute it from other joints, its `parents`, and from the inputs.
    """

    def __init__(self, pair: Pair, twin: dict[str, str]) -> None:
        self._pair = pair
        self.twin = {name: twin[name] for name in pair.b.in_order(twin)}
        self.in_a = set(twin.values())
        self.parents: dict[str, list[str]] = {}
        self.children: dict[str, list[str]] = {name: [] for name in self.twin}
        self.depth: dict[str, int] = {}
        nearest: dict[str, dict[str, None]] = {}
        cutter = pair.b.cutter
        for position in pair.b.order:
            above: dict[str, None] = {}
            for name in cutter.reads[position]:
                above |= {name: None} if name in twin else nearest.get(name, {})
            for name in cutter.makes[position]:
                if name in twin:
                    self._link(name, list(above))
                else:
                    nearest[name] = above
        # An output that is no tensor, such as a sequence, is no joint: those just before it stand for it.
        self.exits = {joint for name in pair.outputs for joint in nearest.get(name, [name])}

    def _link(self, name: str, parents: list[str]) -> None:
        self.parents[name] = parents
        self.depth[name] = 1 + max((self.depth[parent] for parent in parents), default=0)
        for parent in parents:
            self.children[parent].append(name)

    def without(self, dropped: Container[str]) -> "Joints":
        return Joints(self._pair, {b: a for b, a in self.twin.items() if b not in dropped})

    def joined(self, more: dict[str, str]) -> "Joints":
        return Joints(self._pair, more | self.twin)

    def pieces(self, name: str) -> tuple[list[NodeProto], list[NodeProto]]:
        """A joint's piece of A and of B."""
        a, b = self._pair.a.cutter, self._pair.b.cutter
        in_a, in_b = a.upstream([self.twin[name]], self.in_a), b.upstream([name], self.twin)
        return [a.nodes[position] for position in in_a], [b.nodes[position] for position in in_b]

    def widths(self, name: str) -> list[int]:
        """How many nodes in each of a joint's pieces do more than hold or convert a value."""
        return [
            sum(node.op_type not in ("Constant", *CONVERSIONS) for node in piece)
            for piece in self.pieces(name)
        ]

    def holds_indices(self, name: str) -> bool:
        return _family(self._pair.b.element_types[name]) == "index"

    def below(self, name: str, steps: int) -> list[str]:
        """A joint and those within some steps after it, in graph order."""
        return self._pair.b.in_order(_within(name, steps, self.children))

    def above(self, name: str, steps: int) -> set[str]:
        """A joint and those within some steps before it."""
        return _within(name, steps, self.parents)


def _within(start: str, steps: int, neighbours: dict[str, list[str]]) -> set[str]:
    reached = front = {start}
    for _ in range(steps):
        if not (front := {near for name in front for near in neighbours[name]} - reached):
            break
        reached = reached | front
    return reached


def find_joints(pair: Pair, matched: Iterable[tuple[str, str]]) -> Joints:
    """The outputs, and the `matched` tensors that can stand in for each other.

    Constants are no joints, so a changed weight is laid to the node that reads it.
    """
    types_a, types_b = pair.a.element_types, pair.b.element_types
    twin = {b: a for b, a in pair.outputs.items() if a in types_a and b in types_b}
    floats_a, floats_b = dict(_dequantised(pair.a)), dict(_dequantised(pair.b))
    blocked_a, blocked_b = _blocked(pair.a), _blocked(pair.b)
    for a, b in matched:
        if (a in blocked_a) != (b in blocked_b):
            continue
        if a in types_a and b in types_b and _family(types_a[a]) != _family(types_b[b]):
            a, b = floats_a.get(a, a), floats_b.get(b, b)
        if a in types_a and b in types_b and _family(types_a[a]) == _family(types_b[b]):
            twin.setdefault(b, a)
    joints = Joints(pair, twin)
    # A value that B only converts, as with a Cast, is one joint and not two.
    converted = {b for b, after in joints.children.items() if [twin[name] for name in after] == [twin[b]]}
    return joints.without(converted - pair.outputs.keys()) if converted else joints


def _blocked(side: Side) -> set[str]:
    """The tensors in onnxruntime's NCHWc layout, which have their usual shapes but another order."""
    blocked: set[str] = set()
    for position in side.order:
        node = side.cutter.nodes[position]
        is_inside = node.domain == "com.microsoft.nchwc" or not blocked.isdisjoint(
            side.cutter.reads[position]
        )
        if is_inside and node.op_type != "ReorderOutput":
            blocked.update(side.cutter.makes[position])
    return blocked


def _dequantised(side: Side) -> Iterator[tuple[str, str]]:
    return (
        (node.input[0], node.output[0]) for node in side.cutter.nodes if node.op_type == "DequantizeLinear"
    )


def _family(element_type: str) -> str:
    """Values pass unharmed between the types of a family. Narrower types hold quantised values."""
    if element_type in ("double", "float", "float16", "bfloat16"):
        return "float"
    return "index" if element_type in ("int32", "int64") else element_type
