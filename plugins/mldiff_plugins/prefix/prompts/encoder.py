"""The tokens of each request: its prompt, and the reply that was generated after it."""

import contextlib
import functools
from collections.abc import Hashable, Iterator, Sequence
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
        self._known_replies: dict[Hashable, bytes] = {}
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
        texts = {request: self._prompt_text(request) for request in requests if _has_text(request)}
        prompts, replies = self._prompts(texts), self._replies(texts)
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

    def _prompt_text(self, request: Request) -> str:
        with _blaming(request):
            if self.tokenizer is None:
                raise BadRecordError("is text, so name the model's tokenizer with --tokenizer")
            if isinstance(request.prompt, Chat):
                return self.template(request.prompt).render(request.prompt)
        return request.prompt if isinstance(request.prompt, str) else ""

    def _reply_text(self, request: Request) -> str:
        chat, response = request.prompt, request.response
        if not (isinstance(chat, Chat) and response.message):
            return response.text
        with _blaming(request):
            return self.template(chat).generated(response.message, chat.variables, response.cut_short)

    def _prompts(self, texts: dict[Request, str]) -> dict[Request, tuple[bytes, ...]]:
        chats = {request: text for request, text in texts.items() if isinstance(request.prompt, Chat)}
        plain = {request: text for request, text in texts.items() if isinstance(request.prompt, str)}
        # A template writes its own special tokens, while a server adds them to a plain prompt.
        rows = self._segments.encode(list(chats.values())) if chats else []
        rows += [(row,) for row in self._packed(list(plain.values()), special_tokens=True)]
        return dict(zip([*chats, *plain], rows, strict=True))

    def _replies(self, prompts: dict[Request, str]) -> dict[Request, bytes]:
        """Each reply is encoded behind the end of its prompt, so as not to pass for the start of a text."""
        known = self._known_replies
        keys = {
            request: (text[-_LEAD_CHARACTERS:], request.response, getattr(request.prompt, "variables", None))
            for request, text in prompts.items()
            if request.response.message or request.response.text
        }
        new = {key: self._reply_text(request) for request, key in keys.items() if key not in known}
        leads = self._packed([key[0] for key in new])
        joined = self._packed([key[0] + reply for key, reply in new.items()])
        for key, lead, both in zip(new, leads, joined, strict=True):
            # A model cannot merge its first token into the prompt's last, though an encoder may.
            known[key] = both[len(lead) :] if both.startswith(lead) else self._packed([new[key]])[0]
        return {request: known[key] for request, key in keys.items()}

    def _packed(self, texts: Sequence[str], *, special_tokens: bool = False) -> list[bytes]:
        return encode_packed(self.tokenizer, texts, special_tokens=special_tokens) if self.tokenizer else []


@contextlib.contextmanager
def _blaming(request: Request) -> Iterator[None]:
    try:
        yield
    except BadRecordError as error:
        raise InputError(f"{request.origin}: line {request.line}: {error}") from error


def _has_text(request: Request) -> bool:
    return isinstance(request.prompt, Chat | str) or bool(request.response.text and not request.response.ids)
