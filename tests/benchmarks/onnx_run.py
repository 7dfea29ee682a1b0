"""`mldiff onnx --run` against polygraphy, and the growth of `extract_subgraph`."""

import numpy as np
import onnx

from tests.plugins.onnx import models
from tests.plugins.onnx.run.running import chain, edit_weight, saved

MARK_ALL = ("--onnxrt", "--onnx-outputs", "mark", "all")

BARE_RUNS = """
import numpy, onnxruntime
settings = onnxruntime.SessionOptions()
settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
for path in {paths!r}:
    session = onnxruntime.InferenceSession(path, settings)
    session.run(None, {{value.name: numpy.ones((2, 7), "int64") for value in session.get_inputs()}})
"""

LIBRARY = "import mldiff\nmldiff.compare({0!r}, {1!r}, run=True)"

CUT = """
import onnx
from mldiff_plugins.onnx import extract_subgraph
count = {count}
nodes = [onnx.helper.make_node("Dropout", [f"v{{n}}"], [f"v{{n + 1}}", f"mask{{n}}"]) for n in range(count)]
ends = [[onnx.helper.make_tensor_value_info(f"v{{n}}", 1, [2])] for n in (0, count)]
model = onnx.helper.make_model(onnx.helper.make_graph(nodes, "chain", *ends))
wanted = [f"mask{{n}}" for n in range(count)]
"""


def run(bench):
    _against_polygraphy(bench)
    _growth_of_running(bench)
    _growth_of_cutting(bench)


def _against_polygraphy(bench):
    a = models.minilm_path()
    others = {
        "one changed weight": lambda: _with_one_weight_changed(a, bench.folder),
        "its extended optimisation": lambda: models.optimised(a, "extended", bench.folder),
        "its int8 form": lambda: models.minilm_path("model_quantized"),
    }
    for name, make in others.items():
        if bench.wanted(label := f"--run, MiniLM against {name}"):
            b = make()
            floor = bench.python(BARE_RUNS.format(paths=[str(a), str(b)]))
            bench.row(
                label, bench.mldiff(a, b, "--run"), peer=_polygraphy(bench, a, b), floor=floor, speedup=3
            )
    bench.row("--run, MiniLM against ort: (optimising included)", bench.mldiff(a, f"ort:{a}", "--run"))
    if bench.wanted(label := "run=True, MiniLM against its int8 form, library"):
        code = LIBRARY.format(str(a), str(models.minilm_path("model_quantized")))
        bench.row(label, bench.python(code, timed=code))


def _polygraphy(bench, a, b):
    peer = bench.peer("polygraphy", "polygraphy==0.53.6", "onnx", "onnxruntime")
    shapes = [f"{name}:[2,7]" for name in ("input_ids", "attention_mask", "token_type_ids")]
    saving = ("--input-shapes", *shapes, "--save-inputs", "inputs.json", "--save-outputs", "outputs.json")
    loading = ("--load-inputs", "inputs.json", "--load-outputs", "outputs.json")
    first = peer.program("polygraphy", "run", a, *MARK_ALL, *saving, statuses=(0,))
    return first + peer.program("polygraphy", "run", b, *MARK_ALL, *loading)


def _with_one_weight_changed(path, folder):
    model = onnx.load(path)
    weight = [node for node in model.graph.node if node.op_type == "MatMul"][16].input[1]
    return saved(folder, changed=edit_weight(model, weight, lambda values: values * np.float32(1.01)))[0]


def _growth_of_running(bench):
    before = None
    for layers in (10, 500, 5000):
        if bench.wanted(label := f"--run, a chain of {2 * layers:,} nodes with one changed weight"):
            a = chain(layers)
            paths = saved(bench.folder, a=a, b=edit_weight(a, f"w{layers - 3}", np.negative))
            before = bench.row(
                label, bench.mldiff(*paths, "--run"), tenfold_of=layers > 500 and before, runs=1
            )


def _growth_of_cutting(bench):
    before = None
    for count in (1000, 10_000, 100_000):
        job = bench.python(CUT.format(count=count), timed="extract_subgraph(model, range(count), wanted)")
        before = bench.row(
            f"extract_subgraph, {count:,} nodes and as many wanted values", job, tenfold_of=before
        )
