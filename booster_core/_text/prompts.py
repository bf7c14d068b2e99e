"""Turns a request's input into tokens that fit the context, by the request's overflow policy."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from .._contracts.backend import Seeing
from .._contracts.conversation import Message
from .._contracts.errors import ContextExceeded, InvalidRequest
from .._contracts.request import GenerateRequest, Overflow
from .._contracts.settings import ModelSettings
from . import trimming
from .chat_renderer import ChatRenderer
from .images import RequestImages
from .infill import InfillLayout
from .tokenizer import IMAGE, TokenizedPrompt, Tokenizer, unescape

_SHOWN_IMAGE = "<__media__>"


class PromptBuilder:
    """Builds the prompts of one model. `max_context` is the longest that its backend can hold."""

    def __init__(
        self,
        settings: ModelSettings,
        max_context: int,
        tokenizer: Tokenizer,
        renderer: ChatRenderer,
        vision_encoder: Seeing | None = None,
        why_no_images: str = "",
    ) -> None:
        self._settings, self._max_context = settings, max_context
        self._tokenizer, self._renderer = tokenizer, renderer
        self._vision_encoder, self._why_no_images = vision_encoder, why_no_images

    def count(self, request: GenerateRequest) -> int:
        """The tokens of the whole prompt, even if it would not fit."""
        return self._tokenize(request, "error", 2 * self._max_context).count

    def render(self, request: GenerateRequest) -> str:
        """The text of a whole conversation, even if it would not fit."""
        if request.messages is None:
            raise InvalidRequest("only messages are rendered; give those", "messages")
        conversation = self._renderer.prepare(request)
        rendered, _ = self._renderer.render(conversation, conversation.chat.messages)
        return unescape(rendered.text.replace(IMAGE, _SHOWN_IMAGE))

    def limit(self, request: GenerateRequest) -> int:
        """The most tokens that the prompt and the answer may have together."""
        return self._max_context if self._policy(request) == "expand" else self._context(request)

    def build(self, request: GenerateRequest) -> tuple[TokenizedPrompt, int]:
        """The prompt, and how many tokens the answer may have."""
        context, limit = self._context(request), self.limit(request)
        prompt = self._tokenize(request, self._policy(request), limit)
        inputs = ("messages", "prompt", "prompt_tokens")
        field = next(name for name in inputs if getattr(request, name) is not None)
        if not prompt.count:
            raise InvalidRequest("the prompt is empty, and this model needs some text", field)
        least_answer_tokens = 0 if request.prefill_only else 1
        if prompt.count + least_answer_tokens > limit:
            trimmed = " without its earlier turns" if prompt.dropped_messages else ""
            count = prompt.count if prompt.tokens else f"about {prompt.count}"
            raise ContextExceeded(
                f"the prompt has {count} tokens{trimmed}, "
                f"but the context of {limit} must hold the prompt and the answer; "
                "shorten the prompt or raise the context",
                field,
            )
        # Under `expand`, an answer with no limit of its own still ends after half a context.
        default = max(context - prompt.count, context // 2, 1)
        max_tokens = request.max_tokens or self._settings.max_tokens or default
        return prompt, min(max_tokens, limit - prompt.count)

    def _policy(self, request: GenerateRequest) -> Overflow:
        return request.overflow or self._settings.overflow or "error"

    def _context(self, request: GenerateRequest) -> int:
        wanted = request.context or self._settings.context or self._max_context
        return min(wanted, self._max_context)

    def _tokenize(self, request: GenerateRequest, policy: Overflow, limit: int) -> TokenizedPrompt:
        tokenizer = self._tokenizer
        if request.messages is not None:
            return self._tokenize_chat(request, policy, limit)
        if request.prompt_tokens is not None:
            tokenizer.check(request.prompt_tokens[:limit], "prompt_tokens")
            return TokenizedPrompt("", list(request.prompt_tokens))
        if request.suffix is not None:
            return self._infill.tokenize(request, limit, may_trim=policy != "error")
        return tokenizer.encode_prompt(request.prompt or "", tokenizer.encode, limit)

    def _tokenize_chat(
        self, request: GenerateRequest, policy: Overflow, limit: int
    ) -> TokenizedPrompt:
        tokenizer = self._tokenizer
        images = RequestImages(request, self._vision_encoder, self._why_no_images)
        conversation = self._renderer.prepare(request)

        def render(messages: Sequence[Message]) -> TokenizedPrompt:
            rendered, turn_start = self._renderer.render(conversation, messages)
            prompt = tokenizer.encode_prompt(rendered.text, tokenizer.encode_rendered, limit)
            if prompt.tokens and any(message.images for message in messages):
                prompt = images.tokenize_prompt(rendered.text, messages, tokenizer, limit)
            return replace(prompt, stop=rendered.stop, turn_start=turn_start)

        messages = conversation.chat.messages
        prompt = render(messages)
        budget = partial(trimming.prompt_budget, request, self._settings, limit)
        if policy != "error" and prompt.count > budget(0):
            count = partial(trimming.count_message, tokenizer, images, limit)
            prompt = trimming.drop_oldest_turns(prompt, messages, render, count, budget)
        if request.history_tokens and prompt.tokens:
            room = None if policy == "error" else budget(0)
            prompt = trimming.prepend_history(request, prompt, room, tokenizer, self._max_context)
        return prompt

    @cached_property
    def _infill(self) -> InfillLayout:
        return InfillLayout(self._tokenizer)
