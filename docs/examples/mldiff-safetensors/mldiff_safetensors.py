"""An mldiff plugin that compares two safetensors checkpoints, tensor by tensor."""

from pathlib import Path
from typing import Any

import attrs

import mldiff
from mldiff import Change, Piece


@attrs.frozen
class Options:
    atol: float = mldiff.option(0.0, "Count floats as equal when they are at most this far apart.", minimum=0)


@mldiff.hookimpl
def mldiff_describe() -> mldiff.Plugin:
    loader = mldiff.Loader("safetensors", "checkpoint", "A .safetensors file", suffixes=".safetensors")
    aligner = mldiff.Aligner("safetensors", "checkpoint", "Compare two checkpoints.", Options, example)
    return mldiff.Plugin(api=1, loaders=[loader], aligners=[aligner])


def example(folder: Path) -> mldiff.Example:
    import numpy as np
    from safetensors.numpy import save_file

    a, b = folder / "a.safetensors", folder / "b.safetensors"
    save_file({"weight": np.float32([1, 2, 3]), "bias": np.float32([0])}, a)
    save_file({"weight": np.float32([1, 2.5, 3])}, b)
    return mldiff.Example(a, b)


@mldiff.hookimpl
def mldiff_load(source: mldiff.Source) -> Any:
    import ml_dtypes  # noqa: F401 - teaches numpy bfloat16
    from safetensors import SafetensorError, safe_open

    try:
        return safe_open(source.path, framework="numpy")
    except SafetensorError as error:
        raise mldiff.InputError(f"{source.name}: is not a safetensors file: {error}") from error


@mldiff.hookimpl
def mldiff_align(a: Any, b: Any, options: Options) -> mldiff.Findings:
    names_a, names_b = set(a.keys()), set(b.keys())
    changes, problems = [], []
    for name in sorted(names_a | names_b):
        if name not in names_b:
            changes.append(Change("removed", "tensor", name, a=[layout(a, name)]))
        elif name not in names_a:
            changes.append(Change("added", "tensor", name, b=[layout(b, name)]))
        elif layout(a, name) != layout(b, name):
            changes.append(Change("changed", "layout", name, [layout(a, name)], [layout(b, name)]))
        elif a.get_slice(name).get_dtype().startswith(("F4", "F6", "F8")):
            problems.append(mldiff.Problem(f"{name}: numpy cannot read {layout(a, name).text}", partial=True))
        elif change := compare_values(name, a.get_tensor(name), b.get_tensor(name), options.atol):
            changes.append(change)
    total = len(names_a | names_b)
    return mldiff.Findings(
        f"Tensors that differ: {len(changes)} of {total}.",
        metrics={"tensors": total, "tensors_differing": len(changes)},
        sections=[mldiff.Section("tensors", "Tensors", changes), compare_metadata(a, b)],
        problems=problems,
    )


def layout(checkpoint: Any, name: str) -> Piece:
    tensor = checkpoint.get_slice(name)
    return Piece(f"{tensor.get_dtype()}{tensor.get_shape()}")


def compare_values(name: str, a: Any, b: Any, atol: float) -> Change | None:
    import numpy as np

    a, b = a.ravel(), b.ravel()
    bits = f"u{a.itemsize}"
    differing = np.flatnonzero(a.view(bits) != b.view(bits))
    errors = np.abs(np.subtract(a[differing], b[differing], dtype=complex))
    if atol and a.dtype.kind not in "biu":
        beyond = ~(errors <= atol)  # A NaN is within no tolerance.
        differing, errors = differing[beyond], errors[beyond]
    if not differing.size:
        return None
    worst = differing[errors.argmax()]
    note = (
        f"Values that differ: {differing.size:,} of {a.size:,}. The furthest apart are at flat index {worst}."
    )
    data = {"count": differing.size, "max_abs": float(errors.max())}
    return Change(
        "changed", "values", name, [Piece(str(a[worst]))], [Piece(str(b[worst]))], data=data, note=note
    )


def compare_metadata(a: Any, b: Any) -> mldiff.Section:
    old, new = a.metadata() or {}, b.metadata() or {}
    changes = [
        Change("changed", "metadata", key, [Piece(repr(old.get(key)))], [Piece(repr(new.get(key)))])
        for key in sorted(old.keys() | new.keys())
        if old.get(key) != new.get(key)
    ]
    return mldiff.Section("metadata", "Metadata", changes)
