"""Where a diagram's boxes and arrows go. fast-sugiyama ranks and orders them; this gives them sizes."""

import itertools
import operator
from collections import Counter
from collections.abc import Iterable

import attrs

from mldiff import Diagram, Edge, Node
from mldiff.toolkit.figures import SIGNS
from mldiff.toolkit.visible import display_width, printable, shorten

_MOST_NODES, _MOST_EDGES = 200, 600
_LABEL_CELLS, _NOTE_CELLS = 28, 18
_CELL_WIDTH, _NOTE_CELL_WIDTH = 7.3, 6.1
_PADDING, _MARGIN, _HEAD = 16, 6, 7
_RANK_GAP, _WIDEST_GAP, _LANE_GAP = 28, 70, 12
# A longer chain than this is drawn downwards, since it would have to shrink too far to fit the page.
_WIDEST_ROW = 1400

# A rank along the flow, and a lane across it. Neighbours in a rank are at least one lane apart.
_Spot = tuple[int, float]
_Pair = tuple[int, int]


@attrs.frozen
class Box:
    """A node with the text that fits in it, and its centre."""

    node: Node
    label: str
    note: str
    width: int
    height: int
    x: float = 0
    y: float = 0


@attrs.frozen
class Arrow:
    """An edge as an SVG path, and the corners of its head."""

    edge: Edge
    line: str
    head: str


@attrs.frozen
class Drawing:
    width: int
    height: int
    boxes: list[Box]
    arrows: list[Arrow]


