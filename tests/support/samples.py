"""Small real files of each kind, for tests of how the parts fit together."""

import json

import numpy as np
import onnx

BYTES = [chr(code) for code in range(33, 127)] + ["Ġ"]


def write_model(path, alpha=0.1, weight=1.0, inner="h", external=False):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 18]>
        layer (float[N, 4] x) => (float[N, 4] y) {{
            {inner} = MatMul(x, w)
            y = LeakyRelu<alpha = {alpha}>({inner})
        }}
    """)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype=np.float32) * weight, "w"))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data", size_threshold=0)
    return path


def write_tokenizer(path, merges=("2 0", "2 4")):
    """A byte-level BPE over printable ASCII."""
    pieces = [*BYTES, "20", "24"]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    model = {"type": "BPE", "vocab": {piece: id for id, piece in enumerate(pieces)}, "merges": merges}
    spec = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": model,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(spec))
    return path
