"""The parts of a logged response that bear on the cache."""

from typing import Any

# Where OpenAI and vLLM, DeepSeek, llama.cpp and SGLang put their counts, and a logger's own flat field.
_CACHED = (
    ("usage", "prompt_tokens_details", "cached_tokens"),
    ("usage", "prompt_cache_hit_tokens"),
    ("timings", "cache_n"),
    ("meta_info", "cached_tokens"),
    ("usage", "cached_tokens"),
    ("cached_tokens",),
    ("cache_n",),
)
_PROMPT = (("usage", "prompt_tokens"), ("meta_info", "prompt_tokens"))
REPLY_IDS = ("output_ids", "output_token_ids", "completion_token_ids")
RESPONSE_FIELDS = tuple(dict.fromkeys(["choices", *REPLY_IDS, *(path[0] for path in _CACHED)]))


def cached_tokens(response: dict[str, Any]) -> int | None:
    return _count(response, _CACHED)


def prompt_tokens(response: dict[str, Any]) -> int | None:
    return _count(response, _PROMPT)


def _count(response: dict[str, Any], paths: tuple[tuple[str, ...], ...]) -> int | None:
    for path in paths:
        value: Any = response
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, int) and 0 <= value < 1 << 31:
            return value
    return None


def first_choice(response: dict[str, Any]) -> dict[str, Any]:
    """The reply, in the shape of an OpenAI choice, whichever way it was logged."""
    choices = response.get("choices")
    if isinstance(choices, list) and choices and isinstance(choices[0], dict):
        return choices[0]
    if "role" in response:
        return {"message": response}
    return {"text": response.get("content"), **response}


def reply_ids(response: dict[str, Any], choice: dict[str, Any]) -> Any:
    return (
        choice.get("token_ids")
        or choice.get("tokens")
        or next(filter(None, map(response.get, REPLY_IDS)), [])
    )
