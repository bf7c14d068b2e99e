"""The prompt format that renders a model's own Jinja chat template, as Hugging Face does.

Templates declare nothing, so what each can do is found by rendering small conversations.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any, Literal

import jinja2
from pydantic import BaseModel

from .._contracts.conversation import Message, Tool, ToolCall
from .._contracts.prompt_format import CallSyntax, Chat, Prompt, PromptFormat, PromptFormatSetup
from .._errors import InvalidRequest, InvalidSettings
from .._prompting.tokenizer import IMAGE
from . import histories
from .call_syntaxes import SYNTAXES
from .jinja import compile_template

Json = dict[str, Any]

_FIX = "send a plain prompt instead of messages, or start with --chat-template FILE"
_OURS = {"messages", "tools", "add_generation_prompt", "bos_token", "eos_token"}
_TOOL = Tool(
    name="probe_tool",
    description="probe_description",
    parameters={
        "type": "object",
        "properties": {"probe_key": {"type": "string", "description": "Any."}},
        "required": ["probe_key"],
    },
)
_NULLABLE = Tool(name="f", parameters={"properties": {"x": {"type": ["string", "null"]}}})
_CALL = ToolCall(name=_TOOL.name, arguments='{"probe_key": "probe_value"}', id="probe")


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
        vocabulary, metadata = setup.vocabulary, setup.file.metadata
        self._tokens = {
            name: "" if token is None else vocabulary.pieces[token].decode(errors="replace")
            for name, token in (("bos_token", vocabulary.bos), ("eos_token", vocabulary.eos))
        }
        # A model whose template is unusable can still complete plain prompts.
        self._problem = f"this model has no chat template; {_FIX}"
        given = setup.options.template
        source = metadata.get("tokenizer.chat_template") if given is None else given
        self._template = self._compile(source, is_given=given is not None)
        self._for_tools = self._template
        if given is None and (for_tools := metadata.get("tokenizer.chat_template.tool_use")):
            self._for_tools = self._compile(for_tools, is_given=False) or self._template
        if closing := re.search(r"\[/THINK\]|</\w+:think>", str(source)):
            self.reasoning_tags = (closing[0].replace("/", ""), closing[0])

        self._wants_parts = self._short_ids = self._splits_types = False
        self._image = self._find_image()
        self._wants_parts = not self._shows("user") and self._image is not None
        self._choose_syntax(setup.options.tool_syntax)
        self._drops_system = self._drops("system", "user")
        self._drops_later_system = self._drops("user", "assistant", "system", "user")
        self._joins_systems = not self._shows("system", "system", "user")
        self._drops_system_in_loop = bool(self.calls) and "probe0" not in self._probe_loop("system")
        self._joins_user_to_result = bool(self.calls) and not self._probe_loop(then="user")
        self._splits_types = bool(self.calls) and not self._probe(
            Chat(messages=_turns("user"), tools=[_NULLABLE])
        )

    def render(self, chat: Chat) -> Prompt:
        if taken := _OURS & chat.options.keys():
            problem = f"{min(taken)} is not an option, as the server sets it"
            raise InvalidRequest(f"template_options: {problem}", "template_options")
        messages = list(chat.messages)
        leading = list(takewhile(lambda message: message.role == "system", messages))
        lost = None
        if leading and self._drops_system:
            lost = "system messages; put that text in the first user message"
        elif self._drops_later_system and any(m.role == "system" for m in messages[len(leading) :]):
            lost = "a system message that is not the first; move it"
        if lost:
            raise InvalidRequest(f"this model's chat template would leave out {lost}", "messages")
        system = "\n\n".join(message.content for message in leading)
        if leading[1:] and self._joins_systems:
            messages[: len(leading)] = [Message(role="system", content=system)]
        if self._joins_user_to_result:
            messages = histories.user_text_in_results(messages)
        asked = [at for at, message in enumerate(messages) if message.role == "user"]
        if leading and asked and messages[-1].role == "tool" and self._drops_system_in_loop:
            # Mistral's older templates put it before the question only while that is last.
            question = messages[asked[-1]]
            text = f"{system}\n\n{question.content}"
            messages[asked[-1]] = question.model_copy(update={"content": text})
        return Prompt(text=self._render(replace(chat, messages=messages)))

    def _compile(self, source: object, *, is_given: bool) -> jinja2.Template | None:
        try:
            return compile_template(source) if isinstance(source, str) else None
        except jinja2.TemplateSyntaxError as error:
            problem = f"the chat template is not valid Jinja (line {error.lineno}: {error})"
            if is_given:
                raise InvalidSettings(problem) from None
            self._problem = f"{problem}; {_FIX}"
            return None

    def _render(self, chat: Chat) -> str:
        variables: Json = {"tools": list(map(_describe, chat.tools)) or None}
        if self._splits_types:
            variables["tools"] = histories.with_single_types(variables["tools"])
        if effort := chat.reasoning_effort:
            variables |= dict.fromkeys(("enable_thinking", "thinking"), effort != "none")
            variables["reasoning_effort"] = effort
        messages = chat.messages
        if self.calls and self.calls.separator is None:
            messages = histories.one_call_at_a_time(messages)
        uses_tools = chat.tools or any(message.tool_calls for message in messages)
        text = self._run(
            self._for_tools if uses_tools else self._template,
            {**variables, **chat.options, "messages": list(map(self._describe, messages))},
        )
        shown = self._image and any(message.images for message in messages)
        return text.replace(f"{self._image}{IMAGE}", IMAGE) if shown else text

    def _run(self, template: jinja2.Template | None, variables: Mapping[str, Any]) -> str:
        if template is None:
            raise InvalidRequest(self._problem, "messages")
        fixed = {"add_generation_prompt": True, "tools": None, "documents": None, **self._tokens}
        try:
            return template.render({**fixed, **variables})
        except Exception as error:  # a template is a program, and may fail in any way
            message = f"this model's chat template refuses the conversation: {str(error)[:500]}"
            raise InvalidRequest(message, "messages") from None

    def _describe(self, message: Message) -> Json:
        content: str | list[Json] = message.content
        if self._wants_parts or (self._image and message.images and message.role == "user"):
            content = []
            for at, text in enumerate(message.content.split(IMAGE)):
                if at:  # the template's own placeholder is then found by the mark after it
                    content.append({"type": "image"})
                if text or at or not message.images:
                    content.append({"type": "text", "text": IMAGE * bool(at) + text})
        calls = [
            {
                "id": self._id(call.id),
                "type": "function",
                "function": {"name": call.name, "arguments": json.loads(call.arguments)},
            }
            for call in message.tool_calls
        ]
        optional = {
            "name": message.name,
            "reasoning_content": message.reasoning,
            "tool_calls": calls,
            "tool_call_id": message.role == "tool" and self._id(message.tool_call_id),
        }
        return {"role": message.role, "content": content} | {k: v for k, v in optional.items() if v}

    def _id(self, given: str) -> str:
        """Mistral's models know only ids of nine letters and digits."""
        if not self._short_ids or re.fullmatch("[A-Za-z0-9]{9}", given):
            return given
        return hashlib.sha256(given.encode(errors="surrogatepass")).hexdigest()[:9]

    def _choose_syntax(self, wanted: str | None) -> None:
        for name, syntax in SYNTAXES.items():
            if wanted in (None, name):
                self._short_ids = name.startswith("mistral")
                text = self._probe_loop()
                shows_all = _TOOL.description in text and "probe_result" in text
                if shows_all and (wanted or self._writes(syntax, text)):
                    self.calls = syntax
                    return
        if wanted not in (None, "generic"):
            problem = "the chat template does not show tools and their results"
            raise InvalidSettings(f"{problem}, so {wanted} cannot be used; use generic")

    def _writes(self, syntax: CallSyntax, loop: str) -> bool:
        """Whether the call stands just where an answer would, with no wrapper of another kind."""
        head = re.search(f"(?:{syntax.opening}){_TOOL.name}(?:{syntax.before_arguments})", loop)
        plain = self._probe(Chat(messages=_turns("user", "assistant", "user"), tools=[_TOOL]))
        if not head or "probe1" not in plain:
            return False
        leads = (loop[: head.start()], plain.partition("probe1")[0])
        empty = "|".join([r"\s", *map(re.escape, self.reasoning_tags)])
        called, answered = (re.sub(empty, "", lead.rpartition("probe0")[2]) for lead in leads)
        return called == answered

    def _find_image(self) -> str | None:
        """What the template writes for an image, if it takes content in parts."""
        parts = [{"type": "text", "text": "probe0"}, {"type": "image"}]
        parts.append({"type": "text", "text": "probe1"})
        try:
            text = self._run(self._template, {"messages": [{"role": "user", "content": parts}]})
        except InvalidRequest:
            return None
        found = re.search("probe0([^'\"]+)probe1", text)
        return found[1] if found and found[1].strip() else None

    def _probe_loop(self, *before: Any, then: Any = None) -> str:
        call = Message(role="assistant", content="", tool_calls=(_CALL,))
        result = Message(
            role="tool", content="probe_result", name=_TOOL.name, tool_call_id=_CALL.id
        )
        return self._probe(
            Chat(
                messages=[*_turns(*before, "user"), call, result, *_turns(*filter(None, [then]))],
                tools=[_TOOL],
            )
        )

    def _shows(self, *roles: Any) -> bool:
        text = self._probe(Chat(messages=_turns(*roles)))
        return all(f"probe{at}" in text for at, role in enumerate(roles) if role == roles[0])

    def _drops(self, *roles: Any) -> bool:
        """Whether it accepts these messages, but leaves out the system's."""
        text = self._probe(Chat(messages=_turns(*roles)))
        return bool(text) and f"probe{roles.index('system')}" not in text

    def _probe(self, chat: Chat) -> str:
        try:
            return self._render(chat)
        except InvalidRequest:
            return ""


def _turns(*roles: Any) -> list[Message]:
    return [Message(role=role, content=f"probe{at}") for at, role in enumerate(roles)]


def _describe(tool: Tool) -> Json:
    parameters = tool.parameters or {"type": "object", "properties": {}}
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}
