"""The two sides, what joins their inputs and outputs, and running them whole."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from mldiff_plugins.onnx.options import Options
from mldiff_plugins.onnx.run.inputs.generated import FLAVOURS, Generator
from mldiff_plugins.onnx.run.inputs.slots import Sample, Slots, paired_names
from mldiff_plugins.onnx.run.runtime import RunError, RunTimeoutError, Session, find_provider
from mldiff_plugins.onnx.run.side import Side
from mldiff_plugins.onnx.run.tolerance import RTOL, RTOL_16_BIT, Tolerance
from mldiff_plugins.onnx.storage.model import Model

Outputs = dict[str, Any]


class NotRunError(Exception):
    """A side gave no outputs. The message is a whole sentence."""


@attrs.frozen
class Reference:
    """The samples that A ran on and its outputs for each. `concessions` are what that took."""

    samples: list[Sample] = attrs.Factory(list)
    outputs: list[Outputs] = attrs.Factory(list)
    concessions: list[str] = attrs.Factory(list)


class Pair:
    """`outputs` gives A's name for each output of B that both have."""

    def __init__(self, a: Model, b: Model, options: Options, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.a = Side("A", a, find_provider(options.provider_a, "--provider-a"), options.timeout, scratch)
        self.b = Side("B", b, find_provider(options.provider_b, "--provider-b"), options.timeout, scratch)
        self.slots = Slots(self.a, self.b)
        self.outputs = paired_names(self.a.outputs, self.b.outputs)

    def is_16_bit(self, name_a: str, name_b: str) -> bool:
        return name_a in self.a.lineage.sixteen_bit or name_b in self.b.lineage.sixteen_bit

    def default_tolerance(self, name_a: str, name_b: str) -> Tolerance:
        return Tolerance(RTOL_16_BIT if self.is_16_bit(name_a, name_b) else RTOL)

    def tolerance(self, name_a: str, name_b: str) -> Tolerance:
        rtol = self.default_tolerance(name_a, name_b).rtol if self.options.rtol is None else self.options.rtol
        return Tolerance(rtol, self.options.atol)

    def random_source(self, name_a: str, name_b: str) -> str | None:
        return self.a.lineage.random.get(name_a) or self.b.lineage.random.get(name_b)

    def run_a(self, given: Sequence[dict[str, Any]], generator: Generator) -> Reference:
        """Run A on the `given` sets of inputs, each completed in several ways if it is not whole."""
        session = _opened(self.a)
        reference = Reference()
        for values in given:
            for number in range(len(FLAVOURS) if generator.missing(values) else 1):
                self._add_sample(session, reference, values, number, generator)
        return reference

    def _add_sample(
        self, session: Session, reference: Reference, given: dict[str, Any], number: int, generator: Generator
    ) -> None:
        errors = []
        for sample, concession in generator.candidates(given, number):
            try:
                reference.outputs.append(session.run(self.slots.feeds(self.a, sample)))
            except RunError as error:
                errors.append(error)
                if isinstance(error, RunTimeoutError):
                    break
            else:
                reference.samples.append(sample)
                if concession and concession not in reference.concessions:
                    reference.concessions.append(concession)
                return
        raise NotRunError(f"{self.a} does not run: {errors[0]}.{generator.advice(given)}")

    def run_b(self, samples: Sequence[Sample]) -> list[Outputs]:
        session = _opened(self.b)
        try:
            return [session.run(self.slots.feeds(self.b, sample)) for sample in samples]
        except RunError as error:
            raise NotRunError(f"{self.b} does not run on inputs that A takes: {error}.") from None


def _opened(side: Side) -> Session:
    try:
        return side.open()
    except RunError as error:
        raise NotRunError(f"{side} does not load in onnxruntime: {error}.") from None
