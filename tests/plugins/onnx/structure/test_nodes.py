import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.plugins.onnx.editing import copy, scramble
from tests.plugins.onnx.structure.reports import compare, graph, rows

BRANCHES = """y = If (c) <
    then_branch = t () => (float[2] u) {{ u = {} }},
    else_branch = e () => (float[2] v) {{ v = {} }}>"""
LOOP = """y = Loop ("", "", x) <body = b (int64 i, bool go, float[2] s) => (bool more, {} t) {{
    more = Identity (go)
    p = LeakyRelu <alpha = {}> (s)
    t = Add (p, {}) }}>"""
SCAN = (
    """y = Scan (x, z) <num_scan_inputs = 1, body = b (float s, float e) => (float t) {{ t = {} (s, e) }}>"""
)
FUNCTION = """<domain: "local", opset_import: ["": 18]>
f <slope: float = {}> (p) => (q) {{ r = LeakyRelu <alpha: float = @slope> (p)  q = {} (r) }}"""


def branching(then, otherwise):
    return graph(BRANCHES.format(then, otherwise), inputs="float[2] x, float[2] z, bool c")


def calling(default="0.5", last="Exp", call="y = local.f (x)"):
    return graph(call, functions=FUNCTION.format(default, last))


CHANGES = {
    "an attribute": (
        "a = LeakyRelu <alpha = 0.1> (x)  y = Exp (a)",
        "a = LeakyRelu <alpha = 0.2> (x)  y = Exp (a)",
        ["nodes changed attribute a: alpha=0.1 → alpha=0.2"],
    ),
    "an attribute from its default": (
        "y = Softmax (x)",
        "y = Softmax <axis = 0> (x)",
        ["nodes changed attribute y: axis=-1 → axis=0"],
    ),
    "the sign of a zero": (
        "y = Elu <alpha = 0.0> (x)",
        "y = Elu <alpha = -0.0> (x)",
        ["nodes changed attribute y: alpha=0.0 → alpha=-0.0"],
    ),
    "an operator": (
        "a = Relu (x)  y = Exp (a)",
        "a = Tanh (x)  y = Exp (a)",
        ["nodes changed op a: Relu → Tanh"],
    ),
    "an operator's domain": ("y = Relu (x)", "y = local.Relu (x)", ["nodes changed op y: Relu → local.Relu"]),
    "an added node": ("y = Exp (x)", "a = Abs (x)  y = Exp (a)", ["nodes added node a:  → Abs"]),
    "a removed node": ("a = Abs (x)  y = Exp (a)", "y = Exp (x)", ["nodes removed node a: Abs → "]),
    "a dead node": ("y = Exp (x)", "y = Exp (x)  d = Abs (z)", ["nodes added node d:  → Abs"]),
    "a rewired edge": (
        "a = Abs (x)  b = Neg (a)  c = Exp (b)  y = Sub (c, a)",
        "a = Abs (x)  b = Neg (a)  c = Exp (b)  y = Sub (c, b)",
        ["nodes changed inputs y: input 1: a → input 1: b"],
    ),
    "swapped operands": (
        "y = Max (x, z)",
        "y = Max (z, x)",
        ["nodes changed inputs y: input 0: x, input 1: z → input 0: z, input 1: x"],
    ),
    "swapped branches that look alike": (
        "a = Elu <alpha = 0.1> (x)  b = Elu <alpha = 0.2> (x)  y = Sub (a, b)",
        "a = Elu <alpha = 0.1> (x)  b = Elu <alpha = 0.2> (x)  y = Sub (b, a)",
        ["nodes changed inputs y: input 0: a, input 1: b → input 0: b, input 1: a"],
    ),
    "another output of a node": (
        "a, b = Split <num_outputs = 2> (x)  y = Exp (a)",
        "a, b = Split <num_outputs = 2> (x)  y = Exp (b)",
        ["nodes changed inputs y: input 0: a → input 0: b"],
    ),
    "a further output": (
        "y = Dropout (x)",
        "y, mask = Dropout (x)",
        ["nodes changed outputs y: outputs 0 → outputs 0, 1"],
    ),
    "an optional input in another place": (
        'y = Clip (x, "", z)',
        "y = Clip (x, z)",
        ["nodes changed inputs y: input 1: none, input 2: z → input 1: z, input 2: none"],
    ),
    "one random draw in place of two": (
        "a = RandomNormalLike (x)  b = RandomNormalLike (x)  y = Sub (a, b)",
        "a = RandomNormalLike (x)  y = Sub (a, a)",
        ["nodes removed node b: RandomNormalLike → "],
    ),
    "a capture": (
        branching("Relu (x)", "Exp (x)"),
        branching("Relu (z)", "Exp (x)"),
        ["nodes changed inputs y/then_branch/u: input 0: x → input 0: z"],
    ),
    "swapped branches": (
        branching("Relu (x)", "Exp (x)"),
        branching("Exp (x)", "Relu (x)"),
        ["nodes changed op y/else_branch/v: Exp → Relu", "nodes changed op y/then_branch/u: Relu → Exp"],
    ),
    "a scan's body": (
        SCAN.format("Add"),
        SCAN.format("Mul"),
        ["nodes changed op y/body/t: Add → Mul"],
    ),
    "a loop's body": (
        LOOP.format("float[2]", 0.1, "z"),
        LOOP.format("float[2]", 0.2, "z"),
        ["nodes changed attribute y/body/p: alpha=0.1 → alpha=0.2"],
    ),
    "a loop's state for a capture": (
        LOOP.format("float[2]", 0.1, "s"),
        LOOP.format("float[2]", 0.1, "x"),
        ["nodes changed inputs y/body/t: input 1: s → input 1: x"],
    ),
    "the type of a loop's output": (
        LOOP.format("float[2]", 0.1, "z"),
        LOOP.format("double[2]", 0.1, "z"),
        ["nodes changed outputs y/body/t: float32[2] → float64[2]"],
    ),
    "a function's body": (calling(), calling(last="Log"), ["nodes changed op local::f/q: Exp → Log"]),
    "a function's default": (
        calling(),
        calling("0.25"),
        ["nodes changed attribute local::f: default of slope=0.5 → default of slope=0.25"],
    ),
    "an opset that changes a meaning and a default": (
        graph("y = Softmax (x)", opset=11),
        graph("y = Softmax (x)", opset=13),
        [
            "nodes changed attribute y: axis=1 → axis=-1",
            "nodes changed op y: Softmax 11 → Softmax 13",
            "model changed opset ai.onnx: 11 → 13",
        ],
    ),
    "an opset that changes only a meaning": (
        graph("y = Softmax <axis = 1> (x)", opset=11),
        graph("y = Softmax <axis = 1> (x)", opset=13),
        ["nodes changed op y: Softmax 11 → Softmax 13", "model changed opset ai.onnx: 11 → 13"],
    ),
    "an opset that changes nothing": (
        graph("a = Softmax <axis = -1> (x)  y = Cast <to = 1> (a)", opset=11),
        graph("a = Softmax <axis = -1> (x)  y = Cast <to = 1> (a)", opset=21),
        ["model changed opset ai.onnx: 11 → 21"],
    ),
    "a renamed input": (
        "y = Sub (x, z)",
        graph("y = Sub (w, z)", inputs="float[2] w, float[2] z"),
        ["interface changed input x: x → w"],
    ),
    "reordered inputs": (
        "y = Sub (x, z)",
        graph("y = Sub (x, z)", inputs="float[2] z, float[2] x"),
        ["interface moved order inputs: x, z → z, x"],
    ),
    "an output's type": (
        "y = Exp (x)",
        graph("y = Exp (x)", outputs="double[n, ?] y"),
        ["interface changed output y: float32[2] → float64[n, ?]"],
    ),
    "a further graph output": (
        "a = Abs (x)  y = Exp (a)",
        graph("a = Abs (x)  y = Exp (a)", outputs="float[2] y, float[2] a"),
        ["interface added output a:  → float32[2]"],
    ),
    "an output from elsewhere": (
        "a = Abs (x)  y = Exp (x)",
        "y = Abs (x)  a = Exp (x)",
        ["nodes changed outputs y: y → y"],
    ),
    "an input that gains a default": (
        "y = Sub (x, z)",
        graph("y = Sub (x, z)", "float[2] z = {1, 2}"),
        ["interface added default z:  → ", "nodes changed inputs y: input 1: z → input 1: z"],
    ),
    "an unused initializer": (
        "y = Exp (x)",
        graph("y = Exp (x)", "float[2] w = {1, 2}"),
        ["weights added unused w:  → float32[2]"],
    ),
    "a constant that loses its reader": (
        graph("y = Sub (x, w)", "float[2] w = {1, 2}"),
        graph("y = Sub (x, z)", "float[2] w = {1, 2}"),
        ["nodes changed inputs y: input 1: w → input 1: z"],
    ),
}


