"""The tokens of each request: its prompt, and the reply that was generated after it."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from mldiff import Context, InputError
from mldiff.kinds import TOKENIZER
from mldiff.toolkit.tokenizer import Engine
from mldiff_plugins.prefix.logs.fields import BadRecordError
from mldiff_plugins.prefix.logs.records import Blocks, Chat, Request
from mldiff_plugins.prefix.options import PrefixOptions
from mldiff_plugins.prefix.prompts.segments import SegmentEncoder, encode_packed
from mldiff_plugins.prefix.tokens import WIDTH, Tokens, unpack

if TYPE_CHECKING:
    from mldiff_plugins.prefix.prompts.chat import ChatTemplate

_BATCH_REQUESTS = 128
_LEAD_CHARACTERS = 32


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
        batches = (
            requests[start : start + _BATCH_REQUESTS] for start in range(0, len(requests), _BATCH_REQUESTS)
        )
        return [tokens for batch in batches for tokens in self._batch(batch)]

    def decode(self, packed: bytes) -> bytes:
        """The text that ids spell. One that is not in the vocabulary is spelt by its number."""
        pieces = self.tokenizer.pieces if self.tokenizer else {}
        return b"".join([pieces.get(id_) or b"<%d>" % id_ for id_ in unpack(packed)])

    def template(self, chat: Chat) -> "ChatTemplate":
        return self.templates.get("tool_use" if chat.tools else "default") or self.templates["default"]

    @functools.cached_property
    def templates(self) -> dict[str, "ChatTemplate"]:
        # Jinja is slow to import, and a trace or a pair of id lists has no use for it.
        from mldiff_plugins.prefix.prompts.chat import ChatTemplate
        from mldiff_plugins.prefix.prompts.templates import find_templates

        found = find_templates(self._options, self._context)
        names = [name for name in ("default", "tool_use") if name in found.sources]
        return {name: ChatTemplate(found, name, self.media_numbers) for name in names}

    @functools.cached_property
    def _segments(self) -> SegmentEncoder:
        assert self.tokenizer is not None
        return SegmentEncoder(self.tokenizer, self.templates["default"].sample)

    def _batch(self, requests: Sequence[Request]) -> Iterator[Tokens]:
        texts = {request: self._texts(request) for request in requests if _has_text(request)}
        prompts = self._prompts({request: prompt for request, (prompt, _) in texts.items()})
        replies = self._replies(
            {
                request: (prompt[-_LEAD_CHARACTERS:], reply)
                for request, (prompt, reply) in texts.items()
                if reply
            }
        )
        for request in requests:
            prompt, response = request.prompt, request.response
            if isinstance(prompt, Blocks):
                yield Tokens(request.model, request.salt, (prompt.ids,), prompt.length)
                continue
            segments = (prompt,) if isinstance(prompt, bytes) else prompts[request]
            # The text of a completion leaves out its stop token, which was the last one sampled.
            unfed = bool(response.ids or response.message or response.cut_short)
            length, reply = sum(map(len, segments)) // WIDTH, response.ids or replies.get(request, b"")
            yield Tokens(request.model, request.salt, segments, length, reply, unfed)

    def _texts(self, request: Request) -> tuple[str, str]:
        """The prompt and the reply."""
        prompt, response = request.prompt, request.response
        try:
            if self.tokenizer is None:
                raise BadRecordError("is text, so name the model's tokenizer with --tokenizer")
            if not isinstance(prompt, Chat):
                return prompt if isinstance(prompt, str) else "", response.text
            template = self.template(prompt)
            reply = response.message and template.generated(
                response.message, prompt.variables, response.cut_short
            )
            return template.render(prompt), reply or ""
        except BadRecordError as error:
            raise InputError(f"{request.origin}: line {request.line}: {error}") from error

    def _prompts(self, texts: dict[Request, str]) -> dict[Request, tuple[bytes, ...]]:
        chats = {request: text for request, text in texts.items() if isinstance(request.prompt, Chat)}
        plain = {request: text for request, text in texts.items() if isinstance(request.prompt, str)}
        # A template writes its own special tokens, while a server adds them to a plain prompt.
        rows = self._segments.encode(list(chats.values())) if chats else []
        rows += [(row,) for row in self._packed(list(plain.values()), special_tokens=True)]
        return dict(zip([*chats, *plain], rows, strict=True))

    def _replies(self, texts: dict[Request, tuple[str, str]]) -> dict[Request, bytes]:
        """Each reply is encoded behind the end of its prompt, so as not to pass for the start of a text."""
        known = self._known_replies
        new = [pair for pair in dict.fromkeys(texts.values()) if pair not in known]
        leads, joined = self._packed([lead for lead, _ in new]), self._packed(list(map("".join, new)))
        for pair, lead, both in zip(new, leads, joined, strict=True):
            # A model cannot merge its first token into the prompt's last, though an encoder may.
            known[pair] = both[len(lead) :] if both.startswith(lead) else self._packed([pair[1]])[0]
        return {request: known[pair] for request, pair in texts.items()}

    def _packed(self, texts: Sequence[str], *, special_tokens: bool = False) -> list[bytes]:
        return encode_packed(self.tokenizer, texts, special_tokens=special_tokens) if self.tokenizer else []


def _has_text(request: Request) -> bool:
    return isinstance(request.prompt, Chat | str) or bool(request.response.text and not request.response.ids)
