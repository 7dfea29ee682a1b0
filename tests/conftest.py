import json
import os
import signal

import jsonschema_rs
import pytest

import mldiff
from mldiff._saved import report_schema

pytest.register_assert_rewrite("tests.support")

# Tests that import onnxruntime themselves must not send its usage reports.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROWS_VALIDATED = 20


@pytest.fixture(scope="session")
def schema_validator():
    return jsonschema_rs.validator_for(report_schema())


@pytest.fixture(autouse=True)
def reports_follow_the_schema(request, schema_validator):
    """Every report that a test makes in this process is held against the published JSON Schema."""
    compare = mldiff.Host.compare

    def validated(*arguments, **options):
        report = compare(*arguments, **options)
        schema_validator.validate(json.loads(report.render("json", limit=ROWS_VALIDATED)))
        return report

    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("unread_reports"):
            patch.setattr(mldiff.Host, "compare", validated)
        yield
