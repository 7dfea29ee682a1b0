"""The options of `mldiff prefix`."""

from typing import Literal

import attrs

from mldiff import option


@attrs.frozen
class PrefixOptions:
    tokenizer: object = option(None, "The model's tokenizer: a file, a folder or hf:org/name", metavar="T")
    time_step: int = option(0, "For a pair: compare from this position in the processed ids", metavar="N")
    chat_template: object = option(
        None, "A Jinja file to use in place of the tokenizer's own chat template", metavar="FILE"
    )
    engine: Literal["ideal", "litert", "vllm", "sglang", "llama.cpp"] = option(
        "ideal", "For a log: whose rule of reuse to apply"
    )
    block_size: int | None = option(
        None, "Tokens in a block or page: 64 for vllm, 512 in a trace, otherwise 1", metavar="N", minimum=1
    )
    capacity: int | None = option(
        None, "The size of each model's cache; unlimited if left out", metavar="TOKENS", minimum=0
    )
    slots: int | None = option(
        None, "The slots of llama.cpp (its -np); 1 if left out", metavar="N", minimum=1
    )
    per_request: bool = option(False, "For a log: add a section with a row for each request")
    redact: bool = option(False, "Leave all prompt text and token ids out of the report")
