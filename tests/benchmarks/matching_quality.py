"""How many surviving nodes the ONNX matcher finds, and how many it gets wrong, after real tools have run.

    python -m tests.benchmarks.matching_quality

It prints the table in docs/onnx.md, and exits with 1 if any case is under 99% or has a wrong match.
"""

import logging
import os
import sys
import tempfile
from pathlib import Path

from tests.plugins.onnx import models
from tests.plugins.onnx.transformations import TRANSFORMATIONS, prepared, score


def main():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    logging.disable(logging.WARNING)
    originals = {
        "MiniLM": models.minilm_path(),
        "piper": models.piper_path(),
        "ResNet-50": models.light_path("resnet50"),
        "ShuffleNet": models.light_path("shufflenet"),
    }
    print("| B is A after |", " | ".join(originals), "|")
    print("| --- " * (len(originals) + 1) + "|")
    scores = []
    with tempfile.TemporaryDirectory() as folder:
        paths = [prepared(path, Path(folder)) for path in originals.values()]
        for transform in TRANSFORMATIONS:
            row = [score(path, transform(path)) for path in paths]
            cells = [f"{it.surviving - len(it.missed):,} of {it.surviving:,}" for it in row]
            print(f"| {transform.__name__.replace('_', ' ')} |", " | ".join(cells), "|", flush=True)
            scores += row
    wrong = [pair for it in scores for pair in it.wrong]
    print(f"Wrong matches: {len(wrong)}", *wrong, sep="\n")
    return bool(wrong) or min(it.share for it in scores) < 0.99


if __name__ == "__main__":
    sys.exit(main())
