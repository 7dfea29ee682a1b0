"""Tables, charts and diagrams as lines of plain text."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from mldiff import Chart, Diagram, Edge, Figure, Series, Table
from mldiff.toolkit.numbers import count, format_number
from mldiff.toolkit.visible import display_width, pad, printable, shorten, visible, wrap

SIGNS = {"changed": "~", "added": "+", "removed": "-", "moved": ">", "context": " "}

_CELL_CHARACTERS = 400
_NARROWEST_COLUMN = 6
_CHART_COLUMNS = 60
_LEVELS, _ASCII_LEVELS = "▁▂▃▄▅▆▇█", "_.:-=+*#"


def figure_lines(figure: Figure, *, width: int, rows: int, ascii_only: bool = False) -> list[str]:
    """The figure, without its title, in `width` cells. Past `rows` rows, a last line counts the rest."""

    def fit(text: str, room: int = width) -> str:
        return shorten(printable(text, ascii_only=ascii_only), room, "..." if ascii_only else "…")

    if isinstance(figure, Table):
        lines = _table(figure, width, rows, ascii_only)
        return lines + _rest(len(figure.rows) - rows, "more row")
    if isinstance(figure, Chart):
        levels = _ASCII_LEVELS if ascii_only else _LEVELS
        drawn = (line for series in figure.series[:rows] for line in _series(figure, series, width, levels))
        lines = [part for line in drawn for part in wrap(printable(line, ascii_only=ascii_only), width)]
        return lines + _rest(len(figure.series) - rows, "more line")
    assert isinstance(figure, Diagram)
    return [fit(line) for line in _diagram(figure, rows)] + _rest(len(figure.nodes) - rows, "more node")


def cell_text(cell: str | float | None, *, ascii_only: bool = False) -> str:
    """A table's cell, made visible."""
    if isinstance(cell, int | float):
        return format_number(cell)
    text = shorten(printable(cell or "", ascii_only=ascii_only), _CELL_CHARACTERS, "...")
    return visible(cell, ascii_only=ascii_only) if cell and cell != cell.strip() and len(cell) < 80 else text


def numeric_columns(table: Table, rows: int) -> list[bool]:
    """For each column, whether its first `rows` cells hold a number, so that it is set to the right."""
    shown = table.rows[:rows]
    return [any(isinstance(row[index], int | float) for row in shown) for index in range(len(table.columns))]


def scale(values: Sequence[float], kind: str) -> Callable[[float], float]:
    """Maps the range of `values` onto 0 to 1. On a log scale, zero and less lie a decade below the rest."""
    least = min((value for value in values if value > 0), default=1.0)

    def measure(value: float) -> float:
        if kind != "log":
            # Halved, so that the widest range of floats does not overflow.
            return value / 2
        return math.log10(value) if value > 0 else math.log10(least) - 1

    low, high = measure(min(values)), measure(max(values))
    return lambda value: (measure(value) - low) / (high - low) if high > low else 0.5


def _rest(number: int, noun: str) -> list[str]:
    return [f"and {count(number, noun)}"] if number > 0 else []


def _table(table: Table, width: int, rows: int, ascii_only: bool) -> list[str]:
    cells = [
        [cell_text(cell, ascii_only=ascii_only) for cell in row]
        for row in (table.columns, *table.rows[:rows])
    ]
    numeric = numeric_columns(table, rows)
    widths = [max(map(display_width, column)) for column in zip(*cells, strict=True)]
    # Text gives way to make the table fit; a number is never cut, and wraps to the next line instead.
    textual = [index for index, is_number in enumerate(numeric) if not is_number]
    while textual and sum(widths) + 2 * (len(widths) - 1) > width:
        widest = max(textual, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_COLUMN:
            break
        widths[widest] -= 1
    ellipsis = "..." if ascii_only else "…"
    lines = (
        "  ".join(
            pad(shorten(cell, room, ellipsis), room, right=right)
            for cell, room, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )
    return [part for line in lines for part in wrap(line, width)]


def _series(chart: Chart, series: Series, width: int, levels: str) -> Iterator[str]:
    """One line of bars, each as high as the highest point that falls in it, and the range in words."""
    if not series.points:
        return
    xs, ys = zip(*series.points, strict=True)
    across = scale(xs, chart.x_scale)
    up = scale([y for other in chart.series for _, y in other.points], chart.y_scale)
    columns = min(width, _CHART_COLUMNS, 3 * len(xs))
    heights = [-1] * columns
    for x, y in series.points:
        column = min(int(across(x) * columns), columns - 1)
        heights[column] = max(heights[column], round(up(y) * (len(levels) - 1)))
    if chart.style == "line":
        for column in range(1, columns):
            heights[column] = heights[column - 1] if heights[column] < 0 else heights[column]
    yield "".join(levels[height] if height >= 0 else " " for height in heights).rstrip()
    peak = ys.index(max(ys))
    place = series.labels[peak][:_CELL_CHARACTERS] if peak < len(series.labels) else format_number(xs[peak])
    name = f"{series.name}: " if len(chart.series) > 1 else ""
    rise = _range(chart.y_label, ys, chart.y_scale)
    yield f"{name}{rise} over {_range(chart.x_label, xs, chart.x_scale)}; highest at {place}"


def _range(label: str, values: Sequence[float], kind: str) -> str:
    ends = f"{format_number(min(values))} to {format_number(max(values))}"
    return f"{label} {ends}{' (log scale)' if kind == 'log' else ''}"


def _diagram(diagram: Diagram, rows: int) -> Iterator[str]:
    """A line for each node, with the nodes that feed it."""
    labels = {node.id: node.label[:_CELL_CHARACTERS] for node in diagram.nodes}
    states = {node.id: node.state for node in diagram.nodes}
    feeds: dict[str, list[str]] = {node.id: [] for node in diagram.nodes[:rows]}
    for edge in diagram.edges:
        if edge.target in feeds:
            feeds[edge.target].append(_sign(edge, states) + labels[edge.source])
    for node in diagram.nodes[:rows]:
        note = f" ({node.note[:_CELL_CHARACTERS]})" if node.note else ""
        sources = f" ← {', '.join(feeds[node.id])}" if feeds[node.id] else ""
        yield f"{SIGNS[node.state]} {labels[node.id]}{note}{sources}"


def _sign(edge: Edge, states: Mapping[str, str]) -> str:
    """An edge's sign, unless the node that it leads to already has it."""
    return "" if edge.state == states[edge.target] else SIGNS[edge.state].strip()
