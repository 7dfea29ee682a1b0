import importlib.metadata

import pytest

import mldiff
from tests.plugins.prefix import traffic
from tests.support import needs


@pytest.fixture(scope="session")
def smollm():
    """A real model folder with a tokenizer and a chat template."""
    needs.hub_file("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer_config.json")
    return needs.hub_file("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json").parent


@pytest.fixture(scope="session")
def real_templates():
    """The folder of chat templates that the trl wheel ships. trl itself is never imported."""
    try:
        return importlib.metadata.distribution("trl").locate_file("trl/chat_templates")
    except importlib.metadata.PackageNotFoundError:
        return needs.missing("trl is not installed: pip install --no-deps trl")


@pytest.fixture
def audit(smollm):
    """Compares with SmolLM2's tokenizer, and a template that shows every field."""

    def run(*inputs, **options):
        options = {"tokenizer": smollm, "chat_template": f"text:{traffic.TEMPLATE}", **options}
        return mldiff.compare(*inputs, using="prefix", **options)

    return run
