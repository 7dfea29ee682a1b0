"""For test suites: an assertion for users, and conformance checks for plugin authors."""

from typing import Any

from mldiff._api import default_host
from mldiff._host import Host
from mldiff._report import Report
from mldiff.testing._conformance import check_plugin, check_report
from mldiff.testing._sample import sample_report

__all__ = ["assert_same", "check_plugin", "check_report", "sample_report"]


def assert_same(a: object, b: object = None, *, host: Host | None = None, **options: Any) -> Report:
    """Compare as `mldiff.compare` does, and fail with the text report unless the verdict is `same`."""
    __tracebackhide__ = True
    report = (host or default_host()).compare(a, b, **options)
    if report.verdict != "same":
        raise AssertionError("\n" + report.render("text"))
    return report
