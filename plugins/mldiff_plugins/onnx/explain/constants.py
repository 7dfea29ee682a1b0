"""Pairing the weights of two graphs, through quantisation, casts and transposes."""

from collections.abc import Iterator

import attrs

from mldiff import Section
from mldiff_plugins.onnx.explain.groups import grouped
from mldiff_plugins.onnx.explain.reads import Read, main_weight, read_through, weight_of
from mldiff_plugins.onnx.structure.graph import Graph
from mldiff_plugins.onnx.structure.matcher.pairs import Keyed, shared_buckets, unique_pairs
from mldiff_plugins.onnx.structure.matching import Matching
from mldiff_plugins.onnx.structure.operators import LAYERS
from mldiff_plugins.onnx.structure.regions import Region
from mldiff_plugins.onnx.weights.distance import distance
from mldiff_plugins.onnx.weights.values import Weight

_MOST_CANDIDATES = 16
_SAMPLE_ELEMENTS = 1024
_NEAR = 0.1  # In relative error: casting and fine-tuning move a weight less, and chance more.

Pair = tuple[Weight, Weight]


def weight_section(matching: Matching) -> Section:
    changed, unused = _changed(matching), list(_unused(matching))
    if not changed and not unused:
        return Section("weights", "Weights")
    from mldiff_plugins.onnx.weights.section import weights_section

    # Equal codes stand for other numbers under another scale.
    groups = grouped(
        ((x.value, y.value, x.perm, y.perm, pair[0].quantisation, pair[1].quantisation), pair)
        for (x, y), pair in changed.items()
    )
    was_quantised = any(after.quantisation and not before.quantisation for before, after in changed.values())
    return weights_section(
        [*map(_as_one, groups), *unused], _left_in_float(matching) if was_quantised else []
    )


def _changed(matching: Matching) -> dict[tuple[Read, Read], Pair]:
    reads: dict[tuple[int, int], tuple[Read, Read]] = {}
    for x, y in _paired_reads(matching):
        if x and y and x.value != y.value:
            reads.setdefault((x.vertex, y.vertex), (x, y))
    changed = {(x, y): (weight_of(x), weight_of(y)) for x, y in reads.values()}
    # A weight's own row covers its scale and zero point, unless something else uses them too.
    covered = {
        id(it) for _, weight in changed.values() if weight.quantisation for it in weight.quantisation.tensors
    }
    return {
        (x, y): pair
        for (x, y), pair in changed.items()
        if id(y.tensor) not in covered or len(matching.b.readers[y.vertex]) > 1
    }


def _as_one(group: list[Pair]) -> Pair:
    copies = tuple(dict.fromkeys(weight.name for weight, _ in group))
    first, second = group[0]
    return attrs.evolve(first, copies=copies) if len(copies) > 1 else first, second


def _paired_reads(matching: Matching) -> Iterator[tuple[Read | None, Read | None]]:
    a, b = matching.a, matching.b
    layers = [(x, y) for x, y in matching.unsettled if a.op(x) in LAYERS and b.op(y) in LAYERS]
    for x, y in [*layers, *(pair for region in matching.regions for pair in region.kin)]:
        yield main_weight(a, x), main_weight(b, y)
    for x, y in matching.unsettled:
        operands = [(u, v) for u, v in matching.aligned(x, y) if matching.partner_of_a[u] != v]
        yield from ((read_through(a, u), read_through(b, v)) for u, v in operands)
    for region in matching.regions:
        if region.a and region.b and not region.folded:
            yield from _region_reads(a, b, region)


def _region_reads(a: Graph, b: Graph, region: Region) -> Iterator[tuple[Read, Read]]:
    """Weights that a rewrite did not carry over as they were: the only two of a size, or two close ones."""

    def sized(own: dict[object, Read], other: dict[object, Read]) -> Keyed:
        return [(read.tensor.size, read.vertex) for value, read in own.items() if value not in other]

    left = _loose_weights(a, region.a, [x for x, _ in region.kin])
    right = _loose_weights(b, region.b, [y for _, y in region.kin])
    for xs, ys in shared_buckets(sized(left, right), sized(right, left)):
        if len(xs) == len(ys) == 1:
            yield Read(a, xs[0]), Read(b, ys[0])
        elif len(xs) + len(ys) <= _MOST_CANDIDATES:
            yield from _close_pairs([Read(a, x) for x in xs], [Read(b, y) for y in ys])


def _close_pairs(left: list[Read], right: list[Read]) -> Iterator[tuple[Read, Read]]:
    """Those that are each other's nearest, and near, by their first elements."""

    def error(x: Read, y: Read) -> float:
        stop = min(x.tensor.size, _SAMPLE_ELEMENTS)
        return distance(x.tensor.flat(0, stop), y.tensor.flat(0, stop)).relative_l2

    errors = {(x, y): error(x, y) for x in left for y in right}
    for (x, y), own in errors.items():
        rivals = [other for (u, v), other in errors.items() if (u == x) != (v == y)]
        if own < min([_NEAR, *rivals]):
            yield x, y


def _loose_weights(graph: Graph, members: list[int], kin: list[int]) -> dict[object, Read]:
    """By value, the float tensors in a region other than those of its layers and their scales."""
    reads = [Read(graph, v) for member in members for v in graph.operands[member] if v in graph.tensors]
    reads = [read for read in reads if read.tensor.size > 1 and read.tensor.element.is_float]
    taken: set[int] = set()
    for weight in [weight_of(read) for node in kin if reads and (read := main_weight(graph, node))]:
        taken.update(map(id, [weight.tensor, *(weight.quantisation.tensors if weight.quantisation else ())]))
    return {read.value: read for read in reads if id(read.tensor) not in taken}


def _unused(matching: Matching) -> Iterator[tuple[Weight | None, Weight | None]]:
    a, b = matching.a, matching.b
    if not a.unused_constants and not b.unused_constants:
        return
    paired_a, paired_b = ({pair[side] for pair in matching.equal_constants} for side in (0, 1))
    left, right = _only_unused(a, paired_a, b, paired_b), _only_unused(b, paired_b, a, paired_a)
    namesakes = dict(unique_pairs(((a.names[x], x) for x in left), ((b.names[y], y) for y in right)))
    for x in left:
        yield weight_of(Read(a, x)), weight_of(Read(b, namesakes[x])) if x in namesakes else None
    taken = set(namesakes.values())
    yield from ((None, weight_of(Read(b, y))) for y in right if y not in taken)


def _only_unused(graph: Graph, paired: set[int], other: Graph, paired_there: set[int]) -> list[int]:
    """Constants that nothing reads. One that has only lost its reader is left to that reader's row."""
    spare = {other.labels[vertex] for vertex in other.tensors if vertex not in paired_there}
    return [
        vertex
        for vertex in graph.unused_constants
        if vertex not in paired and graph.labels[vertex] not in spare
    ]


def _left_in_float(matching: Matching) -> list[str]:
    """The layers of B that still read a float weight directly."""
    graph = matching.b
    return [
        graph.where(y)
        for _, y in matching.pairs()
        if graph.op(y) in LAYERS
        and (read := main_weight(graph, y))
        and read.tensor.element.is_float
        and len(read.tensor.shape) > 1
        and all(graph.op(reader) != "QuantizeLinear" for reader in graph.readers[read.vertex])
    ]
