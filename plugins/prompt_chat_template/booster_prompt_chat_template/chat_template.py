"""The prompt format, and the inspector that describes the template of an unloaded model."""

import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from types import FrameType
from typing import Any, Literal

import jinja2
from pydantic import BaseModel

from booster_core import (
    Chat,
    InvalidRequest,
    InvalidSettings,
    Prompt,
    PromptFormat,
    PromptFormatSetup,
)
from booster_core._contracts.components import TemplateAbilities, TemplateInspector
from booster_core._text.generic_tools import GENERIC_SYNTAX

from . import known, probes
from .histories import needed_repairs
from .jinja import compile_template
from .renderer import Renderer, learn_input_style
from .schema_prose import with_schema_in_description
from .tool_format import learn_tool_format
from .turns import learn_turn

_FIX = "send a plain prompt instead of messages, or start with --chat-template FILE"
_RESERVED_VARIABLES = {"messages", "tools", "add_generation_prompt", "bos_token", "eos_token"}
_MAX_PROBING_S = 10.0


class ChatTemplateOptions(BaseModel):
    """The `--prompt-option`s of this format."""

    template: str | None = None
    """Jinja source to use instead of the model's."""
    tool_syntax: (
        Literal["hermes", "qwen3_coder", "llama3", "mistral", "mistral_nemo", "generic"] | None
    ) = None
    """By default the syntax in which the template writes calls, else `generic`."""


class ChatTemplate(PromptFormat):
    """Renders a model's template. A model whose template is unusable still takes raw prompts."""

    takes_options = True

    def __init__(self, setup: PromptFormatSetup) -> None:
        self._learned: _LearnedTemplate | None = None
        self._problem = f"this model has no chat template; {_FIX}"
        is_given = setup.options.template is not None
        source, for_tools = _sources(setup.file.metadata, setup.options.template)
        template = self._compile(source, is_given=is_given) if source or is_given else None
        if not template:
            return
        second = self._compile(for_tools, is_given=False) if for_tools != source else None
        vocabulary = setup.vocabulary

        def text(token: int | None) -> str:
            return "" if token is None else vocabulary.pieces[token].decode(errors="replace")

        self._learned = learned = _LearnedTemplate(
            Renderer(template, second or template, text(vocabulary.bos), text(vocabulary.eos)),
            {text(token) for token in vocabulary.control_tokens | vocabulary.added_tokens},
            {text(token) for token in (*vocabulary.end_tokens, vocabulary.eos)} - {""},
            setup.options.tool_syntax,
        )
        self.calls = learned.tools.syntax if learned.tools else None
        self.reasoning_tags, self.turn = learned.turn.reasoning_tags, learned.turn.syntax

    def render(self, chat: Chat) -> Prompt:
        if taken := _RESERVED_VARIABLES & chat.options.keys():
            problem = f"{min(taken)} is not an option, as the server sets it"
            raise InvalidRequest(f"template_options: {problem}", "template_options")
        if self._learned is None:
            raise InvalidRequest(self._problem, "messages")
        return Prompt(text=self._learned.render(chat))

    def _compile(self, source: str, *, is_given: bool) -> jinja2.Template | None:
        try:
            return compile_template(source)
        except jinja2.TemplateSyntaxError as error:
            problem = f"the chat template is not valid Jinja (line {error.lineno}: {error})"
            if is_given:
                raise InvalidSettings(problem) from None
            self._problem = f"{problem}; {_FIX}"
            return None


class _LearnedTemplate:
    """A template with all that probing has found out. `tools` is None for the generic format."""

    def __init__(
        self,
        renderer: Renderer,
        special_tokens: Collection[str],
        end_tokens: Collection[str] = (),
        tool_syntax: str | None = None,
    ) -> None:
        self.renderer = renderer = learn_input_style(renderer)
        turn = learn_turn(renderer, end_tokens)
        if turn.header == known.HARMONY_FINAL:
            turn = replace(turn, reasoning_tags=known.HARMONY_REASONING, syntax=known.HARMONY_TURN)
        self.turn = turn
        self.tools = learn_tool_format(renderer, turn, special_tokens, end_tokens, tool_syntax)
        renders_calls = bool(self.tools and not self.tools.write_calls)
        self._repairs = needed_repairs(renderer, renders_calls=renders_calls)

    def render(self, chat: Chat) -> str:
        try:
            return self._render(chat)
        except InvalidRequest:
            if not chat.tools:
                raise
        tools = [
            tool
            if self.renderer.probe([probes.USER_TURN], [tool])
            else with_schema_in_description(tool)
            for tool in chat.tools
        ]
        return self._render(replace(chat, tools=tools))

    def _render(self, chat: Chat) -> str:
        messages = self.tools.with_tools_as_text(chat) if self.tools else list(chat.messages)
        for repair in self._repairs:
            messages = repair(messages)
        return (self.tools or self.renderer).render(replace(chat, messages=messages))


def _sources(metadata: Mapping[str, object], given: object) -> tuple[str, str]:
    """The template in use, and the one for tools, which is the same unless the file has two."""
    if given is not None:
        return str(given), str(given)
    own = str(metadata.get("tokenizer.chat_template", ""))
    return own, str(metadata.get("tokenizer.chat_template.tool_use") or own)


class Inspector(TemplateInspector):
    """Probes the template of a model that is not loaded."""

    def abilities(
        self, metadata: Mapping[str, object], given: object = None, pieces: Iterable[bytes] = ()
    ) -> TemplateAbilities:
        signs = {one.sign.encode() for one in known.UNRENDERED_FORMATS}.intersection(pieces)
        return _abilities(*_sources(metadata, given), frozenset(sign.decode() for sign in signs))


@lru_cache(16)
def _abilities(source: str, for_tools: str, special_tokens: frozenset[str]) -> TemplateAbilities:
    try:
        templates = [compile_template(one) for one in dict.fromkeys([source, for_tools])]
        # This runs outside a worker, where nothing else could stop a template that never ends.
        with _deadline(_MAX_PROBING_S):
            learned = _LearnedTemplate(Renderer(templates[0], templates[-1]), special_tokens)
            shows_tools = probes.DESCRIPTION in learned.renderer.probe([probes.USER_TURN])
    except (jinja2.TemplateSyntaxError, RecursionError, _TooSlow):
        return TemplateAbilities()
    start, end = learned.turn.reasoning_tags
    return TemplateAbilities(
        tool_format=(learned.tools.syntax if learned.tools else GENERIC_SYNTAX).name,
        knows_tools=shows_tools or bool(learned.tools),
        reasoning_tags=(start.strip(), end.strip()) if learned.turn.reasons else None,
    )


class _TooSlow(BaseException):
    """Probing took too long. A probe would mistake an Exception for the template's refusal."""


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Interrupt the code of templates on this thread once the time is up."""
    end, previous = time.monotonic() + seconds, sys.gettrace()

    def check(frame: FrameType, _event: str, _argument: object) -> Any:
        if frame.f_code.co_filename != "<template>":
            return None
        if time.monotonic() > end:
            raise _TooSlow
        return check

    sys.settrace(check)
    try:
        yield
    finally:
        sys.settrace(previous)
