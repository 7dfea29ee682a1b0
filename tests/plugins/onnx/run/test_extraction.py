import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from onnx.reference import ReferenceEvaluator

import mldiff
from mldiff_plugins.onnx import extract_subgraph
from tests.plugins.onnx.run.running import chain, model


@st.composite
def cuts(draw):
    values, nodes = ["x"], []
    for position in range(draw(st.integers(1, 12))):
        outputs = [
            f"v{position}_{k}" if k == 0 or draw(st.booleans()) else ""
            for k in range(draw(st.integers(1, 3)))
        ]
        inputs = draw(st.lists(st.sampled_from([*values, ""]), max_size=3))
        nodes.append(helper.make_node("Any", inputs, outputs, domain="local"))
        values += filter(None, outputs)
    built = model("g (float[2] x) => () {}")
    built.graph.node.extend(nodes)
    built.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in sorted(draw(st.sets(st.sampled_from(values))))
    )
    chosen = draw(st.lists(st.integers(0, len(nodes) - 1)))
    return built, chosen, draw(st.lists(st.sampled_from([*values, "", "unknown"])))


def naive_outputs(built, chosen, wanted):
    outputs = []
    for position, node in enumerate(built.graph.node):
        for name in node.output if position in chosen else ():
            is_wanted = any(name == other for other in wanted)
            is_output = any(name == output.name for output in built.graph.output)
            is_used = any(
                name in other.input for at, other in enumerate(built.graph.node) if at not in chosen
            )
            if name and (is_wanted or is_output or is_used):
                outputs.append(name)
    return outputs


@settings(derandomize=True, deadline=None, max_examples=150)
@given(cuts())
def test_the_outputs_equal_a_naive_scan(cut):
    assert [output.name for output in extract_subgraph(*cut).graph.output] == naive_outputs(*cut)


def test_a_cut_is_a_valid_model_that_computes_the_same_values():
    whole = chain(4)
    before = whole.SerializeToString()
    cut = extract_subgraph(whole, ["m1", whole.graph.node[4], 5], wanted=["m1"])
    onnx.checker.check_model(cut, full_check=True)
    assert [value.name for value in (*cut.graph.input, *cut.graph.initializer)] == ["t1", "w1", "w2"]
    t1, *expected = ReferenceEvaluator(whole).run(["t1", "m1", "m2"], {"x": np.ones((2, 16), np.float32)})
    np.testing.assert_array_equal(ReferenceEvaluator(cut).run(None, {"t1": t1}), expected)
    assert whole.SerializeToString() == before


def test_what_a_subgraph_captures_counts_as_used():
    whole = model("""g (float[2] x, bool c) => (float[2] y) { k = Constant<value = float {2}>() e = Mul(x, k)
        y = If(c) <then_branch = t () => (float[2] p) { p = Neg(e) },
                   else_branch = f () => (float[2] q) { q = Abs(x) }> }""")
    first, second = extract_subgraph(whole, ["e"]).graph, extract_subgraph(whole, ["y"]).graph
    assert [value.name for value in (*first.input, *first.output)] == ["x", "e"]
    assert sorted(value.name for value in second.input) == ["c", "e", "x"]


def test_an_unknown_node_is_named():
    with pytest.raises(mldiff.InputError, match="no node 'm9'"):
        extract_subgraph(chain(1), ["m9"])
