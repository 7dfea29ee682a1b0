"""The commonest case, settled in one pass: the same wiring, with other weights, attributes or operators."""

from mldiff_plugins.onnx.structure.graph import UNPAIRED
from mldiff_plugins.onnx.structure.labels import Role
from mldiff_plugins.onnx.structure.matcher.pairs import Pairs, Side


def pair_by_wiring(pairs: Pairs) -> None:
    """Pair all that the outputs need by position, if every edge agrees and nothing seems to have moved."""
    walked = _walk(pairs)
    if walked is None:
        return
    found, unlike = walked
    a, b = pairs.a, pairs.b
    for x, y in unlike:
        role = a.graph.role(x)
        if role is not b.graph.role(y) or role not in (Role.NODE, Role.CONSTANT):
            return
    # What is missing in one place and turns up in another was swapped, shifted or rewired, not changed.
    changed_a, changed_b = {a.described[x] for x, _ in unlike}, {b.described[y] for _, y in unlike}
    dead_a, dead_b = _unreached(a, [x for x, _ in found]), _unreached(b, [y for _, y in found])
    if changed_a.isdisjoint(changed_b | dead_b) and changed_b.isdisjoint(dead_a):
        pairs.add(found)


def _unreached(side: Side, reached: list[int]) -> set[int]:
    return {side.described[vertex] for vertex in set(side.unpaired()).difference(reached)}


def _walk(pairs: Pairs) -> tuple[list[tuple[int, int]], list[tuple[int, int]]] | None:
    """The pairs, and those of them and of their constants that are unlike."""
    a, b = pairs.a.graph, pairs.b.graph
    keys_a, keys_b = pairs.a.described, pairs.b.described
    partners_a, partners_b = pairs.a.partners.copy(), pairs.b.partners.copy()
    found = [(x, partners_a[x]) for x in pairs.made if a.role(x) is not Role.BODY or a.is_function(x)]
    unlike = []
    for x, y in found:  # It grows as it is read.
        if len(a.operands[x]) != len(b.operands[y]):
            return None
        for u, v in zip(a.operands[x], b.operands[y]):  # noqa: B905
            if partners_a[u] == v:
                continue
            if keys_a[u] != keys_b[v]:
                unlike.append((u, v))
            if u not in a.tensors:
                if partners_a[u] != UNPAIRED or partners_b[v] != UNPAIRED:
                    return None
                partners_a[u], partners_b[v] = v, u
                found.append((u, v))
    return found, unlike
