"""Inner names are cosmetic only while nothing outside the graph refers to them."""

import onnx
import pytest

import mldiff


def trained_on_p(first, second, field):
    model = onnx.parser.parse_model(f"""
        <ir_version: 11, opset_import: ["" : 18]>
        graph (float[2] x) => (float[2] y) {{
            {first} = Relu(x)
            {second} = Neg(x)
            y = Sub({first}, {second})
        }}
    """)
    if field == "training_info":
        model.training_info.add().algorithm.node.add(op_type="Abs", input=["p"], output=["loss"])
    elif field == "configuration":
        model.configuration.add(name="devices", num_devices=2)
    return model


@pytest.mark.parametrize(
    ("field", "verdict"), [(None, "same"), ("training_info", "different"), ("configuration", "different")]
)
def test_swapping_two_inner_names(field, verdict):
    a, b = trained_on_p("p", "q", field), trained_on_p("q", "p", field)
    assert mldiff.compare(a, b).verdict == verdict
    assert mldiff.compare(a, a).verdict == "same"


def test_changed_metadata_is_not_also_a_cosmetic_row():
    a, b = trained_on_p("p", "q", None), trained_on_p("p", "q", None)
    b.metadata_props.add(key="licence", value="MIT")
    assert [(section.id, section.total) for section in mldiff.compare(a, b).sections if section.total] == [
        ("model", 1)
    ]
