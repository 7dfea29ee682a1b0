import json
import shutil

from tests.plugins.tokenizers import models
from tests.plugins.tokens import faults


def prepare(folder):
    shutil.copy(models.file_of(models.GPT2), folder / "original.json")
    spec = models.spec_of(models.GPT2)
    faults.digit_pattern(spec)
    faults.missing_merge(spec)
    (folder / "port.json").write_text(json.dumps(spec))
