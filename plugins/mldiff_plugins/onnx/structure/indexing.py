"""Building the `Graph` of a model, and refusing one that is not a well-formed acyclic graph."""

from collections.abc import Iterable
from typing import Any, NoReturn

import attrs
from onnx import FunctionProto, GraphProto, NodeProto, OperatorSetIdProto, ValueInfoProto

from mldiff import InputError
from mldiff_plugins.onnx.storage.model import Model
from mldiff_plugins.onnx.storage.tensors import Tensor
from mldiff_plugins.onnx.structure import operators
from mldiff_plugins.onnx.structure.columns import END, node_columns, tensor_headers
from mldiff_plugins.onnx.structure.defaults import Defaults
from mldiff_plugins.onnx.structure.graph import ABSENT, MAIN, Body, Graph
from mldiff_plugins.onnx.structure.labels import (
    KNOWN_AS,
    Labels,
    Role,
    Signature,
    constant_details,
    constant_value,
)
from mldiff_plugins.onnx.structure.ordering import topological_order
from mldiff_plugins.onnx.structure.protos import (
    NOTES,
    Fields,
    imported_versions,
    operator_name,
    other_fields,
    readable,
    standard_domain,
    subgraphs,
)
from mldiff_plugins.onnx.structure.values import tensor_details

_NO_MORE = -1
_BODY_FIELDS = NOTES | {"node", "input", "output", "value_info"}
_GRAPH_FIELDS = _BODY_FIELDS | {"initializer", "sparse_initializer", "quantization_annotation"}
_FUNCTION_FIELDS = _BODY_FIELDS | {"domain", "overload", "opset_import", "attribute", "attribute_proto"}


def index_models(a: Model, b: Model) -> tuple[Graph, Graph]:
    catalogue = Labels()
    return _Indexer(a, catalogue).index(), _Indexer(b, catalogue).index()


def _opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    """Of several imports of one domain, the highest counts."""
    rising = sorted(imports, key=lambda entry: entry.version)
    return {standard_domain(entry.domain): entry.version for entry in rising}


class _Scope(dict[str, int]):
    """The vertex of each name that a body defines, and through `outer` of those that it may capture."""

    def __init__(self, body: int, place: str, outer: "_Scope | None") -> None:
        super().__init__({"": ABSENT, END: _NO_MORE})
        self.body = body
        self.place = place
        self.outer = outer

    def __missing__(self, name: str) -> int:
        if self.outer is None:
            raise KeyError(name)
        return self.outer[name]


@attrs.frozen
class _Spelt:
    """What all the nodes with one spelling share."""

    label: int
    tensor: Tensor | None = None
    has_subgraphs: bool = False


