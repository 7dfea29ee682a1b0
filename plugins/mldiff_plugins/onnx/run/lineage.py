"""What each value of a graph is computed through: the inputs, 16-bit floats, or a random operator."""

from collections.abc import Iterator

import attrs
from onnx import AttributeProto, NodeProto, TensorProto

from mldiff_plugins.onnx.extraction import Cutter
from mldiff_plugins.onnx.storage.model import Model
from mldiff_plugins.onnx.structure.protos import node_name

SHAPE_READERS = ("Shape", "Size")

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


def trace_lineage(model: Model, cutter: Cutter) -> Lineage:
    """Covers the values that lead to an output."""
    graph = model.proto.graph
    halves = {tensor.name for tensor in graph.initializer if tensor.data_type in _HALVES}
    halves |= {
        value.name for value in (*graph.input, *graph.output) if value.type.tensor_type.elem_type in _HALVES
    }
    lineage = Lineage({value.name for value in graph.input} - cutter.initializers.keys(), halves, {}, set())
    functions = {(function.domain, function.name): function for function in model.proto.functions}

    def within(node: NodeProto) -> Iterator[NodeProto]:
        pending, called = [node], set()
        while pending:
            yield (node := pending.pop())
            for attribute in node.attribute:
                if attribute.type == AttributeProto.GRAPH:
                    pending += attribute.g.node
            if (key := (node.domain, node.op_type)) in functions and key not in called:
                called.add(key)
                pending += functions[key].node

    for position in cutter.upstream(output.name for output in graph.output):
        node, reads = cutter.nodes[position], cutter.reads[position]
        inner = list(within(node))
        dice = [f"{part.op_type} node {node_name(part)}" for part in inner if _is_random(part, model, cutter)]
        if dice:
            lineage.drawn.update(node.output)
        if dice or not lineage.varying.isdisjoint(reads):
            lineage.varying.update(node.output)
        if node.op_type not in SHAPE_READERS and (
            not halves.isdisjoint(reads) or any(map(_makes_halves, inner))
        ):
            halves.update(filter(None, node.output))
        if sources := [lineage.random[name] for name in reads if name in lineage.random] or dice:
            lineage.random.update(dict.fromkeys(filter(None, node.output), sources[0]))
    return lineage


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
