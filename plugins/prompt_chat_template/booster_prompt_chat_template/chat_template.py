"""The prompt format that renders a model's own Jinja chat template, as Hugging Face does.

How the model writes reasoning and calls is learned from that template, in `_templates`.
"""

from typing import Literal

import jinja2
from pydantic import BaseModel

from booster_core._contracts.backend import Vocabulary
from booster_core._contracts.errors import InvalidRequest, InvalidSettings
from booster_core._contracts.prompt_format import Chat, Prompt, PromptFormat, PromptFormatSetup

from .jinja import compile_template
from .learned import Learned, Tokens, learn, sources

_FIX = "send a plain prompt instead of messages, or start with --chat-template FILE"
_OURS = {"messages", "tools", "add_generation_prompt", "bos_token", "eos_token"}


class ChatTemplateOptions(BaseModel):
    template: str | None = None
    """Jinja source to use instead of the model's."""
    tool_syntax: (
        Literal["hermes", "qwen3_coder", "llama3", "mistral", "mistral_nemo", "generic"] | None
    ) = None
    """By default the one in which the template writes calls, else `generic`."""


class ChatTemplate(PromptFormat):
    takes_options = True

    def __init__(self, setup: PromptFormatSetup) -> None:
        # A model whose template is unusable can still complete plain prompts.
        self._learned: Learned | None = None
        self._problem = f"this model has no chat template; {_FIX}"
        is_given = setup.options.template is not None
        source, for_tools = sources(setup.file.metadata, setup.options.template)
        if not (source or is_given) or not (template := self._compile(source, is_given=is_given)):
            return
        second = self._compile(for_tools, is_given=False) if for_tools != source else None
        self._learned = learned = learn(
            template, second or template, _tokens(setup.vocabulary), setup.options.tool_syntax
        )
        self.calls = learned.tools.syntax if learned.tools else None
        self.reasoning_tags, self.turn = learned.turn.reasoning_tags, learned.turn.syntax

    def render(self, chat: Chat) -> Prompt:
        if taken := _OURS & chat.options.keys():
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


def _tokens(vocabulary: Vocabulary) -> Tokens:
    def text(token: int | None) -> str:
        return "" if token is None else vocabulary.pieces[token].decode(errors="replace")

    return Tokens(
        bos=text(vocabulary.bos),
        eos=text(vocabulary.eos),
        ends={text(token) for token in (*vocabulary.end_tokens, vocabulary.eos)} - {""},
        special={text(token) for token in vocabulary.control_tokens | vocabulary.added_tokens},
    )
