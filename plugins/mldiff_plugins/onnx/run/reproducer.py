"""`--extract`: the smallest pair of models that shows a fault, with their inputs."""

import filecmp
import shlex
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from mldiff import Context, InputError
from mldiff_plugins.onnx.extraction import Cutter
from mldiff_plugins.onnx.run.blame.joints import Joints
from mldiff_plugins.onnx.run.blame.places import Place
from mldiff_plugins.onnx.run.pair import Pair
from mldiff_plugins.onnx.run.runtime import RunError, is_foreign
from mldiff_plugins.onnx.run.side import Side, element_code
from mldiff_plugins.onnx.storage.elements import Array
from mldiff_plugins.onnx.storage.export import value_bytes, with_external_data, with_inline_data
from mldiff_plugins.onnx.structure.protos import subgraphs

_LARGEST_INLINE_BYTES = 2**30
_PASSED_ON = ("atol", "rtol", "provider_a", "provider_b")
_CODES = {"float16": 10, "bfloat16": 16, "float": 1, "double": 11, "int32": 6, "int64": 7}


def draft_reproducer(pair: Pair, place: Place, context: Context) -> Path:
    """A folder of files that mldiff has been seen to fail on. It takes in more of the graph until they do."""
    joints, steps = place.trace.joints, 0
    while True:
        inner = joints.above(place.name, steps) - {place.name}
        folder = Path(tempfile.mkdtemp(dir=pair.scratch))
        _write(pair, place, joints.without(inner), folder)
        options = {name: getattr(pair.options, name) for name in (*_PASSED_ON, "memory", "timeout")}
        models = folder / "a.onnx", folder / "b.onnx"
        report = context.host.compare(
            *models, using="onnx", run=True, inputs=folder / "inputs.npz", **options
        )
        if not report.problems and report.section("outputs").total:
            return folder
        shutil.rmtree(folder)
        steps = 2 * steps + 1
        if len(joints.above(place.name, steps)) <= len(inner) + 1:
            raise RunError(
                report.problems[0].message if report.problems else "no cut round this node shows the fault"
            )


def deliver(draft: Path, folder: Path, pair: Pair, context: Context) -> str:
    """Move the files into the user's folder, over no other file, and return the command that runs them."""
    files = {path: folder / path.name for path in sorted(draft.iterdir())}
    try:
        for path, target in files.items():
            context.protect(target)
            if target.is_symlink() or (target.exists() and not filecmp.cmp(path, target, shallow=False)):
                raise InputError(
                    f"--extract: {target} exists and will not be overwritten; give another folder"
                )
        folder.mkdir(parents=True, exist_ok=True)
        # Copied beside their places first, so that each file appears whole or not at all.
        with tempfile.TemporaryDirectory(prefix=".mldiff-", dir=folder) as beside:
            for path in files:
                shutil.move(path, beside)
            for path, target in files.items():
                Path(beside, path.name).replace(target)
    except OSError as error:
        raise InputError.from_os_error(error, f"--extract {folder}") from error
    words = [
        "mldiff",
        "onnx",
        folder / "a.onnx",
        folder / "b.onnx",
        "--run",
        "--inputs",
        folder / "inputs.npz",
    ]
    for name in _PASSED_ON:
        if (value := getattr(pair.options, name)) not in (None, "cpu"):
            words += "--" + name.replace("_", "-"), value
    return shlex.join(map(str, words))