class _Indexer:
    def __init__(self, model: Model, catalogue: Labels) -> None:
        self.model = model
        self.catalogue = catalogue
        self.graph = Graph(model, catalogue, Defaults(model.proto), catalogue.commutative)
        self._spelt: dict[object, dict[bytes, _Spelt]] = {}

    def index(self) -> Graph:
        proto = self.model.proto
        self._add(Signature(Role.ABSENT), MAIN)
        self._add_body(Body(proto.graph, "", _opsets_of(proto.opset_import)), "", None)
        paths = set()
        for function in proto.functions:
            path = f"{standard_domain(function.domain)}::{operator_name(function.name, function.overload)}/"
            if path in paths:
                self._refuse(f"the function {path[:-1]} is defined twice")
            paths.add(path)
            opsets = _opsets_of(proto.opset_import) | _opsets_of(function.opset_import)
            self._add_body(Body(function, path, opsets), path, None)
        self.graph.order = topological_order(self.graph)
        return self.graph

    def _refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self.model.name}: {cause}")

    def _add(
        self,
        signature: Signature,
        scope: int,
        operands: Iterable[int] = (),
        name: str = "",
        proto: Any = None,
    ) -> int:
        graph = self.graph
        graph.labels.append(self.catalogue.of(signature))
        graph.operands.append(list(operands))
        graph.scopes.append(scope)
        graph.names.append(name)
        graph.protos.append(proto)
        graph.spellings.append(b"")
        return len(graph) - 1

    def _define(self, scope: _Scope, name: str, vertex: int) -> None:
        if scope.setdefault(name, vertex) != vertex:
            self._refuse(f"{name!r} is defined twice" if name else "an input or initializer has no name")

    def _look_up(self, scope: _Scope, name: str, reader: str) -> int:
        try:
            return scope[name]
        except KeyError:
            self._refuse(f"{reader} reads {name!r}, which nothing defines")

    def _add_body(self, body: Body, place: str, outer: _Scope | None) -> int:
        signature = Signature(Role.BODY, place=place, details=self._body_details(body))
        vertex = self._add(signature, outer.body if outer else MAIN, proto=body.proto)
        self.graph.bodies[vertex] = body
        scope = _Scope(vertex, place, outer)
        if isinstance(body.proto, GraphProto):
            self._add_initializers(body.proto, scope)
        ends = self.graph.operands[vertex]
        for position, given in enumerate(body.proto.input):
            ends.append(self._add_end(Role.INPUT, given, position, scope))
            name = self.graph.names[ends[-1]]
            if scope.get(name) not in self.graph.tensors:
                self._define(scope, name, ends[-1])
        self._add_nodes(body, scope)
        for position, given in enumerate(body.proto.output):
            ends.append(self._add_end(Role.OUTPUT, given, position, scope))
            reader = f"an output of {self.graph.where(vertex)}"
            self.graph.operands[ends[-1]].append(self._look_up(scope, self.graph.names[ends[-1]], reader))
        if isinstance(body.proto, GraphProto):
            self._add_annotations(body.proto, scope)
        return vertex

    def _body_details(self, body: Body) -> Fields:
        proto = body.proto
        if not isinstance(proto, FunctionProto):
            return other_fields(proto, _GRAPH_FIELDS)
        defaults = {
            f"default of {readable(held.name)}": (
                self.catalogue.attribute_value(self.model, held),
                tuple(self.catalogue.in_full(self.model, graph) for _, graph in subgraphs([held])),
            )
            for held in proto.attribute_proto
        }
        return (
            ("attributes", repr(sorted(map(readable, proto.attribute)))),
            *sorted(
                (f"opset {domain}", text) for domain, text in imported_versions(proto.opset_import).items()
            ),
            *(found for entry in proto.opset_import for found in other_fields(entry, ("domain", "version"))),
            *sorted(defaults.items()),
            *other_fields(proto, _FUNCTION_FIELDS),
        )

    def _add_end(self, role: Role, given: Any, position: int, scope: _Scope) -> int:
        """The main graph's inputs and outputs are known by name, and all others by position."""
        info = given if isinstance(given, ValueInfoProto) else None
        name: str = info.name if info else given  # A function lists bare names.
        known_as = repr(name) if scope.body == MAIN else str(position)
        details = other_fields(info, NOTES) if info else ()
        signature = Signature(role, f"{role.name.lower()} {known_as}", place=scope.place, details=details)
        return self._add(signature, scope.body, name=name, proto=info)

    def _add_initializers(self, proto: GraphProto, scope: _Scope) -> None:
        # An initializer that a caller may override, or that training may update, is known by its name.
        inputs = {info.name: position for position, info in enumerate(proto.input)}
        trained = bool(self.model.proto.training_info)
        graph, values, dense = self.graph, self.catalogue.values, proto.initializer[:]
        headers = tensor_headers(dense)
        constants = values.read_all(self.model, dense, headers)
        for sparse in proto.sparse_initializer:
            tensor = self.model.tensor(sparse)
            constants.append((tensor, values.number(tensor), tensor_details(sparse)))
            headers.append(sparse.SerializeToString())
        for vertex, (tensor, value, details) in enumerate(constants, len(graph)):
            if tensor.name in inputs or trained:
                details += ((KNOWN_AS, tensor.name if scope.body == MAIN else inputs.get(tensor.name)),)
            graph.labels.append(self.catalogue.of_constant(value, details))
            graph.names.append(tensor.name)
            graph.tensors[vertex] = tensor
            self._define(scope, tensor.name, vertex)
        self._extend(scope, [*dense, *proto.sparse_initializer], headers)

    def _extend(self, scope: _Scope, protos: list[Any], spellings: list[bytes]) -> None:
        """Fill the other lists for vertices that are added in bulk. Operands are replaced, never changed."""
        graph = self.graph
        graph.protos += protos
        graph.spellings += spellings
        graph.scopes += [scope.body] * len(protos)
        graph.operands += [[]] * len(protos)

    def _add_annotations(self, proto: GraphProto, scope: _Scope) -> None:
        for annotation in proto.quantization_annotation:
            entries = sorted(annotation.quant_parameter_tensor_names, key=lambda entry: readable(entry.key))
            names = [annotation.tensor_name, *(entry.value for entry in entries)]
            # Optimisers leave behind the annotations of tensors that they remove.
            operands = [scope.get(name, ABSENT) for name in names]
            details = (
                ("parameters", repr([other_fields(entry, ("value",)) for entry in entries])),
                ("undefined", repr([name for name in names if name not in scope])),
                *other_fields(annotation, ("tensor_name", "quant_parameter_tensor_names")),
            )
            signature = Signature(Role.ANNOTATION, "quantization_annotation", details=details)
            self._add(signature, scope.body, operands, annotation.tensor_name)

    def _add_nodes(self, body: Body, scope: _Scope) -> None:
        graph, nodes = self.graph, body.proto.node[:]
        columns = node_columns(nodes)
        body.nodes = range(len(graph), len(graph) + len(nodes))
        spelt = self._spelt.setdefault((scope.place, *body.opsets.items()), {})
        for spelling, node in dict(zip(columns.spellings, nodes, strict=True)).items():
            if spelling not in spelt:
                spelt[spelling] = self._read_spelling(node, body, scope)
        kinds = list(map(spelt.__getitem__, columns.spellings))
        graph.labels += [kind.label for kind in kinds]
        graph.tensors.update(
            (v, kind.tensor) for v, kind in enumerate(kinds, body.nodes.start) if kind.tensor
        )
        self._extend(scope, nodes, columns.spellings)
        self._define_outputs(body, scope, columns.outputs)
        graph.operands[body.nodes.start : body.nodes.stop] = self._resolve_inputs(body, scope, columns.inputs)
        for vertex in [vertex for vertex, kind in enumerate(kinds, body.nodes.start) if kind.has_subgraphs]:
            for name, proto in subgraphs(graph.protos[vertex].attribute):
                inner = Body(proto, f"{graph.where(vertex)}/{name}/", body.opsets)
                graph.operands[vertex].append(self._add_body(inner, f"{scope.place}{name}/", scope))

    def _read_spelling(self, node: NodeProto, body: Body, scope: _Scope) -> _Spelt:
        if tensor := constant_value(self.model, node):
            value = self.catalogue.values.number(tensor)
            return _Spelt(self.catalogue.of_constant(value, constant_details(node)), tensor)
        signature = self.catalogue.signature(self.model, node, self.graph.defaults, body.opsets, scope.place)
        return _Spelt(self.catalogue.of(signature), has_subgraphs=any(subgraphs(node.attribute)))

    def _define_outputs(self, body: Body, scope: _Scope, outputs: list[str]) -> None:
        graph, start = self.graph, 0
        unusual = []
        # This loop is the hot path, so it takes the usual node, with one new output, by itself.
        for vertex in body.nodes:
            name = outputs[start]
            graph.names.append(name)
            if scope.setdefault(name, vertex) == vertex and outputs[start + 1] == END:
                start += 2
            else:
                stop = outputs.index(END, start)
                unusual.append((vertex, outputs[start:stop]))
                start = stop + 1
        for vertex, names in unusual:
            self._define_several(scope, vertex, names)

    def _define_several(self, scope: _Scope, vertex: int, names: list[str]) -> None:
        graph, signature = self.graph, self.graph.signature(vertex)
        if not operators.counts_outputs(signature.domain, signature.op, signature.opset):
            self._drop_trailing(vertex, names, "")
        graph.labels[vertex] = self.catalogue.of(attrs.evolve(signature, outputs=tuple(map(bool, names))))
        graph.names[vertex] = names[0] if names else ""
        for slot, name in enumerate(names):
            if name and slot:
                extra = self._add(Signature(Role.EXTRA_OUTPUT, f"output {slot}"), scope.body, [vertex], name)
                graph.extra_outputs.setdefault(vertex, []).append(extra)
            if name:
                self._define(scope, name, extra if slot else vertex)

    def _resolve_inputs(self, body: Body, scope: _Scope, inputs: list[str]) -> list[list[int]]:
        try:
            flat = list(map(scope.__getitem__, inputs))
        except KeyError as error:
            (name,) = error.args
            reader = body.nodes[inputs[: inputs.index(name)].count(END)]
            self._refuse(f"node {self.graph.where(reader)!r} reads {name!r}, which nothing defines")
        stop = -1
        operands = [flat[stop + 1 : (stop := flat.index(_NO_MORE, stop + 1))] for _ in body.nodes]
        if ABSENT in flat:
            for vertex, given in zip(body.nodes, operands, strict=True):
                self._drop_trailing(vertex, given, ABSENT)
        return operands

    def _drop_trailing(self, vertex: int, items: list[Any], empty: object) -> None:
        while items and items[-1] == empty:
            items.pop()
            self.graph.padding[vertex] += 1
