"""Jinja as transformers sets it up for chat templates, with limits on time and size."""

import functools
import json
import math
import re
import time
import types
from collections.abc import Callable, Sized
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

MAX_CHARACTERS = 1 << 26
MAX_SECONDS = 5
_MAX_BITS = 1 << 16
_DICT_ATTRIBUTES = frozenset(dir(dict))
# The methods and filters whose result can be far larger than their arguments.
_GROWING = frozenset(
    {
        "center",
        "ljust",
        "rjust",
        "zfill",
        "expandtabs",
        "indent",
        "batch",
        "slice",
        "replace",
        "join",
        "format",
    }
)
# A field's width or precision in a % or {} format: a number, or a sign that an argument gives it.
_FIELD_WIDTH = re.compile(r"(?:%(?:\(\w*\))?[-+ #]*|\{[^{}:]*:.?[<>=^]?[-+ #]*)\d*?\.?(\d{8,}|[*{])")


class LimitError(Exception):
    """A template took too long or made too much."""


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes no output."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _PublicNamespace(Namespace):
    """Python and Jinja give meaning to names with an underscore, so a template may not set them."""

    def __init__(self, /, *arguments: Any, **keywords: Any) -> None:
        Namespace.__init__(self)
        for name, value in dict(*arguments, **keywords).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            _refuse(f"the name {name!r} is unsafe")
        Namespace.__setitem__(self, name, value)


class Sandbox(ImmutableSandboxedEnvironment):
    """For one thread. `clock_formats` holds the formats in which templates have asked for the time."""

    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        self.clock_formats: dict[str, None] = {}
        self._now = datetime.min
        self._deadline = 0.0
        self._safe_attributes: set[tuple[type, str]] = set()
        self._json: dict[int, tuple[Any, str]] = {}
        self.globals = {
            **{name: self.globals[name] for name in ("range", "cycler", "joiner")},
            # Not the class itself, whose methods would change any dict that they are given.
            "dict": lambda *arguments, **keywords: dict(*arguments, **keywords),
            "namespace": _PublicNamespace,
            "raise_exception": _refuse,
            "strftime_now": self._strftime_now,
        }
        self.filters |= {"tojson": self._tojson, "within_limits": self._within_limits}
        for name in _GROWING & self.filters.keys():
            self.filters[name] = _bounded(name, self.filters[name])

    def load(self, source: str) -> jinja2.Template:
        # A template can run long only in loops and calls, and grow only through what it assigns or passes.
        tree = self.parse(source)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = _limited(loop.iter)
        for assignment in list(tree.find_all(nodes.Assign)):
            if any(assignment.find_all((nodes.Add, nodes.Concat, nodes.Filter, nodes.Call))):
                assignment.node = _limited(assignment.node)
        tree.set_environment(self)
        template = self.from_string(tree)
        template.globals = dict(template.globals)
        return template

    def render(self, template: jinja2.Template, variables: dict[str, Any], now: datetime) -> str:
        self._now, self._deadline = now, time.monotonic() + MAX_SECONDS
        pieces, size = [], 0
        for piece in template.root_render_func(template.new_context(variables)):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_CHARACTERS:
                _too_large()
        return "".join(pieces)

    def getattr(self, obj: Any, attribute: str) -> Any:
        # The checks are most of a template's time. A dict's own keys need none, and for these other
        # types the outcome depends on the name alone.
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if (kind, attribute) in self._safe_attributes:
            try:
                return getattr(obj, attribute)
            except AttributeError:
                return self.undefined(obj=obj, name=attribute)
        value = super().getattr(obj, attribute)
        is_plain = kind in (str, dict, LoopContext, _PublicNamespace) and not attribute.startswith("format")
        if is_plain and hasattr(obj, attribute) and not isinstance(value, jinja2.Undefined):
            self._safe_attributes.add((kind, attribute))
        return value

    def call(self, context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if type(function) is types.BuiltinMethodType and type(function.__self__) in (str, dict):
            keywords.pop("_loop_vars", None)
            keywords.pop("_block_vars", None)
            if function.__name__ in _GROWING:
                _check_growth(function.__name__, function.__self__, *arguments, *keywords.values())
            return function(*arguments, **keywords)
        for argument in (None, *arguments, *keywords.values()):
            self._within_limits(context, argument)
        return super().call(context, function, *arguments, **keywords)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%":
            if isinstance(left, str):
                _check_growth("format", left, *(right if isinstance(right, tuple) else ()))
            return left % right
        for value, count in ((left, right), (right, left)):
            if isinstance(value, Sized) and isinstance(count, int) and len(value) * count > MAX_CHARACTERS:
                _too_large()
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > _MAX_BITS:
                _too_large()
        return super().call_binop(context, operator, left, right)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        formatter = super().wrap_str_format(value)
        if formatter is None:
            return None
        return functools.partial(
            _bounded("format", lambda _, *given, **named: formatter(*given, **named)), value.__self__
        )

    # Taking the context keeps Jinja from folding the call away when the value is a constant.
    @jinja2.pass_context
    def _within_limits(self, _: Context, value: Any) -> Any:
        if time.monotonic() > self._deadline:
            raise LimitError(f"it runs past the limit of {MAX_SECONDS} seconds")
        if type(value) in (str, list, tuple) and len(value) > MAX_CHARACTERS:
            _too_large()
        return value

    def _strftime_now(self, pattern: str) -> str:
        text = self._now.strftime(pattern)
        self.clock_formats[pattern] = None
        return text

    def _tojson(self, value: Any, *arguments: Any, **keywords: Any) -> str:
        if arguments or keywords or type(value) is not dict:
            return _dumps(value, *arguments, **keywords)
        # Tools recur in every request, and no template can change one. Keeping the value keeps its id.
        if id(value) not in self._json:
            if len(self._json) >= 1 << 14:
                self._json.clear()
            self._json[id(value)] = value, _dumps(value)
        return self._json[id(value)][1]


def _dumps(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    if isinstance(indent, int) and indent > 1 << 10:
        _too_large()
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _limited(expression: Any) -> nodes.Filter:
    return nodes.Filter(expression, "within_limits", [], [], None, None, lineno=expression.lineno)


def _bounded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        _check_growth(name, *arguments, *keywords.values())
        return function(*arguments, **keywords)

    return checked


def _check_growth(name: str, *arguments: Any) -> None:
    texts = [given for given in arguments if isinstance(given, str)]
    largest_number = max((given for given in arguments if isinstance(given, int)), default=0)
    if name == "replace" and len(texts) == 3:
        size = texts[0].count(texts[1]) * len(texts[2])
    elif name == "join":
        size = math.prod(len(given) for given in arguments if isinstance(given, Sized))
    elif name == "format":
        widths = _FIELD_WIDTH.findall(str(arguments[0]))
        size = max((int(width) if width.isdigit() else largest_number for width in widths), default=0)
    else:
        size = largest_number
    if size > MAX_CHARACTERS:
        _too_large()


def _too_large() -> NoReturn:
    raise LimitError(f"its output is past the limit of {MAX_CHARACTERS:,} characters")


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
