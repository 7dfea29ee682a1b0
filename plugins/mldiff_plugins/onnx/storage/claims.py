"""Recognising an ONNX model without importing onnx."""

import re

from mldiff import Claim, Loader, Source

TEXT_SUFFIXES = (".onnxtxt", ".onnxtext")

LOADER = Loader(
    "onnx",
    "onnx",
    "An ONNX model: a binary or text-syntax file, hf:org/name/path.onnx, a ModelProto or its bytes",
    suffixes=(".onnx", *TEXT_SUFFIXES),
)

# Writers put ir_version first; then comes the tag of another of ModelProto's first fields.
_BINARY_START = rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"
_TEXT_START = rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*\n)*<\s*(?:ir_version|opset_import)\s*:"


def claim(source: Source) -> Claim | None:
    if source.scheme:
        if source.scheme != "hf":
            return None
        return Claim.SCHEME if source.suffix in LOADER.suffixes else Claim.FALLBACK
    if any(base.__name__ == "ModelProto" for base in type(source.value).__mro__):
        return Claim.TYPE if hasattr(source.value, "opset_import") else None
    if isinstance(source.value, bytes):
        return Claim.CONTENT if re.match(_BINARY_START, source.value) else None
    return Claim.CONTENT if re.match(_BINARY_START, source.head) or is_text_syntax(source) else None


def is_text_syntax(source: Source) -> bool:
    return source.suffix in TEXT_SUFFIXES or re.match(_TEXT_START, source.head) is not None
