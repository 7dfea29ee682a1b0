"""Cutting some nodes out of a model, as a model of their own."""

from collections.abc import Container, Iterable, Sequence

from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    ValueInfoProto,
    helper,
    shape_inference,
)

from mldiff import InputError
from mldiff_plugins.onnx.structure.protos import names_read, node_name

# Before this version, every initializer had to be a graph input as well.
FREE_INITIALIZERS_IR = 4
# Shape inference reads shapes and axes, but no weights.
_INFERENCE_ELEMENTS = 1024


def extract_subgraph(
    model: ModelProto, nodes: Iterable[NodeProto | str | int], wanted: Iterable[str] = ()
) -> ModelProto:
    """A model made of `nodes` of the main graph, each given as itself, by name or by position.

    Its outputs are the values that those nodes produce and that are `wanted` or used outside them, in the
    order they are produced. Its inputs are what they read from outside, but for initializers and the
    values of Constant nodes, which are copied in. After a pass over the model, choosing the outputs costs
    O(T + N·K) for T wanted values and N nodes of K outputs.
    """
    cutter = Cutter(model)
    chosen = _positions(model.graph, nodes)
    needed = {*wanted, *(output.name for output in model.graph.output)}
    needed.update(name for at, reads in enumerate(cutter.reads) if at not in chosen for name in reads)
    cut = sorted(chosen)
    outputs = [name for at in cut for name in cutter.makes[at] if name in needed]

    makers = [cutter.makers[name] for name in cutter.read_from_outside(cut) if name in cutter.makers]
    cut = [at for at in makers if cutter.nodes[at].op_type == "Constant"] + cut
    inputs = [name for name in cutter.read_from_outside(cut) if name not in cutter.initializers]
    known = inferred_values(model)
    return cutter.cut(
        cut,
        [known.get(name) or ValueInfoProto(name=name) for name in inputs],
        [known.get(name) or ValueInfoProto(name=name) for name in outputs],
    )


def _positions(graph: GraphProto, nodes: Iterable[NodeProto | str | int]) -> set[int]:
    # Names may repeat, so a name stands for all its nodes, and a node is known by its outputs.
    places: dict[object, list[int]] = {}
    for position, node in enumerate(graph.node):
        for key in (position, node_name(node), tuple(node.output)):
            places.setdefault(key, []).append(position)
    keys = dict.fromkeys(tuple(node.output) if isinstance(node, NodeProto) else node for node in nodes)
    for given in keys:
        if given not in places:
            raise InputError(f"the main graph has no node {given!r}")
    return {position for given in keys for position in places[given]}


def inferred_values(model: ModelProto) -> dict[str, ValueInfoProto]:
    """The type and shape of each value of the main graph, as far as they are declared or can be inferred."""
    graph = model.graph
    light = _model_like(model)
    light.graph.node.extend(graph.node)
    light.graph.input.extend(graph.input)
    light.graph.output.extend(graph.output)
    light.graph.value_info.extend(graph.value_info)
    light.graph.sparse_initializer.extend(graph.sparse_initializer)
    for tensor in graph.initializer:
        light.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        if len(tensor.dims) < 2 and sum(tensor.dims) <= _INFERENCE_ELEMENTS and not tensor.external_data:
            light.graph.initializer.append(tensor)
    try:
        inferred = shape_inference.infer_shapes(light, data_prop=True).graph
    except shape_inference.InferenceError:
        inferred = light.graph
    return {value.name: value for value in (*inferred.value_info, *inferred.input, *inferred.output)}


class Cutter:
    """An index of one model, so that each cut costs only its own size. Nodes are known by position."""

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.nodes = list(model.graph.node)
        self.reads = [names_read(node) for node in self.nodes]
        self.makes = [[name for name in node.output if name] for node in self.nodes]
        self.makers = {name: position for position, names in enumerate(self.makes) for name in names}
        self.initializers: dict[str, TensorProto | SparseTensorProto] = {
            **{tensor.name: tensor for tensor in model.graph.initializer},
            **{tensor.values.name: tensor for tensor in model.graph.sparse_initializer},
        }

    def upstream(self, wanted: Iterable[str], given: Container[str] = ()) -> list[int]:
        """The nodes that compute `wanted` from `given`, each after those that it needs."""
        order: list[int] = []
        seen: set[int] = set()
        pending = [(self.makers[name], False) for name in wanted if name in self.makers][::-1]
        while pending:
            position, is_ready = pending.pop()
            if is_ready:
                order.append(position)
            elif position not in seen:
                seen.add(position)
                pending.append((position, True))
                needs = (name for name in reversed(self.reads[position]) if name not in given)
                pending += ((self.makers[name], False) for name in needs if name in self.makers)
        return order

    def read_from_outside(self, nodes: Sequence[int]) -> list[str]:
        made = {name for position in nodes for name in self.makes[position]}
        return list({name: None for position in nodes for name in self.reads[position] if name not in made})

    def cut(
        self, nodes: Sequence[int], inputs: Iterable[ValueInfoProto], outputs: Iterable[ValueInfoProto]
    ) -> ModelProto:
        """A model of copies of `nodes`, with the initializers that they read and that are not `inputs`."""
        piece = _model_like(self.model)
        piece.graph.node.extend(self.nodes[position] for position in nodes)
        piece.graph.input.extend(inputs)
        piece.graph.output.extend(outputs)
        fed = {value.name for value in piece.graph.input}
        held = [self.initializers.get(name) for name in self.read_from_outside(nodes) if name not in fed]
        piece.graph.initializer.extend(tensor for tensor in held if isinstance(tensor, TensorProto))
        piece.graph.sparse_initializer.extend(
            tensor for tensor in held if isinstance(tensor, SparseTensorProto)
        )
        return piece


def _model_like(model: ModelProto) -> ModelProto:
    return ModelProto(
        ir_version=max(model.ir_version, FREE_INITIALIZERS_IR),
        opset_import=model.opset_import,
        functions=model.functions,
        graph=GraphProto(name=model.graph.name or "graph"),
    )
