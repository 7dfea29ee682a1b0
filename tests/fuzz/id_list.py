"""Fuzz claiming and parsing pasted id lists: python -m tests.fuzz.id_list -max_total_time=120"""

import re
import sys

import atheris

with atheris.instrument_imports(include=["mldiff_plugins"]):
    import mldiff
    from mldiff_plugins.tokenizers import claims, idlists

PARTS = (
    *"[](){},;:=-.\"' \n…٣x",
    *("1", "23", "9" * 19, "...", "tensor(", "np.array(", ", dtype=int32", ", shape=(3,)"),
    *('"input_ids": ', '"text": ', "ids"),
)


def parse(data):
    text = "".join(PARTS[byte % len(PARTS)] for byte in data)
    claims._ID_LIST_START.match(text)
    try:
        ids = idlists.parse(text, "ids").tolist()
    except mldiff.InputError:
        return
    # Outside a dictionary and keyword arguments, each number in the text is an id.
    if ":" not in text and "=" not in text and not re.search(r"\d[\w.]*(ids|tensor|array)", text):
        assert ids == [int(number) for number in re.findall(r"-?\d+", text)], text


if __name__ == "__main__":
    atheris.Setup([*sys.argv, "-max_len=64", "-timeout=5"], parse)
    atheris.Fuzz()
