"""The options of the `onnx` aligner."""

from pathlib import Path

import attrs

from mldiff import option


@attrs.frozen
class Options:
    strict: bool = option(False, "Count cosmetic differences too, such as inner names and node order.")
    run: bool = option(False, "Run both models with onnxruntime, and judge them by their outputs.")
    inputs: object = option(
        None,
        "Inputs to run on: an .npz file or an ONNX test-data folder. Those left out are generated.",
        metavar="FILE",
    )
    shape: dict[str, object] = option(
        {}, "Size of a dynamic dimension (batch=2), or an input's shape (x=1x3x224x224).", metavar="NAME=N"
    )
    atol: float | None = option(
        None, "Absolute tolerance; by default rtol times the RMS of A's output.", metavar="X", minimum=0
    )
    rtol: float | None = option(
        None, "Relative tolerance; by default 1e-4, or 2e-2 through 16-bit floats.", metavar="X", minimum=0
    )
    extract: Path | None = option(
        None, "Write the smallest pair of models that shows the fault, with inputs, here.", metavar="DIR"
    )
    seed: int = option(0, "Seed of the generated inputs.", metavar="N", minimum=0)
    provider_a: str = option("cpu", "Execution provider for A, such as cuda.", metavar="NAME")
    provider_b: str = option("cpu", "Execution provider for B.", metavar="NAME")
    memory: int = option(1024, "Megabytes of intermediate tensors to hold at once.", metavar="MB", minimum=1)
    timeout: float = option(
        300.0, "Seconds after which one run of a model is given up.", metavar="SECONDS", minimum=0
    )

    def __attrs_post_init__(self) -> None:
        # Every option after `run` is about running.
        for field in () if self.run else attrs.fields(Options)[2:]:
            value = getattr(self, field.name)
            if type(value) is not type(field.default) or value != field.default:
                raise ValueError(f"--{field.name.replace('_', '-')} needs --run")