@pytest.mark.parametrize(("a", "b", "expected"), CHANGES.values(), ids=CHANGES)
def test_exactly_the_change_is_reported(a, b, expected):
    report = compare(a, b)
    assert report.verdict == "different"
    assert rows(report) == expected


def test_a_row_names_the_node_on_both_sides_and_the_attribute():
    a, b = graph("[first] y = Elu <alpha = 0.5> (x)"), graph("[second] y = Elu (x)")
    (row,) = compare(a, b).section("nodes").changes
    assert (row.data["node_a"], row.data["node_b"], row.data["attribute"]) == ("first", "second", "alpha")


def layers(alphas):
    nodes = [f'["/layer.{n}/Elu"] v{n + 1} = Elu <alpha = {alpha}> (v{n})' for n, alpha in enumerate(alphas)]
    return graph("\n".join(nodes), inputs="float[2] v0", outputs=f"float[2] v{len(alphas)}")


def test_a_change_in_every_layer_is_one_row_that_ignoring_one_layer_does_not_hide():
    a, b = layers([0.1] * 5), scramble(layers([0.2, 0.2, 0.2, 0.2, 0.3]))
    report = compare(a, b, ignore="nodes/attribute/*layer.0*")
    assert rows(report) == [
        "nodes changed attribute /layer.*/Elu: alpha=0.1 → alpha=0.2",
        "nodes changed attribute /layer.4/Elu: alpha=0.1 → alpha=0.3",
    ]
    assert [row.data["count"] for row in report.section("nodes").changes] == [4, 1]
    assert "5 node changes" in report.headline


