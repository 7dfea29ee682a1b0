"""Writing a reproducer, checking that it fails, and moving it to the user's folder."""

import filecmp
import shlex
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from onnx import ModelProto

from mldiff import Context, InputError
from mldiff_plugins.onnx.run.blame.places import Place
from mldiff_plugins.onnx.run.pair import Pair
from mldiff_plugins.onnx.run.reproducer.cutting import cut_pair
from mldiff_plugins.onnx.run.runtime import RunError, is_foreign
from mldiff_plugins.onnx.run.side import Side
from mldiff_plugins.onnx.storage.elements import Array
from mldiff_plugins.onnx.storage.export import value_bytes, with_external_data, with_inline_data

_LARGEST_INLINE_BYTES = 2**30
_FILES = ("a.onnx", "b.onnx", "inputs.npz")
_PASSED_ON = ("atol", "rtol", "provider_a", "provider_b")


def draft_reproducer(pair: Pair, place: Place, context: Context) -> Path:
    """A folder of files that mldiff has been seen to fail on. It takes in more of the graph until they do."""
    joints, end, steps = place.trace.joints, _first_to_show(place), 0
    options = {name: getattr(pair.options, name) for name in (*_PASSED_ON, "memory", "timeout")}
    while True:
        inner = joints.above(end, steps) - {end}
        folder = Path(tempfile.mkdtemp(dir=pair.scratch))
        a, b, inputs = (folder / name for name in _FILES)
        cut = cut_pair(pair, joints.without(inner), end, place.trace.sample)
        _save(pair.a, cut.a, a)
        _save(pair.b, cut.b, b)
        _save_arrays(cut.inputs, inputs)
        report = context.host.compare(a, b, using="onnx", run=True, inputs=inputs, **options)
        if not report.problems and report.section("outputs").total:
            return folder
        shutil.rmtree(folder)
        steps = 2 * steps + 1
        if joints.above(end, steps) == {end, *inner}:
            raise RunError("no cut round this node shows the fault by itself")


def _first_to_show(place: Place) -> str:
    """The place itself, or if its error is within tolerance, the first joint after it that is not."""
    joints, free = place.trace.joints, place.trace.free
    after = [] if place.gap.kind else joints.below(place.name, len(joints.twin))
    return next((name for name in after if name in free and free[name].kind), place.name)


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
    a, b, inputs = (folder / name for name in _FILES)
    words = ["mldiff", "onnx", a, b, "--run", "--inputs", inputs]
    for name in _PASSED_ON:
        if (value := getattr(pair.options, name)) not in (None, "cpu"):
            words += "--" + name.replace("_", "-"), value
    return shlex.join(map(str, words))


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
            plain = value.astype(np.float32) if is_foreign(value) else value
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(
                    member, plain.astype(str) if plain.dtype.hasobject else plain, allow_pickle=False
                )
