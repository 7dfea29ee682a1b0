"""Turning the findings about structure into findings about behaviour."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import attrs

from mldiff import Context, Findings, InputError, Problem, Section
from mldiff.toolkit.numbers import count
from mldiff_plugins.onnx.options import Options
from mldiff_plugins.onnx.run.blame.places import lay_blame
from mldiff_plugins.onnx.run.inputs.generated import Generator, NoValidInputsError
from mldiff_plugins.onnx.run.inputs.given import read_inputs
from mldiff_plugins.onnx.run.isolation import isolated
from mldiff_plugins.onnx.run.outputs import Output, compare_outputs
from mldiff_plugins.onnx.run.pair import NotRunError, Pair, Reference
from mldiff_plugins.onnx.run.report.divergence import divergence_section, empty_divergence, with_reproducer
from mldiff_plugins.onnx.run.report.headline import headline
from mldiff_plugins.onnx.run.report.interface import split_structure
from mldiff_plugins.onnx.run.report.outputs import output_metrics, outputs_section, unchecked_problems
from mldiff_plugins.onnx.run.reproducer.files import deliver, draft_reproducer
from mldiff_plugins.onnx.run.runtime import RunError
from mldiff_plugins.onnx.run.side import Side
from mldiff_plugins.onnx.storage.model import Model
from mldiff_plugins.onnx.structure.matching import Matching

T = TypeVar("T")


def judge_behaviour(
    structure: Findings, a: Model, b: Model, matching: Matching, options: Options, context: Context
) -> Findings:
    """Only the interface and the outputs decide, unless `--strict` keeps the structure deciding too."""
    with tempfile.TemporaryDirectory(prefix="mldiff-", ignore_cleanup_errors=True) as scratch:
        pair = Pair(a, b, options, Path(scratch).resolve())
        interface, rest = split_structure(structure.sections, pair)
        try:
            reference, outputs = _run_both(pair, context)
        except (NotRunError, NoValidInputsError) as error:
            reference, outputs, divergence = Reference(), [], empty_divergence()
            # If the inputs differ, it is no wonder that one set does not suit both, and the answer is known.
            problems = [Problem(str(error), partial=any(row.kind == "input" for row in interface.changes))]
            said = f"The models could not both be run. {structure.headline}"
        else:
            problems = unchecked_problems(outputs)
            if not outputs:
                problems.append(Problem("No output is in both models.", partial=True))
            divergence = _divergence(pair, matching, reference, outputs, context)
            said = headline(interface, outputs, divergence, _tried(pair, reference))
            if any(section.decides and section.total for section in rest):
                said += " The structure differs, which --strict counts."
    deciding = outputs_section(pair, reference, outputs)
    # With no row, the figures of the error inside are the least of the report.
    sections = [divergence, deciding, *rest] if divergence.total else [deciding, *rest, divergence]
    problems += structure.problems if options.strict else ()
    return Findings(said, output_metrics(outputs) | structure.metrics, [interface, *sections], problems)


def _run_both(pair: Pair, context: Context) -> tuple[Reference, list[Output]]:
    options = pair.options
    given = [{}] if options.inputs is None else read_inputs(options.inputs, pair.slots, context)
    given = [pair.slots.defaults | values for values in given]
    generator = Generator(pair.a, pair.b, pair.slots, options.shape, options.seed)
    reference = _running(pair.a, lambda: pair.run_a(given, generator), context)
    runs_b = _running(pair.b, lambda: pair.run_b(reference.samples), context)
    return reference, compare_outputs(pair, reference.outputs, runs_b)


def _running(side: Side, work: Callable[[], T], context: Context) -> T:
    try:
        return isolated(work, context)
    except RunError as error:
        raise NotRunError(f"{side} does not run: {error}.") from None


def _tried(pair: Pair, reference: Reference) -> str:
    if not pair.slots.required:
        return "one run, with no inputs"
    return count(len(reference.samples), "generated input" if pair.options.inputs is None else "given input")


def _divergence(
    pair: Pair, matching: Matching, reference: Reference, outputs: Sequence[Output], context: Context
) -> Section:
    """The verdict is known by now, so a failure here loses only the explanation."""
    folder = pair.options.extract
    is_repeat = matching.proved and pair.a.runtime.provider == pair.b.runtime.provider
    if not outputs or (is_repeat and not any(output.gap.kind for output in outputs)):
        return attrs.evolve(empty_divergence(), note="Nothing was extracted." if folder else "")

    def explain() -> tuple[Section, Path | None]:
        blame = lay_blame(pair, matching.tensor_pairs(), reference.samples, outputs)
        section = divergence_section(blame, matching)
        if folder is None:
            return section, None
        try:
            if blame.role == "outlier" or not blame.places:
                raise RunError("no node makes an output differ")
            return section, draft_reproducer(pair, blame.places[0], context)
        except (RunError, InputError) as error:
            return attrs.evolve(section, note=f"{section.note} Nothing was extracted: {error}.".strip()), None

    try:
        section, draft = isolated(explain, context)
    except (RunError, OSError, MemoryError) as error:
        return attrs.evolve(empty_divergence(), note=f"The tensors inside could not be compared: {error}.")
    return with_reproducer(section, deliver(draft, folder, pair, context)) if draft and folder else section
