"""A radix tree of the sequences seen so far, which stores none of their tokens."""

from collections.abc import Callable, Hashable

import attrs

from mldiff_plugins.prefix.tokens import common_length


@attrs.define(eq=False)
class Node:
    """The bytes from `start` to `end` of sequence `last`, the latest that passed this way."""

    start: int
    end: int
    last: int
    key: bytes = b""
    siblings: dict[bytes, "Node"] | None = None
    children: dict[bytes, "Node"] = attrs.Factory(dict)


class RadixTree:
    """Matches in whole blocks of `block_bytes`. `recall` gives back an earlier sequence by its number."""

    def __init__(self, block_bytes: int, recall: Callable[[int], bytes]) -> None:
        self._block_bytes = block_bytes
        self._recall = recall
        self._roots: dict[Hashable, Node] = {}

    def add(self, number: int, scope: Hashable, sequence: bytes) -> tuple[list[Node], list[int]]:
        """Insert whole blocks. Returns their path, and who last used each node of it that was there."""
        if scope not in self._roots:
            self._roots[scope] = Node(0, 0, number)
        path = self._match(self._roots[scope], sequence)
        users = [node.last for node in path]
        for node in path:
            node.last = number
        parent = path[-1] if path else self._roots[scope]
        if parent.end < len(sequence):
            path.append(self._attach(parent, Node(parent.end, len(sequence), number), sequence))
        return path, users

    def remove(self, leaf: Node) -> None:
        assert leaf.siblings is not None
        del leaf.siblings[leaf.key]

    def _match(self, node: Node, sequence: bytes) -> list[Node]:
        # Descend by the first block of each node alone, then compare once with a sequence that went the
        # same way: no other in the tree can agree for longer.
        path, size = [], self._block_bytes
        while child := node.children.get(sequence[node.end : node.end + size]):
            path.append(node := child)
        if not path:
            return path
        witness = self._recall(node.last)
        if sequence.startswith(witness[: node.end]):
            return path
        agreed = common_length(sequence, witness) // size * size
        while path[-1].start >= agreed:
            path.pop()
        if path[-1].end > agreed:
            path[-1] = self._split(path[-1], agreed, witness)
        return path

    def _split(self, node: Node, at: int, sequence: bytes) -> Node:
        assert node.siblings is not None
        head = node.siblings[node.key] = Node(node.start, at, node.last, node.key, node.siblings)
        node.start = at
        self._attach(head, node, sequence)
        return head

    def _attach(self, parent: Node, child: Node, sequence: bytes) -> Node:
        child.key, child.siblings = sequence[child.start : child.start + self._block_bytes], parent.children
        parent.children[child.key] = child
        return child
