"""The `model` section: opsets, metadata, and every other field of the model itself."""

from collections.abc import Iterator, Mapping

from onnx import ModelProto

from mldiff import Change, Piece
from mldiff_plugins.onnx.explain.groups import op_between
from mldiff_plugins.onnx.explain.spelling import shortened
from mldiff_plugins.onnx.structure.graph import Graph
from mldiff_plugins.onnx.structure.protos import imported_versions, other_fields, readable

_COSMETIC = {"producer_name", "producer_version", "doc_string"}
_HANDLED = _COSMETIC | {"graph", "functions", "opset_import", "metadata_props", "training_info"}


def setting_rows(graph_a: Graph, graph_b: Graph) -> list[Change]:
    a, b = graph_a.model.proto, graph_b.model.proto
    return [
        *_opset_rows(a, b),
        *differing_entries("metadata", _metadata(a), _metadata(b)),
        *differing_entries("field", _fields(graph_a), _fields(graph_b)),
    ]


def differing_entries(kind: str, a: Mapping[str, str], b: Mapping[str, str]) -> Iterator[Change]:
    for key in {**a, **b}:
        if a.get(key) != b.get(key):
            left, right = ([Piece(shortened(side[key]))] if key in side else [] for side in (a, b))
            data = {"value_a": a.get(key), "value_b": b.get(key)}
            yield Change(op_between(left, right), kind, key, left, right, data=data)


def _opset_rows(a: ModelProto, b: ModelProto) -> Iterator[Change]:
    left, right = imported_versions(a.opset_import), imported_versions(b.opset_import)
    rows = list(differing_entries("opset", left, right))
    # onnxruntime imports every domain that it knows, which would fill the report.
    added = sorted((row for row in rows if row.op == "added"), key=lambda row: row.where)
    yield from (row for row in rows if len(added) == 1 or row.op != "added")
    if len(added) > 1:
        pieces = [Piece(f"{row.where} {right[row.where]}") for row in added]
        data = {"count": len(added), "domains": [row.where for row in added]}
        yield Change("added", "opset", f"{len(added)} domains", b=pieces, data=data)


def _metadata(model: ModelProto) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for entry in model.metadata_props:
        values.setdefault(readable(entry.key), []).append(readable(entry.value))
    return {key: held[0] if len(held) == 1 else repr(held) for key, held in values.items()}


def _fields(graph: Graph) -> dict[str, str]:
    model = graph.model.proto
    fields = dict(other_fields(model, _HANDLED))
    if model.training_info:
        fields["training_info"] = repr(
            [graph.catalogue.in_full(graph.model, it) for it in model.training_info]
        )
    for name, known in (("opset_import", ("domain", "version")), ("metadata_props", ("key", "value"))):
        if unknown := [found for entry in getattr(model, name) for found in other_fields(entry, known)]:
            fields[name] = repr(unknown)
    return fields
