import runpy

from tests.support.installing import install_plugin
from tests.support.needs import ROOT

EXAMPLE = ROOT / "docs/examples/mldiff-safetensors/mldiff_safetensors.py"


def prepare(folder):
    install_plugin(folder, "safetensors", EXAMPLE.read_text(), module=EXAMPLE.stem)
    runpy.run_path(EXAMPLE)["example"](folder)
