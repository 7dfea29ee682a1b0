"""What each value of a graph is computed through: the inputs, 16-bit floats, or a random operator."""

from collections.abc import Iterable, Iterator, Mapping

import attrs
from onnx import AttributeProto, FunctionProto, NodeProto, TensorProto

from mldiff_plugins.onnx.extraction import Cutter
from mldiff_plugins.onnx.storage.model import Model
from mldiff_plugins.onnx.structure.protos import node_name

_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")
_RANDOM = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial", "Sampling"),
}
# These are random in training mode, which is the input at this position.
_TRAINING_MODE = {"Dropout": 2, "BitmaskDropout": 2, "BiasDropout": 4}


@attrs.frozen
class Lineage:
    """`varying` values depend on an input. `random` maps a value to the name of its random operator.

    `drawn` values come straight from a node that is random or holds one that is.
    """

    varying: set[str]
    sixteen_bit: set[str]
    random: dict[str, str]
    drawn: set[str]


def trace_lineage(model: Model, cutter: Cutter, order: Iterable[int]) -> Lineage:
    """For the values that the nodes in `order` make."""
    graph = model.proto.graph
    halves = {tensor.name for tensor in graph.initializer if tensor.data_type in _HALVES}
    halves |= {end.name for end in (*graph.input, *graph.output) if end.type.tensor_type.elem_type in _HALVES}
    lineage = Lineage({value.name for value in graph.input} - cutter.initializers.keys(), halves, {}, set())
    functions = {
        (function.domain, function.name, function.overload): function for function in model.proto.functions
    }
    for position in order:
        node, reads, makes = cutter.nodes[position], cutter.reads[position], cutter.makes[position]
        inner = list(_within(node, functions))
        dice = [f"{part.op_type} node {node_name(part)}" for part in inner if _is_random(part, model, cutter)]
        if dice:
            lineage.drawn.update(makes)
        if dice or not lineage.varying.isdisjoint(reads):
            lineage.varying.update(makes)
        if sources := [lineage.random[name] for name in reads if name in lineage.random] or dice:
            lineage.random.update(dict.fromkeys(makes, sources[0]))
        # A size is exact, whatever it is the size of.
        if node.op_type not in ("Shape", "Size") and (
            not halves.isdisjoint(reads) or any(map(_makes_halves, inner))
        ):
            halves.update(makes)
    return lineage


def _within(node: NodeProto, functions: Mapping[tuple[str, str, str], FunctionProto]) -> Iterator[NodeProto]:
    """A node, and all those in its subgraphs or in the function that it calls."""
    pending, called = [node], set()
    while pending:
        yield (node := pending.pop())
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                pending += attribute.g.node
        if (
            functions
            and (key := (node.domain, node.op_type, node.overload)) in functions
            and key not in called
        ):
            called.add(key)
            pending += functions[key].node


def _makes_halves(node: NodeProto) -> bool:
    return any(
        (attribute.name in _TYPE_ATTRIBUTES and attribute.i in _HALVES)
        or attribute.t.data_type in _HALVES
        or (
            attribute.type == AttributeProto.GRAPH
            and any(t.data_type in _HALVES for t in attribute.g.initializer)
        )
        for attribute in node.attribute
    )


def _is_random(node: NodeProto, model: Model, cutter: Cutter) -> bool:
    position = _TRAINING_MODE.get(node.op_type)
    if position is None or position >= len(node.input) or not (mode := node.input[position]):
        return node.op_type in _RANDOM
    if mode in cutter.makers:
        flag = model.constant(cutter.nodes[cutter.makers[mode]])
    else:
        flag = model.tensor(cutter.initializers[mode]) if mode in cutter.initializers else None
    return flag is None or bool(flag.array().any())
