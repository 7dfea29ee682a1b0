import numpy as np

from tests.plugins.onnx.run import faults
from tests.plugins.onnx.run.running import chain, edit_weight, saved
from tests.support import needs


def prepare(folder):
    needs.module("onnxruntime")
    model = chain(4)
    broken = edit_weight(model, "w2", lambda weight: weight * np.float32(1.01))
    saved(
        folder,
        model=model,
        broken=broken,
        norm=faults.spelt_out_layer_norm(),
        fused=faults.fused_layer_norm(),
    )
    np.savez(folder / "batch.npz", x=np.ones((2, 16), np.float32))
