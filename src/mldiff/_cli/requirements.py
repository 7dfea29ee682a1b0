"""`--require`, and the exit status of a report."""

import math
import re
from collections.abc import Sequence

import attrs

from mldiff._cli.messages import tell
from mldiff._errors import InputError
from mldiff._report import Report

_STATUS = {"same": 0, "different": 1, "inconclusive": 2}


@attrs.frozen
class Requirement:
    text: str
    metric: str
    at_least: bool
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        match = re.fullmatch(r"\s*([^<>=\s]+)\s*([<>])=(.+)", text)
        try:
            bound = float(match[3]) if match else math.nan
        except ValueError:
            bound = math.nan
        if match is None or math.isnan(bound):
            raise InputError(f"--require {text!r}: write 'METRIC>=NUMBER' or 'METRIC<=NUMBER', in quotes")
        return cls(text, match[1], match[2] == ">", bound)

    def holds(self, report: Report) -> bool:
        if self.metric not in report.metrics:
            raise InputError(
                f"--require {self.text!r} names no metric; there are: {', '.join(report.metrics)}"
            )
        value = report.metrics[self.metric]
        return value >= self.bound if self.at_least else value <= self.bound


def exit_status(report: Report, requirements: Sequence[Requirement] = ()) -> int:
    if not requirements or report.verdict == "inconclusive":
        return _STATUS[report.verdict]
    unmet = [requirement for requirement in requirements if not requirement.holds(report)]
    for requirement in unmet:
        tell(f"{requirement.text} is not met: {requirement.metric} is {report.metrics[requirement.metric]}")
    return 1 if unmet else 0
