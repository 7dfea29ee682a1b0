"""A quick test of whether a live Tokenizer of tokenizers 0.23 has changed. Saving it takes 25 ms or more."""

import ctypes
import functools
import inspect
from typing import Any

import attrs

from mldiff import InputError

_STAGES = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_SAMPLED_PIECES = 16


@attrs.frozen
class _Identity:
    """Equal for two Python wrappers of one Rust object, which the library offers no test for.

    A wrapper's own bytes are its pointer to that object. Holding it keeps the address from being reused.
    """

    pointer: bytes
    wrapper: object = attrs.field(eq=False)

    @classmethod
    def of(cls, wrapper: object) -> "_Identity":
        header = object.__basicsize__
        return cls(ctypes.string_at(id(wrapper) + header, type(wrapper).__basicsize__ - header), wrapper)


def fingerprint(live: Any, name: str) -> tuple[object, ...]:
    """Everything that can be set on a tokenizer. Its pieces change only with a new model, or by training."""
    model, size = live.model, live.get_vocab_size(with_added_tokens=False)
    return (
        [_state(getattr(live, stage), stage, name) for stage in _STAGES],
        (live.truncation, live.padding, live.encode_special_tokens, live.get_added_tokens_decoder()),
        (_Identity.of(model), [getattr(model, option) for option in _options(model.__class__)]),
        (size, [model.id_to_token(id) for id in range(size - 1, -1, -(size // _SAMPLED_PIECES + 1))]),
    )


@functools.cache
def _options(model: type) -> list[str]:
    return [name for name, member in vars(model).items() if inspect.isgetsetdescriptor(member)]


def _state(component: Any, stage: str, name: str) -> object:
    try:
        return component is not None and component.__getstate__()
    except Exception as error:
        raise InputError(
            f"{name}: has a {stage} written in Python, which cannot be copied; "
            "pass a function such as `lambda text: tokenizer.encode(text).ids`"
        ) from error
