"""Fuzz reading and drawing a saved report: python -m tests.fuzz.saved_report -max_total_time=180"""

import json
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mldiff", "mldiff_plugins"]):
    import mldiff
    from mldiff.testing import sample_report

    FORMATS = [known.name for known in mldiff.Host().formats]
    SEED = sample_report().render("json")
    for name in FORMATS:
        sample_report().render(name)

VALUES = [
    None,
    True,
    0,
    -1,
    2**70,
    1e308,
    -1e308,
    5e-324,
    "",
    "x",
    "NaN",
    "log",
    [],
    {},
    [0, 0],
    [9, 1],
    [[1, 2]],
]


def mutate(data, max_size, seed):
    """Mostly change one value, since changed bytes seldom get past the JSON parser."""
    chance = random.Random(seed)
    if chance.random() < 0.1:
        return atheris.Mutate(data, max_size)
    try:
        report = json.loads(data)
        report["sections"][0]
    except (ValueError, LookupError, TypeError):
        report = json.loads(SEED)
    holder, key = chance.choice(list(places(report)))
    if chance.random() < 0.1:
        del holder[key]
    else:
        holder[key] = chance.choice(VALUES)
    return json.dumps(report).encode()[:max_size]


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def read_and_draw(data):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "r.json").write_bytes(data)
        try:
            report = mldiff.read_report(Path(folder, "r.json"))
            for name in FORMATS:
                report.render(name, limit=10)
        except mldiff.InputError:
            pass


if __name__ == "__main__":
    atheris.Setup([*sys.argv, "-max_len=20000", "-len_control=0"], read_and_draw, custom_mutator=mutate)
    atheris.Fuzz()
