"""Saying what of a log did not reach the prompts, so that nothing is dropped in silence."""

from collections.abc import Collection, Sequence

from mldiff import Problem, Section
from mldiff_plugins.prefix.logs.records import Chat, Request
from mldiff_plugins.prefix.prompts.encoder import Encoder

# These steer sampling or label a request; none of them changes its prompt.
_NOT_PROMPT = frozenset(
    "best_of cache_prompt custom_id echo frequency_penalty id ignore_eos logit_bias logprobs "  # noqa: SIM905
    "max_completion_tokens max_tokens metadata method min_p min_tokens n n_predict output_length "
    "parallel_tool_calls presence_penalty repetition_penalty request_id return_token_ids sampling_params "
    "seed service_tier stop stop_token_ids store stream stream_options temperature timestamp top_k top_logprobs "
    "top_p url user".split()
)
# Some server builds these into the prompt, or caches by them, in a way that is not modelled here.
_CHANGES_PROMPT = frozenset(
    "add_special_tokens audio_data chat_template functions image_data instructions "  # noqa: SIM905
    "multi_modal_data prompt_embeds suffix system truncate_prompt_tokens video_data".split()
)
_LISTED = 12


def coverage(
    unread: Collection[str], requests: Sequence[Request], encoder: Encoder
) -> tuple[Section, list[Problem]]:
    notes = []
    chats = [request.prompt for request in requests if isinstance(request.prompt, Chat)]
    if chats:
        unshown = {
            field
            for template in encoder.templates.values()
            for field in template.unread(chat for chat in chats if encoder.template(chat) is template)
        }
        notes += [f"The chat template does not use {_listed(unshown)}."] if unshown else []
    if unknown := set(unread) - _NOT_PROMPT - _CHANGES_PROMPT:
        notes.append(f"Taken not to change the prompt: {_listed(unknown)}.")
    if encoder.media_numbers:
        notes.append("Each image, sound or file counts as one token, as its true length is not in the log.")
    problems = []
    if unsupported := _CHANGES_PROMPT.intersection(unread):
        message = f"The counts leave out {_listed(unsupported)}, which can change the prompt."
        problems.append(Problem(message, partial=True))
    return Section("fields", "Fields left out", decides=False, note=" ".join(notes)), problems


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(name[:60] for name in sorted(names)[:_LISTED]) + more
