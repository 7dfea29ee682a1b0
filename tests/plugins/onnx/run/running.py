"""What the tests of `--run` share."""

import numpy as np
import onnx

import mldiff
from tests.plugins.onnx import editing
from tests.support import needs

HOST = mldiff.Host(debug=True)


def run(a, b, **options):
    needs.module("onnxruntime")
    return HOST.compare(a, b, using="onnx", run=True, **options)


def model(text, opset=18, **weights):
    """A model from ONNX text, with these initializers. An integer or tuple is the shape of a random one."""
    built = editing.parse(text, opset)
    for seed, (name, value) in enumerate(weights.items()):
        if isinstance(value, int | tuple):
            value = np.random.default_rng(seed).standard_normal(value).astype(np.float32)
        built.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return built


def culprits(report):
    return [row.data["node_a"] for row in report.section("divergence").changes]


def saved(folder, **models):
    for name, built in models.items():
        onnx.save(built, folder / f"{name}.onnx")
    return [folder / f"{name}.onnx" for name in models]


def edit_weight(built, name, change):
    """A copy in which an initializer is `change` of itself."""
    edited = editing.copy(built)
    tensor = next(tensor for tensor in edited.graph.initializer if tensor.name == name)
    tensor.CopyFrom(onnx.numpy_helper.from_array(change(onnx.numpy_helper.to_array(tensor).copy()), name))
    return edited


def chain(layers, width=16):
    """x → (MatMul, Tanh) × layers → y. The MatMuls make m0, m1 … from the weights w0, w1 …"""
    steps = " ".join(f"m{n} = MatMul(t{n}, w{n}) t{n + 1} = Tanh(m{n})" for n in range(layers))
    random = np.random.default_rng(0)
    weights = {
        f"w{n}": np.float32(random.standard_normal((width, width)) / width**0.5) for n in range(layers)
    }
    signature = f"(float[batch, {width}] x) => (float[batch, {width}] y)"
    return model(f"chain {signature} {{ t0 = Identity(x) {steps} y = Identity(t{layers}) }}", **weights)
