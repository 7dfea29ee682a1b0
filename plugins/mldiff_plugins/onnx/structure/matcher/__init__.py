"""The heuristic matcher. It only explains differences: nothing that it finds can lead to `same`.

Strong evidence is used up before weaker evidence is tried, and a node stays unmatched rather than be guessed.
"""

from mldiff_plugins.onnx.structure.graph import Graph
from mldiff_plugins.onnx.structure.matcher import anchors, gaps
from mldiff_plugins.onnx.structure.matcher.growth import Growth
from mldiff_plugins.onnx.structure.matcher.pairs import Pairs
from mldiff_plugins.onnx.structure.matcher.views import View
from mldiff_plugins.onnx.structure.matcher.wiring import pair_by_wiring


def match(a: Graph, b: Graph) -> list[int]:
    """The partner in B of each vertex of A. That of a MatMul or Conv may be a fused or quantised one."""
    # Ties go by order, so take the sides in an order of their own: swapping them then mirrors the result.
    if (len(a), a.operands, a.spellings) <= (len(b), b.operands, b.spellings):
        return _pair(a, b).a.partners
    return _pair(b, a).b.partners


def _pair(a: Graph, b: Graph) -> Pairs:
    pairs = Pairs(a, b)
    anchors.pair_interfaces(pairs)
    pair_by_wiring(pairs)
    if pairs.has_candidates():
        anchors.pair_by_lineage(pairs)
    # First as if casts and quantisers were not there, and then those too.
    if pairs.has_candidates():
        _grow(pairs, see_through=True)
    if all(not side.graph.origins.keys().isdisjoint(side.unpaired()) for side in (pairs.a, pairs.b)):
        _grow(pairs, see_through=False)
    if pairs.has_candidates():
        anchors.pair_twins(pairs)
    return pairs


def _grow(pairs: Pairs, see_through: bool) -> None:
    a, b = View(pairs.a, see_through), View(pairs.b, see_through)
    anchors.pair_by_weights(pairs, a, b)
    growth = Growth(pairs, a, b)
    growth.spread()
    gaps.fill(growth, gaps.STRICT)
    growth.loosen()
    gaps.fill(growth, gaps.LOOSE)
    growth.finish()
