import json
import shutil

from tests.plugins.tokens.toy import model

TEXTS = [
    "The shop opened in 2024 and sells 120 kinds of tea.",
    "It is closed on Sundays.",
    "def total(items):\n    return sum(items)\n",
    "Le café est ouvert. Кафе открыто.",
]


def prepare(folder):
    for name in ("gpt2", "smol", "bert"):
        shutil.copy(model(name), folder / f"{name}.json")
    (folder / "data.jsonl").write_text("".join(json.dumps({"content": text}) + "\n" for text in TEXTS))
    records = [{"text": "Hello world", "ids": [15496, 995]}, {"text": "in 2024", "ids": [259, 1160, 1731]}]
    (folder / "port.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
