"""The demo: three layers, and an optimiser that fuses them, renames everything and slips twice."""

from pathlib import Path

from mldiff import Example

_LAYERS = 3
_MODEL = """<ir_version: 10, opset_import: ["": 17]>
encoder (float[batch, 4] h0) => (float[batch, 4] scores)
<{constant}, {weights}>
{{
{layers}
    ["/head/Softmax"] scores = Softmax <axis = {axis}> (h3)
}}
"""
_SPELT_OUT = """    ["/layer.{n}/MatMul"] product{n} = MatMul (h{n}, w{n})
    ["/layer.{n}/norm/ReduceMean"] mean{n} = ReduceMean <axes = [-1]> (product{n})
    ["/layer.{n}/norm/Sub"] centred{n} = Sub (product{n}, mean{n})
    ["/layer.{n}/norm/Mul"] square{n} = Mul (centred{n}, centred{n})
    ["/layer.{n}/norm/ReduceMean_1"] variance{n} = ReduceMean <axes = [-1]> (square{n})
    ["/layer.{n}/norm/Add"] padded{n} = Add (variance{n}, epsilon)
    ["/layer.{n}/norm/Sqrt"] deviation{n} = Sqrt (padded{n})
    ["/layer.{n}/norm/Div"] normal{n} = Div (centred{n}, deviation{n})
    ["/layer.{n}/Relu"] h{next} = Relu (normal{n})"""
_FUSED = """    a{n} = MatMul (h{n}, w{n})
    b{n} = LayerNormalization (a{n}, gain)
    h{next} = Relu (b{n})"""


def write_example(folder: Path) -> Example:
    weights = [[(7 * n + 3 * i) % 11 / 8 for i in range(16)] for n in range(_LAYERS)]
    before, after = folder / "exported.onnxtxt", folder / "optimised.onnxtxt"
    before.write_text(_model(_SPELT_OUT, "float epsilon = {1e-5}", weights, axis=1))
    weights[1][6] = 0
    after.write_text(_model(_FUSED, "float[4] gain = {1, 1, 1, 1}", weights, axis=0))
    return Example(before, after)


def _model(layer: str, constant: str, weights: list[list[float]], axis: int) -> str:
    return _MODEL.format(
        weights=", ".join(f"float[4, 4] w{n} = {{{str(values)[1:-1]}}}" for n, values in enumerate(weights)),
        layers="\n".join(layer.format(n=n, next=n + 1) for n in range(_LAYERS)),
        constant=constant,
        axis=axis,
    )
