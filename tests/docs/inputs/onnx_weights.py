import numpy as np
import onnx
from onnx import numpy_helper

from tests.plugins.onnx import editing

LAYER = """layer (float[N, 64] x) => (float[N, 64] y) {
    [project] p = MatMul(x, weight)
    [shift] s = Add(p, epsilon)
    [head] y = MatMul(s, head_weight)
}"""
INT8_LAYER = LAYER.replace("[project]", "[dequantise] weight = DequantizeLinear(codes, scale)\n[project]")


def prepare(folder):
    def save(name, text=LAYER, external=False, **arrays):
        model = editing.parse(text)
        model.graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in arrays.items())
        onnx.save(model, folder / name, save_as_external_data=external, location=f"{name}.data")

    weight, head = np.random.default_rng(0).normal(0, 0.05, (2, 64, 64)).astype("f4")
    others = {"epsilon": np.float32(1e-8), "head_weight": head}
    save("model.onnx", weight=weight, **others)
    save("external.onnx", external=True, weight=weight, **others)
    save("moved.onnx", external=True, weight=weight, **others)
    (folder / "moved.onnx.data").unlink()

    edited = weight.copy()
    edited[3, 7] = 0.5
    save("edited.onnx", weight=edited, epsilon=others["epsilon"], head_weight=head.T)

    scale = np.abs(weight).max(axis=0) / 127
    save("int8.onnx", INT8_LAYER, codes=np.round(weight / scale).astype("i1"), scale=scale, **others)

    halves = {key: array.astype("f2") for key, array in {"weight": weight, **others}.items()}
    save("fp16.onnx", LAYER.replace("float", "float16"), **halves)
