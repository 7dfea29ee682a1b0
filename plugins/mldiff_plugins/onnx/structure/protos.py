"""Reading ONNX messages: names, subgraphs and leftover fields."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet
from onnx import AttributeProto, GraphProto, NodeProto, OperatorSetIdProto

Fields = tuple[tuple[str, Hashable], ...]

# Fields that only describe a message.
NOTES = frozenset({"name", "doc_string", "metadata_props"})
_ZEROS = frozenset(map(repr, (0, 0.0, "", b"")))


def node_name(node: NodeProto) -> str:
    return readable(node.name or next(filter(None, node.output), node.op_type))


def readable(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else name


def standard_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else readable(domain)


def imported_versions(imports: Iterable[OperatorSetIdProto]) -> dict[str, str]:
    """A domain that is imported twice has both versions, since runtimes disagree on which counts."""
    versions: dict[str, dict[str, None]] = {}
    for entry in imports:
        versions.setdefault(standard_domain(entry.domain) or "ai.onnx", {})[str(entry.version)] = None
    return {domain: " and ".join(held) for domain, held in versions.items()}


def operator_name(name: str, overload: str) -> str:
    return f"{readable(name)}:{readable(overload)}" if overload else readable(name)


def subgraphs(attributes: Iterable[AttributeProto]) -> Iterator[tuple[str, GraphProto]]:
    for attribute in sorted(attributes, key=lambda attribute: readable(attribute.name)):
        if attribute.HasField("g"):
            yield readable(attribute.name), attribute.g
        for position, graph in enumerate(attribute.graphs):
            yield f"{readable(attribute.name)}[{position}]", graph


def names_read(node: NodeProto) -> list[str]:
    """A node's inputs, and then what its subgraphs capture from outside."""
    names = node.input[:]
    for _, graph in subgraphs(node.attribute):
        defined = {info.name for info in graph.input} | {tensor.name for tensor in graph.initializer}
        defined.update(sparse.values.name for sparse in graph.sparse_initializer)
        defined.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)]
        names += [name for name in read + [info.name for info in graph.output] if name not in defined]
    return list(dict.fromkeys(filter(None, names)))


def other_fields(message: Any, handled: Collection[str]) -> tuple[tuple[str, str], ...]:
    """The name and full text of each field that is set and not `handled`, even if onnx does not know it.

    Whatever no other code compares is compared through this, so a field of a later onnx cannot slip by.
    """
    known = [
        (field.name, text)
        for field, value in message.ListFields()
        if field.name not in handled
        # Some writers leave out a field that is zero or empty, and others do not.
        and ((text := _spelt(value)) not in _ZEROS or field.containing_oneof)
    ]
    return (*known, *_unknown(UnknownFieldSet(message)))


def _unknown(fields: Any) -> list[tuple[str, str]]:
    values: dict[str, list[object]] = {}
    for field in fields:
        data = _unknown(field.data) if isinstance(field.data, UnknownFieldSet) else field.data
        values.setdefault(f"field {field.field_number}", []).append(data)
    return [(name, ", ".join(map(repr, held))) for name, held in values.items()]


def _spelt(value: Any) -> str:
    if hasattr(value, "ListFields"):
        return "{" + ", ".join(f"{name}: {text}" for name, text in other_fields(value, ())) + "}"
    if hasattr(value, "extend"):
        return f"[{', '.join(map(_spelt, value))}]"
    return repr(value)
