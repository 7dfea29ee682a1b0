"""Fuzzes the scan for tensor values: python -m tests.fuzz.onnx_scan -max_total_time=120"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mldiff_plugins"]):
    from mldiff import InputError
    from mldiff_plugins.onnx.storage import scan
    from mldiff_plugins.onnx.storage.model import tensor_protos
    from tests.plugins.onnx.storage.building import load
    from tests.plugins.onnx.storage.scanning import assert_scan_agrees, tensors_everywhere

# Short inputs then have large fields and cross windows, while a fixed-width number is still small.
scan.LARGE_BYTES, scan._WINDOW_BYTES = 9, 40


def check(data, path):
    assert_scan_agrees(data)
    path.write_bytes(data)
    with contextlib.suppress(InputError):
        model = load(path)
        for proto in [*model.proto.graph.sparse_initializer, *tensor_protos(model.proto)]:
            tensor = model.tensor(proto)
            assert tensor.fingerprint == model.tensor(proto).fingerprint


with tempfile.TemporaryDirectory() as folder:
    corpus = Path(folder, "corpus")
    corpus.mkdir()
    (corpus / "seed").write_bytes(tensors_everywhere(size=12).SerializeToString())
    atheris.Setup([*sys.argv, str(corpus)], lambda data: check(data, Path(folder, "m.onnx")))
    atheris.Fuzz()