def _write(pair: Pair, place: Place, joints: Joints, folder: Path) -> None:
    """Both models get the same inputs and output, under A's names and in A's types."""
    a, b = pair.a, pair.b
    sample, twin = place.trace.sample, joints.twin[place.name]
    feeds_a, feeds_b = pair.slots.feeds(a, sample), pair.slots.feeds(b, sample)
    edges_a = {name: name for name in (*joints.in_a, *feeds_a)}
    edges_b = joints.twin | {name: pair.slots.name_in_a.get(name, name) for name in feeds_b}
    piece_a, piece_b = _piece(a, twin, edges_a), _piece(b, place.name, edges_b)
    read = [
        edges[value.name]
        for piece, edges in ((piece_a, edges_a), (piece_b, edges_b))
        for value in piece.graph.input
    ]
    known = sample.values | feeds_a | a.compute({twin, *(name for name in read if name in a.rank)}, feeds_a)
    inputs = {name: known[name] for name in read}
    if twin in inputs or not all(isinstance(value, np.ndarray) for value in inputs.values()):
        raise RunError("the inputs of the cut cannot be saved as an .npz file")
    for side, piece, edges in ((a, piece_a, edges_a), (b, piece_b, edges_b)):
        _connect(side, piece, edges, inputs, known[twin])
        _save(side, piece, folder / f"{side.label.lower()}.onnx")
    _save_arrays(inputs, folder / "inputs.npz")


def _piece(side: Side, output: str, edges: Mapping[str, str]) -> ModelProto:
    cutter = Cutter(side.model.proto)
    nodes = cutter.nodes_for([output], edges)
    inputs = [name for name in cutter.read_from_outside(nodes) if name in edges]
    return cutter.cut(nodes, (ValueInfoProto(name=name) for name in inputs), [ValueInfoProto(name=output)])


def _connect(
    side: Side, piece: ModelProto, edges: Mapping[str, str], inputs: Mapping[str, Array], result: Array
) -> None:
    """Give a piece the shared interface: by renaming, or with a Cast where its own types are others."""
    graph = piece.graph
    own_inputs, own_output = [value.name for value in graph.input], graph.output[0].name
    shared = {*inputs, edges[own_output]}
    made = (name for node in graph.node for name in node.output)
    names = {
        name: f"{name}.{side.label}"
        for name in (*made, *(t.name for t in graph.initializer))
        if name in shared
    }
    before, after = [], []
    for name in own_inputs:
        code = _code(side, name, inputs[edges[name]])
        names[name] = edges[name] if code == element_code(inputs[edges[name]]) else f"{name}.{side.label}"
        if names[name] != edges[name]:
            before.append(helper.make_node("Cast", [edges[name]], [names[name]], to=code))
    if _code(side, own_output, result) == element_code(result):
        names[own_output] = edges[own_output]
    else:
        names[own_output] = f"{own_output}.{side.label}"
        after.append(
            helper.make_node("Cast", [names[own_output]], [edges[own_output]], to=element_code(result))
        )
    _rename(graph, names)
    nodes = [*before, *graph.node, *after]
    del graph.node[:], graph.input[:], graph.output[:]
    graph.node.extend(nodes)
    graph.input.extend(helper.make_tensor_value_info(n, element_code(v), v.shape) for n, v in inputs.items())
    graph.output.append(
        helper.make_tensor_value_info(edges[own_output], element_code(result), [None] * result.ndim)
    )


def _code(side: Side, name: str, value_in_a: Array) -> int:
    if name in side.inputs:
        return int(side.inputs[name].type.tensor_type.elem_type)
    return _CODES.get(side.element_types[name]) or element_code(value_in_a)


def _rename(graph: Any, names: Mapping[str, str]) -> None:
    for named in (*graph.initializer, *graph.input, *graph.output):
        named.name = names.get(named.name, named.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for _, body in subgraphs(node.attribute):
            _rename(body, names)


def _save(side: Side, piece: ModelProto, path: Path) -> None:
    if value_bytes(side.model, piece) <= _LARGEST_INLINE_BYTES:
        whole = with_inline_data(side.model, piece)
    else:
        whole = with_external_data(side.model, piece, path.with_suffix(".data"))
    path.write_bytes(whole.SerializeToString())


def _save_arrays(arrays: Mapping[str, Array], path: Path) -> None:
    # numpy.savez cannot take every name, and would pickle strings.
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in arrays.items():
            plain = (
                value.astype(str)
                if value.dtype.hasobject
                else value.astype(np.float32)
                if is_foreign(value)
                else value
            )
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, plain, allow_pickle=False)
