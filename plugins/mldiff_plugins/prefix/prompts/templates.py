"""Finding a model's chat templates and the special tokens that they name, as transformers does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import msgspec

from mldiff import Context, InputError, Source
from mldiff.toolkit.hub import HubName
from mldiff.toolkit.lines import read_text
from mldiff_plugins.prefix.options import PrefixOptions


@attrs.frozen
class TemplateSet:
    """Templates by name, of which `tool_use` is for requests with tools and `default` for the others."""

    origin: str
    sources: dict[str, str]
    special_tokens: dict[str, str]


def find_templates(options: PrefixOptions, context: Context) -> TemplateSet:
    found = _of_tokenizer(context.source(options.tokenizer), context)
    if options.chat_template is not None:
        chosen = context.source(options.chat_template)
        found = attrs.evolve(found, origin=chosen.name, sources=_chosen_sources(chosen))
    if not found.sources.get("default"):
        raise InputError(f"{found.origin}: has no chat template; name a Jinja file with --chat-template")
    return found


def _chosen_sources(source: Source) -> dict[str, str]:
    if source.scheme == "text":
        return {"default": source.address}
    if source.suffix == ".json":
        return _by_name(_json_object(source).get("chat_template"))
    return {"default": read_text(source)}


def _of_tokenizer(source: Source, context: Context) -> TemplateSet:
    if source.path is None and source.scheme is None:
        tokens = _special_tokens(getattr(source.value, "special_tokens_map", {}))
        return TemplateSet(source.name, _by_name(getattr(source.value, "chat_template", None)), tokens)

    def beside(name: str) -> Source | None:
        path = find(name)
        if path is None or not path.is_file():
            return None
        context.protect(path)
        return Source.of(path)

    find = _finder(source)
    config = _json_object(beside("tokenizer_config.json"))
    if "added_tokens_decoder" not in config:
        config |= _json_object(beside("special_tokens_map.json"))
    if default := beside("chat_template.jinja"):
        files = {"default": default, "tool_use": beside("additional_chat_templates/tool_use.jinja")}
        sources = {name: read_text(file) for name, file in files.items() if file}
    else:
        stored = config.get("chat_template") or _json_object(beside("chat_template.json")).get(
            "chat_template"
        )
        sources = _by_name(stored)
    return TemplateSet(source.name, sources, _special_tokens(config))


def _finder(source: Source) -> Callable[[str], Path | None]:
    if source.path is not None:
        return (source.path if source.path.is_dir() else source.path.parent).joinpath
    if source.scheme != "hf":
        return lambda _: None
    hub = HubName.of(source)
    folder = Path(hub.path).parent if Path(hub.path).suffix else Path(hub.path)
    return lambda name: hub.find((folder / name).as_posix())


def _json_object(source: Source | None) -> dict[str, Any]:
    if source is None:
        return {}
    try:
        return msgspec.json.decode(read_text(source), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{source.name}: {error}") from error


def _by_name(stored: Any) -> dict[str, str]:
    if isinstance(stored, list):
        stored = {entry.get("name"): entry.get("template") for entry in stored if isinstance(entry, dict)}
    named = stored if isinstance(stored, dict) else {"default": stored}
    return {name: source for name, source in named.items() if isinstance(source, str)}


def _special_tokens(config: dict[str, Any]) -> dict[str, str]:
    tokens = {name: value for name, value in config.items() if name.endswith("_token")}
    for group in ("extra_special_tokens", "model_specific_special_tokens"):
        tokens |= config[group] if isinstance(config.get(group), dict) else {}
    texts = {
        name: token.get("content") if isinstance(token, dict) else token for name, token in tokens.items()
    }
    return {name: text for name, text in texts.items() if isinstance(text, str)}
