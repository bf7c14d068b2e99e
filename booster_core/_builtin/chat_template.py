"""The prompt format that renders a model's own Jinja chat template, as Hugging Face does."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel

from .._contracts.prompt_format import Prompt, PromptFormat, PromptFormatSetup
from .._contracts.request import Message
from .._errors import InvalidRequest, InvalidSettings

_FIX = "send a plain prompt instead of messages, or start with --chat-template FILE"
# Conversations that some templates accept while leaving a message out, and the advice for each.
_RISKY = {
    ("system", "user"): "system messages; put that text in the first user message",
    ("system", "system", "user"): "one of two system messages; join them",
    ("user", "assistant", "system", "user"): "a system message that is not the first; move it",
    ("user", "assistant", "tool"): "tool messages; send the result as a user message",
}


class ChatTemplateOptions(BaseModel):
    template: str | None = None
    """Jinja source to use instead of the model's."""


class ChatTemplate(PromptFormat):
    def __init__(self, setup: PromptFormatSetup) -> None:
        vocabulary = setup.vocabulary
        self._tokens = {
            name: "" if token is None else vocabulary.pieces[token].decode(errors="replace")
            for name, token in (("bos_token", vocabulary.bos), ("eos_token", vocabulary.eos))
        }
        # A model whose template is unusable can still complete plain prompts.
        self._template: jinja2.Template | None = None
        self._problem = f"this model has no chat template; {_FIX}"
        given = setup.options.template
        source = setup.file.metadata.get("tokenizer.chat_template") if given is None else given
        if isinstance(source, str):
            try:
                self._template = _compile(source)
            except jinja2.TemplateSyntaxError as error:
                problem = f"the chat template is not valid Jinja (line {error.lineno}: {error})"
                if given is not None:
                    raise InvalidSettings(problem) from None
                self._problem = f"{problem}; {_FIX}"
        self._lossy = [roles for roles in _RISKY if self._loses_a_message(roles)]

    def render(self, messages: Sequence[Message]) -> Prompt:
        roles = [message.role for message in messages]
        for shape in self._lossy:
            if _has_shape(roles, shape):
                problem = f"this model's chat template would leave out {_RISKY[shape]}"
                raise InvalidRequest(problem, "messages")
        return Prompt(text=self._render([m.model_dump(exclude_none=True) for m in messages]))

    def _render(self, messages: list[dict[str, Any]]) -> str:
        if self._template is None:
            raise InvalidRequest(self._problem, "messages")
        try:
            return self._template.render(
                messages=messages,
                add_generation_prompt=True,
                tools=None,
                documents=None,
                **self._tokens,
            )
        except Exception as error:  # a template is a program, and may fail in any way
            message = f"this model's chat template refuses the conversation: {str(error)[:500]}"
            raise InvalidRequest(message, "messages") from None

    def _loses_a_message(self, roles: Sequence[str]) -> bool:
        probe = [{"role": role, "content": f"probe{at}"} for at, role in enumerate(roles)]
        try:
            text = self._render(probe)
        except InvalidRequest:
            return False
        return any(m["content"] not in text for m in probe if m["role"] in ("system", "tool"))


def _has_shape(roles: Sequence[str], shape: tuple[str, ...]) -> bool:
    if "tool" in shape:
        return "tool" in roles
    leading = next((at for at, role in enumerate(roles) if role != "system"), len(roles))
    return leading >= shape.count("system") if shape[0] == "system" else "system" in roles[leading:]


class _GenerationTag(Extension):
    """`{% generation %}` marks the model's turns for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012 (Jinja's own declaration)

    def parse(self, parser: Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.Scope(body, lineno=line)


def _compile(source: str) -> jinja2.Template:
    if "{{" not in source and "{%" not in source:
        raise jinja2.TemplateSyntaxError("it has no Jinja tags, so it cannot show messages", 1)
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(source)


def _refuse(message: object) -> NoReturn:
    raise jinja2.TemplateError(str(message))


def _to_json(
    value: object, ensure_ascii: bool = False, indent: int | None = None, **more: Any
) -> str:
    """Unlike Jinja's own filter, it does not escape HTML."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, **more)
    if ensure_ascii:  # all but the noncharacters that mark users' text
        text = re.sub("[^\0-\x7e\ufdd0\ufdd1]+", lambda found: json.dumps(found[0])[1:-1], text)
    return text
