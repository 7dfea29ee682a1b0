"""Faults that real optimisers have shipped, each as a right model, a wrong one and the node to blame."""

import numpy as np

from tests.plugins.onnx.run.running import model


def spelt_out_layer_norm(shape="3, 3", keepdims=0, epsilon=1e-5):
    return model(
        f"""norm (float[{shape}] x) => (float[{shape}] y)
        <float two = {{2.0}}, float epsilon = {{{epsilon:.12f}}}> {{
            mean = ReduceMean<axes = [-1], keepdims = {keepdims}>(x)
            centred = Sub(x, mean)
            squares = Pow(centred, two)
            variance = ReduceMean<axes = [-1], keepdims = {keepdims}>(squares)
            padded = Add(variance, epsilon)
            deviation = Sqrt(padded)
            normal = Div(centred, deviation)
            scaled = Mul(normal, scale)
            normed = Add(scaled, bias)
            y = Tanh(normed)
        }}""",
        17,
        scale=3,
        bias=3,
    )


def fused_layer_norm(shape="3, 3", epsilon=1e-5):
    return model(
        f"""norm (float[{shape}] x) => (float[{shape}] y) {{
            normed = LayerNormalization<axis = -1, epsilon = {epsilon:.12f}>(x, scale, bias)
            y = Tanh(normed)
        }}""",
        17,
        scale=3,
        bias=3,
    )


def layer_norm_without_keepdims():
    """The means broadcast along the wrong axis, which onnxruntime 1.32 overlooks when it makes B."""
    return spelt_out_layer_norm(), fused_layer_norm(), "normed"


def lost_epsilon():
    return spelt_out_layer_norm("n, 3", keepdims=1, epsilon=1e-12), fused_layer_norm("n, 3"), "normed"


def shared_pad():
    """The Pad is folded into the first Conv and removed, so the second loses it."""
    signature = "convs (float[1, 2, 6, 6] x) => (float[1, 3, ?, ?] y, float[1, 3, ?, ?] z)"
    tail = "y = Relu(first) z = Relu(second)"
    weights = {"u": (3, 2, 3, 3), "v": (3, 2, 3, 3)}
    a = f"""{signature} <int64[8] pads = {{0, 0, 1, 1, 0, 0, 1, 1}}> {{
        padded = Pad(x, pads) first = Conv(padded, u) second = Conv(padded, v) {tail} }}"""
    b = f"{signature} {{ first = Conv<pads = [1, 1, 1, 1]>(x, u) second = Conv(x, v) {tail} }}"
    return model(a, **weights), model(b, **weights), "second"


def merged_slices():
    """x[2:9][1:5] is x[3:7], but the merger keeps the second Slice's bounds."""
    signature = "slices (float[10, 4] x) => (float[4, 4] y)"
    bounds = {f"at{n}": np.array([n]) for n in (1, 2, 5, 9)}
    a = f"{signature} {{ e = Exp(x) s = Slice(e, at2, at9) narrow = Slice(s, at1, at5) y = Neg(narrow) }}"
    b = f"{signature} {{ e = Exp(x) narrow = Slice(e, at1, at5) y = Neg(narrow) }}"
    return model(a, **bounds), model(b, at1=bounds["at1"], at5=bounds["at5"]), "narrow"


def merged_zeros():
    """Constants are merged by `==`, which cannot tell −0.0 from 0.0."""
    text = "zeros (float[4] x) => (float[4] y) {{ e = Exp(x) s = Add(e, zero) q = Div(s, {}) y = Atan(q) }}"
    zero = np.float32(0)
    return (
        model(text.format("minus_zero"), zero=zero, minus_zero=-zero),
        model(text.format("zero"), zero=zero),
        "q",
    )


def merged_zeros_a_step_earlier():
    """The products are equal, though not their signs, so only the division after them shows it."""
    text = "zeros (float[4] x) => (float[4] y) {{ e = Exp(x) p = Mul(e, {}) q = Div(e, p) y = Atan(q) }}"
    zero = np.float32(0)
    return model(text.format("minus_zero"), minus_zero=-zero), model(text.format("zero"), zero=zero), "q"


def half_overflow():
    """Each square fits in 16 bits, and their sum does not."""
    signature = "norm (float[2, 8192] x) => (float[2, 1] y)"
    body = "squares = Mul({0}, {0}) total = ReduceSum(squares, axes) {1} = Sqrt(total)"
    a = f"{signature} {{ {body.format('x', 'y')} }}"
    b = f"{signature} {{ half = Cast<to = 10>(x) {body.format('half', 'root')} y = Cast<to = 1>(root) }}"
    return model(a, axes=np.array([1])), model(b, axes=np.array([1])), "total"


FAULTS = (
    layer_norm_without_keepdims,
    lost_epsilon,
    shared_pad,
    merged_slices,
    merged_zeros,
    merged_zeros_a_step_earlier,
    half_overflow,
)
