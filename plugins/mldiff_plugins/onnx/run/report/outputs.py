"""The `outputs` section, which decides, and the metrics."""

import math
from collections.abc import Sequence

import numpy as np

from mldiff import Change, Figure, Problem, Section, Table
from mldiff.toolkit.numbers import format_number, format_percent
from mldiff_plugins.onnx.run.outputs import Output, Predictions
from mldiff_plugins.onnx.run.pair import Pair, Reference
from mldiff_plugins.onnx.run.report.gaps import gap_data, gap_sentence
from mldiff_plugins.onnx.run.runtime import CPU
from mldiff_plugins.onnx.run.tolerance import RTOL, describe, merged

_NAMED_OUTPUTS = 3


def outputs_section(pair: Pair, reference: Reference, outputs: Sequence[Output]) -> Section:
    rows = [_row(output) for output in outputs if output.gap.kind]
    checked = [output for output in outputs if not output.unchecked]
    # With one output, the metrics say it all.
    figures: list[Figure] = [_errors_table(checked)] if len(checked) > 1 else []
    if pair.slots.required and reference.samples:
        figures.append(_inputs_table(reference))
    note = _rule(pair, reference, checked) if checked else ""
    return Section("outputs", "Outputs", rows, figures=figures, note=note)


def output_metrics(outputs: Sequence[Output]) -> dict[str, float]:
    """The worst over all outputs and samples. Unmeasured ones are NaN, which meets no requirement."""
    gaps = [output.gap for output in outputs if not output.unchecked]
    worst = merged(gaps)
    metrics = {"max_abs": worst.max_abs, "relative_l2": worst.relative_l2, "min_cosine": worst.cosine}
    if not gaps:
        return dict.fromkeys(metrics, math.nan)
    predictions = [output.predictions for output in outputs if output.predictions]
    return metrics | (_prediction_figures(predictions) if predictions else {})


def unchecked_problems(outputs: Sequence[Output]) -> list[Problem]:
    names: dict[str, list[str]] = {}
    for output in outputs:
        if output.unchecked:
            names.setdefault(output.unchecked, []).append(output.name_a)
    return [Problem(f"Not checked: {listed(some)}, {why}.", partial=True) for why, some in names.items()]


def listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _NAMED_OUTPUTS:,} more" if len(names) > _NAMED_OUTPUTS else ""
    return f"{'output' if len(names) == 1 else 'outputs'} {', '.join(names[:_NAMED_OUTPUTS])}{rest}"


def _prediction_figures(predictions: Sequence[Predictions]) -> dict[str, float]:
    return {
        "top1_agreement": float(np.concatenate([found.same_top for found in predictions]).mean()),
        "kl_divergence": float(np.concatenate([found.divergence for found in predictions]).mean()),
    }


def _row(output: Output) -> Change:
    failing = [number + 1 for number, gap in enumerate(output.gaps) if gap.kind]
    note = gap_sentence(output.gap)
    if len(failing) < len(output.gaps):
        note += f" Only on input {', '.join(map(str, failing))}."
    data = {"name_a": output.name_a, "name_b": output.name_b, **gap_data(output.gap), "inputs": failing}
    if output.predictions:
        figures = _prediction_figures([output.predictions])
        agreement, divergence = (
            format_percent(figures["top1_agreement"]),
            format_number(figures["kl_divergence"]),
        )
        note += f" Top-1 agreement is {agreement}, and the mean KL divergence {divergence}."
    return Change("changed", str(output.gap.kind), output.name_a, data=data, note=note)


def _errors_table(outputs: Sequence[Output]) -> Table:
    return Table(
        "Error in each output",
        ("output", "max abs", "max rel", "relative L2", "cosine", "rtol"),
        [
            (
                out.name_a,
                out.gap.max_abs,
                out.gap.max_rel,
                out.gap.relative_l2,
                out.gap.cosine,
                out.tolerance.rtol,
            )
            for out in sorted(outputs, key=lambda output: output.gap.severity, reverse=True)
        ],
    )


def _inputs_table(reference: Reference) -> Table:
    return Table(
        "Inputs tried",
        ("input", "values", "shapes"),
        [
            (
                number,
                sample.flavour,
                _shapes({name: describe(value) for name, value in sample.values.items()}),
            )
            for number, sample in enumerate(reference.samples, 1)
        ],
    )


def _shapes(described: dict[str, str]) -> str:
    names: dict[str, list[str]] = {}
    for name, shape in described.items():
        names.setdefault(shape, []).append(name)
    return ", ".join(
        f"{first}{f' and {len(others)} more' if others else ''}: {shape}"
        for shape, (first, *others) in names.items()
    )


def _rule(pair: Pair, reference: Reference, outputs: Sequence[Output]) -> str:
    *tighter, rtol = sorted({output.tolerance.rtol for output in outputs})
    said_rtol = f"{rtol:g}"
    if pair.options.rtol is None and any(out.tolerance.rtol > RTOL for out in outputs):
        said_rtol += " through 16-bit floats" + "".join(f", else {other:g}" for other in tighter)
    atol = "rtol·rms(a)" if pair.options.atol is None else f"{pair.options.atol:g}"
    parts = [
        f"Rule: |a − b| ≤ atol + rtol·|a|, with rtol {said_rtol} and atol {atol}.",
        "Integers, strings, shapes and non-finite values must match exactly.",
    ]
    providers = pair.a.runtime.provider, pair.b.runtime.provider
    if providers != (CPU, CPU):
        parts.append(f"A ran on {providers[0]}, and B on {providers[1]}.")
    if reference.concessions:
        parts.append(f"A would run only with {'; or '.join(reference.concessions)}.")
    return " ".join(parts)