def test_a_difference_far_into_a_list_is_located():
    a = graph("y = local.Trees (x)")
    b = copy(a)
    for model, last in ((a, 1.0), (b, 2.0)):
        model.graph.node[0].attribute.append(helper.make_attribute("leaves", [0.0] * 500 + [last]))
    (row,) = compare(a, b).section("nodes").changes
    assert row.note.endswith("1 of 501 elements differ, first at 500: 1.0 → 2.0.")


def test_weights_that_differ_only_between_the_sampled_places_are_told_apart():
    def model(places):
        built = graph("y = Concat <axis = 0> (" + ", ".join(f"w{n}" for n in range(len(places))) + ")")
        for n, place in enumerate(places):
            values = np.arange(5000) == place
            built.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), f"w{n}"))
        return built

    places = list(range(600, 610))
    assert compare(model(places), scramble(model(places))).verdict == "same"
    (row,) = compare(model(places), model([*places[:-1], 700])).section("weights").changes
    assert row.where == "w9"


def test_weights_swapped_between_layers_are_changed_weights_or_rewired_but_never_same():
    weights = "float[2] v = {1, 2}, float[2] w = {3, 4}"
    a, b = graph("a = Sub (x, v)  y = Div (a, w)", weights), graph("a = Sub (x, w)  y = Div (a, v)", weights)
    found = [(row.data["name_a"], row.data["name_b"]) for row in compare(a, b).section("weights").changes]
    assert sorted(found) == [("v", "w"), ("w", "v")]
