"""Real models, and what real tools make of them."""

from pathlib import Path

import onnx

from tests.support import needs


def minilm_path(variant="model"):
    return needs.hub_file("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx")


def piper_path():
    return needs.hub_file("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


def light_path(name):
    """A classic vision network from the onnx wheel, whose weights are made by ConstantOfShape."""
    path = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light" / f"light_{name}.onnx"
    return path if path.exists() else needs.missing(f"this onnx wheel has no {path.name}")


def optimised(path, level, folder):
    """The file that onnxruntime saves at the level `basic`, `extended` or `all`."""
    runtime = needs.module("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, f"ORT_ENABLE_{level.upper()}")
    options.optimized_model_filepath = str(Path(folder) / f"{Path(path).stem}.{level}.onnx")
    options.log_severity_level = 3
    runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return Path(options.optimized_model_filepath)
