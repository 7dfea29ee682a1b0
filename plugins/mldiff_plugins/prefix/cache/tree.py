"""A radix tree of the sequences seen so far, which stores none of their tokens."""

from collections.abc import Callable, Hashable

import attrs

from mldiff_plugins.prefix.tokens import WIDTH, common_tokens

EVICTED = -1


@attrs.define(eq=False, on_setattr=attrs.setters.NO_OP)
class Node:
    """The bytes from `start` to `end` of sequence `last`, the latest that passed this way, unless evicted."""

    start: int
    end: int
    last: int
    children: dict[bytes, "Node"] = attrs.Factory(dict)


class RadixTree:
    """Matches in whole blocks of `block_bytes`. `recall` gives back an earlier sequence by its number."""

    def __init__(self, block_bytes: int, recall: Callable[[int], bytes]) -> None:
        self._block_bytes = block_bytes
        self._recall = recall
        self._roots: dict[Hashable, Node] = {}

    def add(self, number: int, scope: Hashable, sequence: bytes) -> tuple[list[Node], dict[int, int]]:
        """Insert whole blocks. Returns their path, and how many were last used by whom, head first."""
        root = self._roots.get(scope) or self._roots.setdefault(scope, Node(0, 0, number))
        path, size = self._match(root, sequence), self._block_bytes
        shares: dict[int, int] = {}
        for node in path:
            shares[node.last] = shares.get(node.last, 0) + (node.end - node.start) // size
            node.last = number
        parent = path[-1] if path else root
        if parent.end < len(sequence):
            path.append(self._attach(parent, Node(parent.end, len(sequence), number), sequence))
        return path, shares

    def _match(self, root: Node, sequence: bytes) -> list[Node]:
        # Descend by the first block of each node alone, then compare once with a sequence that went the
        # same way: no other in the tree can agree for longer.
        node, path, size = root, [], self._block_bytes
        while (child := node.children.get(sequence[node.end : node.end + size])) and child.last != EVICTED:
            path.append(node := child)
        if not path:
            return path
        witness = self._recall(node.last)
        if sequence.startswith(witness[: node.end]):
            return path
        agreed = common_tokens(sequence, witness) * WIDTH // size * size
        while path[-1].start >= agreed:
            path.pop()
        if path[-1].end > agreed:
            tail = path.pop()
            head = self._attach(path[-1] if path else root, Node(tail.start, agreed, tail.last), witness)
            tail.start = agreed
            self._attach(head, tail, witness)
            path.append(head)
        return path

    def _attach(self, parent: Node, child: Node, sequence: bytes) -> Node:
        parent.children[sequence[child.start : child.start + self._block_bytes]] = child
        return child
