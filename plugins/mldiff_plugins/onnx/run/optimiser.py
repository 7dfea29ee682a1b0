"""The loader of `ort:[LEVEL:]MODEL`: a model as onnxruntime's optimiser leaves it."""

import shutil
import tempfile
import weakref
from pathlib import Path

import attrs
from onnx import ModelProto

from mldiff import Context, InputError, Source
from mldiff_plugins.onnx.run.isolation import isolated
from mldiff_plugins.onnx.run.mapped import mapped
from mldiff_plugins.onnx.run.runtime import RunError, Runtime, onnxruntime
from mldiff_plugins.onnx.storage.loading import load_model
from mldiff_plugins.onnx.storage.model import Model

LEVELS = ("basic", "extended", "all")
DEFAULT_LEVEL = "extended"


class _Folder:
    """A temporary folder that lasts as long as this object."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="mldiff-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def load_optimised(source: Source, context: Context) -> Model:
    level, _, address = source.address.partition(":")
    if level.lower() not in LEVELS:
        level, address = DEFAULT_LEVEL, source.address
    try:
        original = context.load(address, "onnx")
    except InputError as error:
        if not address or (":" in address and not address.startswith("hf:")):
            raise InputError(
                f"{source.name}: write ort:MODEL or ort:LEVEL:MODEL with {', '.join(LEVELS)}"
            ) from error
        raise
    onnxruntime()
    folder = _Folder()
    path = folder.path / "optimised.onnx"
    try:
        isolated(lambda: _optimise(original, level, path), context)
    except RunError as error:
        raise InputError(f"{source.name}: onnxruntime cannot optimise it: {error}") from error
    return attrs.evolve(load_model(Source(source.name, path=path)), keep=folder)


def _optimise(model: Model, level: str, path: Path) -> None:
    proto, folder = mapped(model, path.with_name("original.data"))
    runtime = Runtime(folder)
    settings = runtime.settings()
    settings.graph_optimization_level = getattr(
        onnxruntime().GraphOptimizationLevel, f"ORT_ENABLE_{level.upper()}"
    )
    settings.optimized_model_filepath = str(path)
    # One file could not pass 2 GB.
    settings.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "optimised.data"
    )
    runtime.open(proto, settings)
    _drop_stale_inputs(proto, path)


def _drop_stale_inputs(original: ModelProto, path: Path) -> None:
    """If a model lists its initializers as inputs, the runtime goes on listing those that it folded away."""
    had_default = {tensor.name for tensor in original.graph.initializer}
    if any(value.name in had_default for value in original.graph.input):
        optimised = ModelProto.FromString(path.read_bytes())
        stale = had_default - {tensor.name for tensor in optimised.graph.initializer}
        inputs = [value for value in optimised.graph.input if value.name not in stale]
        del optimised.graph.input[:]
        optimised.graph.input.extend(inputs)
        path.write_bytes(optimised.SerializeToString())
