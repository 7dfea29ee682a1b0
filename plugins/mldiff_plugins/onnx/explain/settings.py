"""The `model` section: opsets, metadata, and every other field of the model itself."""

from collections.abc import Iterator, Mapping

from onnx import ModelProto

from mldiff import Change, Piece
from mldiff_plugins.onnx.explain.groups import op_between
from mldiff_plugins.onnx.explain.spelling import shortened
from mldiff_plugins.onnx.structure.protos import imported_versions, other_fields, readable

_COSMETIC = {"producer_name", "producer_version", "doc_string"}
_HANDLED = _COSMETIC | {"graph", "functions", "opset_import", "metadata_props"}


def setting_rows(a: ModelProto, b: ModelProto) -> list[Change]:
    return [
        *_opset_rows(a, b),
        *differing_entries("metadata", _metadata(a), _metadata(b)),
        *differing_entries("field", _fields(a), _fields(b)),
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
    added = [row for row in rows if row.op == "added"]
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


def _fields(model: ModelProto) -> dict[str, str]:
    fields = dict(other_fields(model, _HANDLED))
    for name, known in (("opset_import", ("domain", "version")), ("metadata_props", ("key", "value"))):
        if unknown := [found for entry in getattr(model, name) for found in other_fields(entry, known)]:
            fields[name] = repr(unknown)
    return fields
