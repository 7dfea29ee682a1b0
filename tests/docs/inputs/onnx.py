import onnx

from tests.plugins.onnx import editing, models

LOOP = """steps (float[4] x, float[4] y, int64 n) => (float[4] total) {{
    [unroll] total = Loop (n, "", x) <
    body = step (int64 i, bool go, float[4] sum) => (bool more, float[4] next) {{
        more = Identity (go)
        [accumulate] next = Sub (sum, {})
    }}>
}}"""
SOFTMAX = "head (float[2, 3, 4] x) => (float[2, 3, 4] y) { [softmax] y = Softmax (x) }"


def prepare(folder):
    (folder / "minilm.onnx").symlink_to(models.minilm_path())
    renamed = editing.scramble(onnx.load(models.minilm_path()))
    onnx.save(renamed, folder / "renamed.onnx")
    [node for node in renamed.graph.node if node.op_type == "Softmax"][2].attribute[0].i = 2
    onnx.save(renamed, folder / "edited.onnx")
    for name, text, opset in [
        ("loop", LOOP.format("x"), 18),
        ("rewired", LOOP.format("y"), 18),
        ("opset11", SOFTMAX, 11),
        ("opset13", SOFTMAX, 13),
    ]:
        onnx.save(editing.parse(text, opset), folder / f"{name}.onnx")
