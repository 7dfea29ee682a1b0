"""Faults that real ports have shipped, each as an edit to a real tokenizer.json."""

from tests.plugins.tokenizers.models import GPT2_PATTERN, added_token

BOS = {"SpecialToken": {"id": "<|endoftext|>", "type_id": 0}}
TEXTS = (
    "In 2024 the café sold 1234567 cups, or  3.14159 a day.",
    "I left my iPhone at McDonald's, and there is the HTTPServer log.",
    "cafe\u0301 and nai\u0308ve are decomposed; so is \u1112\u1161\u11ab.",
    "a</s>b and a<|endoftext|>b, or a <|endoftext|> b\r\n",
    "def then(x):\n    return x ** 2  # 日本語 😀 these, therefore, their\n",
    "hello",
)


def split_by(spec, old, new):
    """Edit the splitting pattern, which the ByteLevel pre-tokenizer otherwise keeps to itself."""
    if spec["pre_tokenizer"]["type"] == "ByteLevel":
        split = {"type": "Split", "pattern": {"Regex": GPT2_PATTERN}, "behavior": "Isolated", "invert": False}
        steps = [split, spec["pre_tokenizer"] | {"use_regex": False}]
        spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    pattern = spec["pre_tokenizer"]["pretokenizers"][0]["pattern"]
    pattern["Regex"] = pattern["Regex"].replace(old, new)


def digit_pattern(spec):
    split_by(spec, r" ?\p{N}+", r"\p{N}{1,3}")


def digits_step(spec):
    steps = [{"type": "Digits", "individual_digits": True}, spec["pre_tokenizer"]]
    spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}


def case_pattern(spec):
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    split_by(spec, r" ?\p{L}+", f" ?{upper}*{lower}+| ?{upper}+{lower}*")


def nfc(spec):
    spec["normalizer"] = {"type": "NFC"}


def prefix_space(spec):
    spec["pre_tokenizer"]["add_prefix_space"] = True


def metaspace(scheme):
    def edit(spec):
        spec["pre_tokenizer"] = {
            "type": "Metaspace",
            "replacement": "▁",
            "prepend_scheme": scheme,
            "split": True,
        }

    return edit


def unmatched_special(spec):
    spec["added_tokens"] = []


def new_special(spec):
    spec["added_tokens"].append(added_token(50257, "</s>", special=True))


def stripping_special(spec):
    spec["added_tokens"][0]["lstrip"] = True


def bos(times):
    def edit(spec):
        single = [*[BOS] * times, {"Sequence": {"id": "A", "type_id": 0}}]
        spec["post_processor"] = {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {
                "<|endoftext|>": {"id": "<|endoftext|>", "ids": [50256], "tokens": ["<|endoftext|>"]}
            },
        }

    return edit


def missing_merge(spec):
    spec["model"]["merges"].remove("Ġt he")


def swapped_ids(spec):
    vocab = spec["model"]["vocab"]
    vocab["Ġthe"], vocab["Ġand"] = vocab["Ġand"], vocab["Ġthe"]


def truncation(spec):
    spec["truncation"] = {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