def draw(diagram: Diagram) -> Drawing | None:
    """None if the diagram is empty, or too large for a picture of it to be of use."""
    if not 0 < len(diagram.nodes) <= _MOST_NODES or len(diagram.edges) > _MOST_EDGES:
        return None
    number = {node.id: index for index, node in enumerate(diagram.nodes)}
    pairs = [(number[edge.source], number[edge.target]) for edge in diagram.edges]
    spots, routes = _arrange(len(number), sorted({(a, b) for a, b in pairs if a != b}))
    boxes = [_box(node) for node in diagram.nodes]
    ways = [[spots[a], *routes.get((a, b), ()), spots[b]] for a, b in pairs]
    grid = _Grid(boxes, spots, ways, downwards=False)
    if grid.length > _WIDEST_ROW:
        grid = _Grid(boxes, spots, ways, downwards=True)
    seen: Counter[_Pair] = Counter()
    arrows = []
    for edge, pair, route in zip(diagram.edges, pairs, ways, strict=True):
        # Edges between the same two nodes run side by side.
        shift = 7 * ((seen[pair] + 1) // 2) * (-1) ** seen[pair]
        arrows.append(Arrow(edge, *grid.arrow(route, boxes[pair[0]], boxes[pair[1]], shift)))
        seen[pair] += 1
    breadth = grid.across(max(lane for _, lane in itertools.chain(spots, *ways))) + grid.across(0)
    width, height = grid.point(grid.length, breadth)
    placed = [grid.place(box, spot) for box, spot in zip(boxes, spots, strict=True)]
    return Drawing(round(width), round(height), placed, arrows)


def _box(node: Node) -> Box:
    label = shorten(f"{SIGNS[node.state]} {printable(node.label)}".strip(), _LABEL_CELLS)
    note = shorten(printable(node.note), _NOTE_CELLS) if node.state == "changed" else ""
    width = max(display_width(label) * _CELL_WIDTH, display_width(note) * _NOTE_CELL_WIDTH) + _PADDING
    return Box(node, label, note, round(width), 38 if note else 28)


def _arrange(nodes: int, pairs: list[_Pair]) -> tuple[list[_Spot], dict[_Pair, list[_Spot]]]:
    """Each node's spot, and the spots that each edge passes on its way. Separate parts lie side by side."""
    from fast_sugiyama import from_edges

    # One root above every part makes it a single graph, whose bends are numbered apart from its nodes.
    separate = from_edges(pairs, dummy_vertices=False) if pairs else ()
    parts = [{int(node) for node, _ in positions} for positions, *_ in separate]
    parts += [{node} for node in range(nodes) if not any(node in part for part in parts)]
    fed = {target for _, target in pairs}
    ties = sorted((nodes, min(part - fed or part)) for part in parts)
    [(positions, _, _, links)] = from_edges(
        pairs + ties, vertex_spacing=100, dummy_vertices=True, dummy_size=60
    )
    onward = {int(source): int(target) for source, target in links or () if int(source) > nodes}
    paths = [_through_bends(int(a), int(b), onward) for a, b in links or () if int(a) < nodes]
    where = {int(node): place for node, place in positions}
    spot = _spots({node: where[node] for node in itertools.chain(range(nodes), *paths)})
    routes = {(path[0], path[-1]): [spot[bend] for bend in path[1:-1]] for path in paths}
    return [spot[node] for node in range(nodes)], routes


def _through_bends(source: int, target: int, onward: dict[int, int]) -> list[int]:
    path = [source, target]
    while path[-1] in onward:
        path.append(onward[path[-1]])
    return path


def _spots(places: dict[int, tuple[float, float]]) -> dict[int, _Spot]:
    rank = {y: index for index, y in enumerate(sorted({y for _, y in places.values()}, reverse=True))}
    left = min(x for x, _ in places.values())
    return {node: (rank[y], (x - left) / 100) for node, (x, y) in places.items()}


class _Grid:
    """Turns spots into coordinates, each rank being as long as its longest box."""

    def __init__(
        self, boxes: list[Box], spots: list[_Spot], ways: list[list[_Spot]], *, downwards: bool
    ) -> None:
        self._downwards = downwards
        self._lane = max(box.width if downwards else box.height for box in boxes) + _LANE_GAP
        self._sizes = [0] * (max(rank for rank, _ in spots) + 1)
        for box, (rank, _) in zip(boxes, spots, strict=True):
            self._sizes[rank] = max(self._sizes[rank], self._size(box))
        # An edge that crosses many lanes needs a wider gap, or it runs flat along the boxes.
        gaps = [_RANK_GAP] * len(self._sizes)
        for p, q in itertools.chain.from_iterable(map(itertools.pairwise, ways)):
            rank = min(p[0], q[0])
            gaps[rank] = max(gaps[rank], min(round(abs(p[1] - q[1]) * self._lane / 2), _WIDEST_GAP))
        self._starts = list(itertools.accumulate(map(operator.add, self._sizes, gaps), initial=_MARGIN))
        self.length = self._starts[-1] - _RANK_GAP + 3 * _MARGIN

    def across(self, lane: float) -> float:
        return (lane + 0.5) * self._lane

    def point(self, along: float, across: float) -> tuple[float, float]:
        return (round(across, 1), round(along, 1)) if self._downwards else (round(along, 1), round(across, 1))

    def place(self, box: Box, spot: _Spot) -> Box:
        x, y = self.point(self._along(spot[0]), self.across(spot[1]))
        return attrs.evolve(box, x=x, y=y)

    def arrow(self, route: list[_Spot], source: Box, target: Box, shift: int) -> tuple[str, str]:
        """A line that runs straight through each rank and curves only in the gaps between, and its head."""
        onwards = -1 if route[-1][0] < route[0][0] else 1
        middles = [(self._along(rank), self.across(lane) + shift) for rank, lane in route]
        start = (middles[0][0] + onwards * self._size(source) / 2, middles[0][1])
        if source is target:
            along, across = start
            loop = [(along + 20, across - 20), (along + 20, across + 20), (along, across + 5)]
            return f"M{self._points([(along, across - 5)])}C{self._points(loop)}", self._head(*loop[-1], -1)
        path = f"M{self._points([start])}"
        reaches = [onwards * self._sizes[rank] / 2 for rank, _ in route]
        for index, ((along, across), (next_along, next_across)) in enumerate(itertools.pairwise(middles)):
            leave, enter = along + reaches[index], next_along - reaches[index + 1] - onwards * _HEAD
            middle = (leave + enter) / 2
            curve = [(middle, across), (middle, next_across), (enter, next_across)]
            path += f"L{self._points([(leave, across)])}C{self._points(curve)}"
        along, across = middles[-1][0] - onwards * self._size(target) / 2, middles[-1][1]
        return f"{path}L{self._points([(along - onwards * _HEAD, across)])}", self._head(
            along, across, onwards
        )

    def _head(self, along: float, across: float, onwards: int) -> str:
        base = along - onwards * _HEAD
        return self._points([(along, across), (base, across - _HEAD / 2), (base, across + _HEAD / 2)])

    def _size(self, box: Box) -> int:
        return box.height if self._downwards else box.width

    def _along(self, rank: int) -> float:
        return self._starts[rank] + self._sizes[rank] / 2

    def _points(self, points: Iterable[tuple[float, float]]) -> str:
        return " ".join("{:g},{:g}".format(*self.point(*point)) for point in points)
