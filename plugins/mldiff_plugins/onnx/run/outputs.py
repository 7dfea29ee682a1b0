"""Holding each of B's outputs against A's, over all the samples."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from mldiff_plugins.onnx.run.masks import without_masks
from mldiff_plugins.onnx.run.pair import Outputs, Pair
from mldiff_plugins.onnx.run.tolerance import Gap, Tolerance, measure, merged
from mldiff_plugins.onnx.storage.elements import Array, is_float
from mldiff_plugins.onnx.storage.tensors import CHUNK_ELEMENTS, chunk_bounds


@attrs.frozen
class Predictions:
    """For each row of some logits: whether both sides rank the same class first, and KL(A ‖ B) in nats."""

    same_top: Array
    divergence: Array


@attrs.frozen
class Output:
    """One output that both sides have. `gaps` holds one for each sample, and `gap` the worst of them.

    `unchecked` says why nothing is known of the output, if that is so.
    """

    name_a: str
    name_b: str
    tolerance: Tolerance
    gaps: list[Gap] = attrs.Factory(list)
    gap: Gap = attrs.Factory(Gap)
    unchecked: str = ""
    predictions: Predictions | None = None


def compare_outputs(pair: Pair, runs_a: Sequence[Outputs], runs_b: Sequence[Outputs]) -> list[Output]:
    return [
        _compare(pair, name_a, name_b, [(a[name_a], b[name_b]) for a, b in zip(runs_a, runs_b, strict=True)])
        for name_b, name_a in pair.outputs.items()
    ]


def _compare(pair: Pair, name_a: str, name_b: str, values: Sequence[tuple[Any, Any]]) -> Output:
    tolerance = pair.tolerance(name_a, name_b)
    if source := pair.random_source(name_a, name_b):
        return Output(name_a, name_b, tolerance, unchecked=f"fed by the random {source}")
    gaps = [measure(a, b, tolerance) for a, b in values]
    gap = merged(gaps)
    unchecked = "" if gap.kind else _doubt(gap, values, tolerance)
    predictions = _predictions(values) if "logit" in name_a.lower() else None
    return Output(name_a, name_b, tolerance, gaps, gap, unchecked, predictions)


def _doubt(gap: Gap, values: Sequence[tuple[Any, Any]], tolerance: Tolerance) -> str:
    """Why an output that is within tolerance shows nothing by that."""
    if not gap.finite:
        return "without a finite value on the inputs tried" if gap.size else "empty on the inputs tried"
    for a, b in values:
        bare = without_masks(a, b)
        if bare[0] is not a and measure(*bare, tolerance).kind:
            return "masked with values so large that the default atol hides a difference (set --atol)"
    return ""


def _predictions(values: Sequence[tuple[Any, Any]]) -> Predictions | None:
    if not all(_are_logits(a, b) for a, b in values):
        return None
    same_top, divergence = [], []
    for whole_a, whole_b in values:
        classes = whole_a.shape[-1]
        rows_a, rows_b = whole_a.reshape(-1, classes), whole_b.reshape(-1, classes)
        for start, stop in chunk_bounds(len(rows_a), max(CHUNK_ELEMENTS // classes, 1)):
            with np.errstate(all="ignore"):
                a, b = _log_softmax(rows_a[start:stop]), _log_softmax(rows_b[start:stop])
                terms = np.where(a == -np.inf, 0, np.exp(a) * (a - b))
            # A row of NaN predicts nothing: in A it is left out, and in B it is as wrong as can be.
            known, lost = ~np.isnan(a).any(axis=1), np.isnan(b).any(axis=1)
            same_top.append(((a.argmax(axis=1) == b.argmax(axis=1)) & ~lost)[known])
            divergence.append(np.nan_to_num(terms.sum(axis=1), nan=np.inf, posinf=np.inf).clip(0)[known])
    predictions = Predictions(np.concatenate(same_top), np.concatenate(divergence))
    return predictions if len(predictions.same_top) else None


def _are_logits(a: Any, b: Any) -> bool:
    are_floats = all(isinstance(value, np.ndarray) and is_float(value.dtype) for value in (a, b))
    return are_floats and a.shape == b.shape and a.ndim > 0 and a.size > 0 and a.shape[-1] > 1


def _log_softmax(logits: Array) -> Array:
    shifted = logits.astype(float)
    shifted -= shifted.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))
