"""Two pieces as models with one interface, so that they can be compared as they are."""

from collections.abc import Mapping

import attrs
import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from mldiff_plugins.onnx.extraction import Cutter
from mldiff_plugins.onnx.run.blame.joints import Joints
from mldiff_plugins.onnx.run.inputs.slots import Sample
from mldiff_plugins.onnx.run.pair import Pair
from mldiff_plugins.onnx.run.runtime import RunError
from mldiff_plugins.onnx.run.side import Side, element_code
from mldiff_plugins.onnx.storage.elements import Array
from mldiff_plugins.onnx.structure.protos import subgraphs


@attrs.frozen
class Cut:
    """The tensors of `a` and `b` are copied from their sides' `Model.proto`, so large ones hold no values."""

    a: ModelProto
    b: ModelProto
    inputs: dict[str, Array]


def cut_pair(pair: Pair, joints: Joints, name: str, sample: Sample) -> Cut:
    """The pieces of the joint `name`. They take A's values, under A's names."""
    a, b, twin = pair.a, pair.b, joints.twin[name]
    feeds_a = pair.slots.feeds(a, sample)
    shared_a = {own: own for own in (*joints.in_a, *feeds_a)}
    shared_b = joints.twin | {own: pair.slots.name_in_a.get(own, own) for own in pair.slots.feeds(b, sample)}
    sides = [(a, _piece(a, twin, shared_a), shared_a), (b, _piece(b, name, shared_b), shared_b)]
    read = [shared[value.name] for _, piece, shared in sides for value in piece.graph.input]
    known = (
        sample.values
        | feeds_a
        | a.compute([twin, *(own for own in dict.fromkeys(read) if own in a.rank)], feeds_a)
    )
    inputs = {own: known[own] for own in read}
    if not all(isinstance(value, np.ndarray) for value in inputs.values()):
        raise RunError("an .npz file cannot hold the sequence that this node reads")
    # Of two types, the wider keeps an overflow in the narrower one visible.
    code = max(
        _code(a, twin), _code(b, name), key=lambda code: helper.tensor_dtype_to_np_dtype(code).itemsize
    )
    output = helper.make_tensor_value_info(
        f"{twin}.out" if twin in inputs else twin, code, [None] * known[twin].ndim
    )
    for side, piece, shared in sides:
        _connect(side, piece.graph, shared, inputs, output)
    return Cut(sides[0][1], sides[1][1], inputs)


def _piece(side: Side, output: str, shared: Mapping[str, str]) -> ModelProto:
    cutter = Cutter(side.model.proto)
    nodes = cutter.upstream([output], shared)
    inputs = [ValueInfoProto(name=name) for name in cutter.read_from_outside(nodes) if name in shared]
    return cutter.cut(nodes, inputs, [ValueInfoProto(name=output)])


def _connect(
    side: Side,
    graph: GraphProto,
    shared: Mapping[str, str],
    inputs: Mapping[str, Array],
    output: ValueInfoProto,
) -> None:
    """Give a piece these inputs and this output: by renaming, or with a Cast if its own type is another."""
    own_inputs, own_output = [value.name for value in graph.input], graph.output[0].name
    own = [
        *own_inputs,
        *(tensor.name for tensor in graph.initializer),
        *(n for node in graph.node for n in node.output),
    ]
    names = {name: f"{name}.{side.label}" if name in inputs or name == output.name else name for name in own}
    before, after = [], []
    for name in own_inputs:
        if _code(side, name) == element_code(inputs[shared[name]]):
            names[name] = shared[name]
        else:
            before += _conversion(shared[name], names[name], _code(side, name))
    if _code(side, own_output) == output.type.tensor_type.elem_type:
        names[own_output] = output.name
    else:
        after += _conversion(names[own_output], output.name, output.type.tensor_type.elem_type)
    _rename(graph, names)
    nodes = [*before, *graph.node, *after]
    del graph.node[:], graph.input[:], graph.output[:]
    graph.node.extend(nodes)
    graph.input.extend(helper.make_tensor_value_info(n, element_code(v), v.shape) for n, v in inputs.items())
    graph.output.append(output)


def _conversion(source: str, target: str, code: int) -> list[NodeProto]:
    # Without an Identity on its narrow side, the runtime would cancel this Cast against one of its own.
    between = f"{target}.converting"
    if code in (TensorProto.FLOAT16, TensorProto.BFLOAT16):
        return [
            helper.make_node("Cast", [source], [between], to=code),
            helper.make_node("Identity", [between], [target]),
        ]
    return [
        helper.make_node("Identity", [source], [between]),
        helper.make_node("Cast", [between], [target], to=code),
    ]


def _code(side: Side, name: str) -> int:
    if name in side.inputs:
        return int(side.inputs[name].type.tensor_type.elem_type)
    return int(TensorProto.DataType.Value(side.element_types[name].upper()))


def _rename(graph: GraphProto, names: Mapping[str, str]) -> None:
    for tensor in graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)
    for value in (*graph.input, *graph.output):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for _, body in subgraphs(node.attribute):
            _rename(body, names)
