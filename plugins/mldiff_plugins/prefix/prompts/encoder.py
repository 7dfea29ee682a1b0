"""The tokens of each request: its prompt, and the reply that was generated after it."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import attrs

from mldiff import Context, InputError
from mldiff.kinds import TOKENIZER
from mldiff.toolkit.tokenizer import Engine
from mldiff_plugins.prefix.logs.fields import BadRecordError
from mldiff_plugins.prefix.logs.messages import text_of
from mldiff_plugins.prefix.logs.records import Blocks, Chat, Request
from mldiff_plugins.prefix.options import PrefixOptions
from mldiff_plugins.prefix.prompts.segments import SegmentEncoder, encode_packed, find_separator
from mldiff_plugins.prefix.tokens import WIDTH, Tokens, unpack

if TYPE_CHECKING:
    from mldiff_plugins.prefix.prompts.chat import ChatTemplate

_BATCH_REQUESTS = 128
_LEAD_CHARACTERS = 64


class Encoder:
    """The template is looked for only when a request needs it."""

    def __init__(self, options: PrefixOptions, context: Context) -> None:
        self._options = options
        self._context = context
        self._known_replies: dict[tuple[str, str], bytes] = {}
        self.media_numbers: dict[bytes, int] = {}
        given = options.tokenizer
        self.tokenizer = None if given is None else Engine.of(context.load(given, TOKENIZER))

    def encode(self, requests: Sequence[Request]) -> list[Tokens]:
        starts = range(0, len(requests), _BATCH_REQUESTS)
        return [
            tokens for start in starts for tokens in self._batch(requests[start : start + _BATCH_REQUESTS])
        ]

    def template(self, chat: Chat) -> "ChatTemplate":
        return self.templates.get("tool_use" if chat.tools else "default") or self.templates["default"]

    def decode(self, packed: bytes) -> bytes:
        """The text that ids spell. One that is not in the vocabulary is spelt by its number."""
        pieces = self.tokenizer.pieces if self.tokenizer else {}
        return b"".join([pieces.get(id_) or b"<%d>" % id_ for id_ in unpack(packed)])

    @functools.cached_property
    def templates(self) -> dict[str, "ChatTemplate"]:
        # Jinja is slow to import, and a trace or a pair of id lists has no use for it.
        from mldiff_plugins.prefix.prompts.chat import ChatTemplate
        from mldiff_plugins.prefix.prompts.templates import find_templates

        found = find_templates(self._options, self._context)
        names = [name for name in ("default", "tool_use") if name in found.sources]
        return {name: ChatTemplate(found, name, self.media_numbers) for name in names}

    @functools.cached_property
    def _chats(self) -> SegmentEncoder:
        assert self.tokenizer is not None
        sample = self.templates["default"].dialect.sample()
        return SegmentEncoder(self.tokenizer, find_separator(self.tokenizer, sample))

    def _batch(self, requests: Sequence[Request]) -> Iterator[Tokens]:
        texts = {request: self._text(request) for request in requests if _has_text(request)}
        prompts = self._prompts(texts)
        replies = self._replies(texts)
        for request in requests:
            prompt, response = request.prompt, request.response
            if isinstance(prompt, Blocks):
                yield Tokens(request.model, request.salt, (prompt.ids,), prompt.length)
                continue
            segments = (prompt,) if isinstance(prompt, bytes) else prompts[request]
            # The text of a completion leaves out its stop token, which was the last one sampled.
            unfed = bool(response.ids or response.message or response.cut_short)
            reply = response.ids or replies.get(request, b"")
            yield Tokens(
                request.model, request.salt, segments, sum(map(len, segments)) // WIDTH, reply, unfed
            )

    def _text(self, request: Request) -> "_Text":
        prompt, response = request.prompt, request.response
        place = f"{request.origin}: line {request.line}"
        if self.tokenizer is None:
            raise InputError(f"{place}: is text, so name the model's tokenizer with --tokenizer")
        if isinstance(prompt, str):
            return _Text([prompt], prompt[-_LEAD_CHARACTERS:], response.text)
        if not isinstance(prompt, Chat):
            return _Text([], "", response.text)
        try:
            template = self.template(prompt)
            segments = self._chats.split(template.render(prompt))
            reply = response.message and template.generated(
                response.message, prompt.variables, response.cut_short
            )
        except BadRecordError as error:
            raise InputError(f"{place}: {error}") from error
        if prompt.variables.value.get("continue_final_message") and response.message:
            reply = text_of(response.message.value) + template.dialect.ending[0]
        return _Text(segments, segments[-1][-_LEAD_CHARACTERS:], reply or "")

    def _prompts(self, texts: dict[Request, "_Text"]) -> dict[Request, tuple[bytes, ...]]:
        chats = {
            request: text.segments for request, text in texts.items() if isinstance(request.prompt, Chat)
        }
        plain = {request: request.prompt for request in texts if isinstance(request.prompt, str)}
        encoded = dict(zip(chats, self._chats.encode(list(chats.values())), strict=True)) if chats else {}
        if plain and self.tokenizer:
            rows = encode_packed(self.tokenizer, list(plain.values()), special_tokens=True)
            encoded |= {request: (row,) for request, row in zip(plain, rows, strict=True)}
        return encoded

    def _replies(self, texts: dict[Request, "_Text"]) -> dict[Request, bytes]:
        """A reply is encoded behind the end of its prompt, so as not to pass for the start of a text."""
        known = self._known_replies
        pairs = {request: (text.lead, text.reply) for request, text in texts.items() if text.reply}
        if self.tokenizer and (new := [pair for pair in dict.fromkeys(pairs.values()) if pair not in known]):
            encode = functools.partial(encode_packed, self.tokenizer, special_tokens=False)
            leads, joined = encode([lead for lead, _ in new]), encode(["".join(pair) for pair in new])
            for pair, lead, both in zip(new, leads, joined, strict=True):
                # A model cannot merge its first token into the prompt's last, though an encoder may.
                known[pair] = both[len(lead) :] if both.startswith(lead) else encode([pair[1]])[0]
        return {request: known[pair] for request, pair in pairs.items()}


@attrs.frozen
class _Text:
    segments: list[str]
    lead: str
    reply: str


def _has_text(request: Request) -> bool:
    return isinstance(request.prompt, Chat | str) or bool(request.response.text and not request.response.ids)
