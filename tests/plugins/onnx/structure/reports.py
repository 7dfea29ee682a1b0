"""Comparing small models written in text syntax, and reading the rows."""

import mldiff
from tests.plugins.onnx.editing import parse

HOST = mldiff.Host(debug=True)


def graph(body, constants="", inputs="float[2] x, float[2] z", outputs="float[2] y", opset=18, functions=""):
    held = f"<{constants}>" if constants else ""
    return parse(f"g ({inputs}) => ({outputs}) {held} {{ {body} }} {functions}", opset)


def compare(a, b, **options):
    """Each side is a model, or the body of one."""
    return HOST.compare(*(graph(side) if isinstance(side, str) else side for side in (a, b)), **options)


def rows(report, cosmetic=False):
    """The deciding rows, or the cosmetic ones, as `section op kind where: A → B`."""
    return [
        f"{section.id} {row.op} {row.kind} {row.where}: {_text(row.a)} → {_text(row.b)}"
        for section in report.sections
        if (section.id == "cosmetic") == cosmetic
        for row in section.changes
    ]


def _text(pieces):
    return ", ".join(piece.text for piece in pieces)
