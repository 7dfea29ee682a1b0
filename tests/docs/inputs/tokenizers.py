import json
import shutil

from tests.plugins.tokenizers import models


def prepare(folder):
    (folder / "gpt2").mkdir()
    shutil.copy(models.file_of(models.GPT2), folder / "gpt2" / "tokenizer.json")
    models.gpt2_gguf(folder / "gpt2.gguf")
    (folder / "python.txt").write_text("tensor([[15496,   995,    13]])\n")
    (folder / "port.txt").write_text("15496 220 6894 13\n")
    (folder / "short.txt").write_text("tensor([[15496,   995,  ...,    13]])\n")
    records = [
        {"text": "Hello world.", "ids": [15496, 995, 13]},
        {"text": "in 2024", "ids": [259, 220, 1238, 1731]},
    ]
    (folder / "port.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
