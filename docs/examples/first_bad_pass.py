"""Run some graph passes in turn, and name the first that changes what the model computes."""

import copy

import onnx

import mldiff

MODEL = """
<ir_version: 10, opset_import: ["": 18]>
block (float[batch, 4] x) => (float[batch, 4] y) <float two = {2.0}, float three = {3.0}> {
    same = Identity(x)
    spare = Exp(same)
    shifted = Sub(same, three)
    ratio = Div(two, shifted)
    y = Tanh(ratio)
}
"""


def drop_dead_nodes(graph):
    used = {output.name for output in graph.output}
    for node in reversed(list(graph.node)):
        if used.isdisjoint(node.output):
            graph.node.remove(node)
        else:
            used.update(node.input)


def skip_identities(graph):
    sources = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Identity"}
    for node in graph.node:
        node.input[:] = [sources.get(name, name) for name in node.input]


def put_constants_last(graph):
    """The faulty pass: it forgets that Div is not commutative."""
    constants = {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type in ("Add", "Mul", "Div"):
            node.input.sort(key=constants.__contains__)


def first_bad_pass(model, passes):
    """The first pass after which the model is not shown to behave as it did at the start, with the report."""
    original = copy.deepcopy(model)
    for graph_pass in passes:
        graph_pass(model.graph)
        # Against the original and not the last snapshot, so that small errors cannot add up unseen.
        report = mldiff.compare(original, model, run=True)
        print(f"{graph_pass.__name__}: {report.verdict}")
        if report.verdict != "same":
            return graph_pass, report
    return None, None


if __name__ == "__main__":
    passes = [skip_identities, drop_dead_nodes, put_constants_last, drop_dead_nodes]
    bad_pass, report = first_bad_pass(onnx.parser.parse_model(MODEL), passes)
    if bad_pass:
        print(f"{bad_pass.__name__} broke the model. {report.headline}")
