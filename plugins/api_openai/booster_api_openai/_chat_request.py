"""The JSON body of a chat completion is checked here, and becomes the Engine's GenerateRequest."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import Field

from booster_core import GenerateRequest, Int, current_caller, parse_request, report_ignored

from ._free_form import as_arguments
from ._generation import CompletionBody
from ._llama_server.settings import LLAMA_FIELDS, with_llama_settings
from ._messages import MessageBuilder, last_question, parse_content
from ._parsing import FieldPaths, Json, OpenObject, Unsupported, invalid, without_nulls
from ._reasoning import TEMPLATE_FIELDS, ReasoningSettings
from ._tools import (
    MAX_TOOLS,
    Function,
    check_some_are_offered,
    client_tool_type,
    parse_tool,
    tool_choice_fields,
)

_ROLE_ALIASES = {"developer": "system", "function": "tool"}


class ChatBody(CompletionBody):
    """The body of `POST /v1/chat/completions`."""

    other_fields = CompletionBody.other_fields | TEMPLATE_FIELDS | LLAMA_FIELDS
    unsupported: ClassVar[Unsupported] = {
        **CompletionBody.unsupported,
        "echo": [False],
        "best_of": [1],
        # Other APIs take text or images in these, which must not be lost.
        **{
            name: [[]] for name in ("suffix", "prompt", "input", "system", "instructions", "images")
        },
    }

    messages: list[Json] = Field(fail_fast=True)
    logprobs: bool = False
    top_logprobs: Int = 0
    n_probs: Int = 0
    """llama-server's name for `top_logprobs`, which needs no `logprobs` beside it."""
    tools: list[Json] = Field(default=[], max_length=MAX_TOOLS, fail_fast=True)
    tool_choice: Any = None
    functions: list[Function] = Field(default=[], max_length=MAX_TOOLS, fail_fast=True)
    """The older form of `tools`. A client that sends it expects `function_call` in the answer."""
    function_call: Any = None
    continue_final_message: bool | None = None
    add_generation_prompt: bool | None = None


@dataclass(frozen=True)
class ParsedChat:
    """The `request` for the Engine, and how the client wants its answer written."""

    body: ChatBody
    request: GenerateRequest
    shows_reasoning: bool


def parse_chat(data: Json, paths: FieldPaths) -> ParsedChat:
    if isinstance(data.get("messages"), list):  # counted first, since parsing each takes time
        current_caller().limits.check("messages", len(data["messages"]), "messages")
    body = ChatBody.parse(data)
    if body.top_logprobs and not body.logprobs:
        raise invalid("top_logprobs", "needs logprobs to be true")
    paths["logprobs"] = "top_logprobs" if body.logprobs else "n_probs"
    question = last_question(body.messages)
    messages = [
        _parse_message(given, index, paths, is_replayed=index != question)
        for index, given in enumerate(body.messages)
    ]
    reasoning = ReasoningSettings(data, paths)
    fields = {
        "messages": messages,
        "continue_turn": _continues_last_message(body, messages),
        "logprobs": body.top_logprobs if body.logprobs else body.n_probs or None,
        **with_llama_settings(body.common_fields(data, paths), data, paths),
        **_tool_fields(body, paths),
        **reasoning.fields,
    }
    return ParsedChat(body, parse_request(GenerateRequest, fields), reasoning.is_shown)


class _FunctionCall(OpenObject):
    """The function that an earlier answer called, and its arguments."""

    name: str = ""
    arguments: object = ""

    def arguments_text(self) -> str:
        if isinstance(self.arguments, str):
            return self.arguments
        # Some clients send the arguments back as the object that they parsed.
        return json.dumps(self.arguments, ensure_ascii=False)


class _CustomCall(OpenObject):
    """The custom tool that an earlier answer called, and its text."""

    name: str = ""
    input: str = ""


class _ToolCall(OpenObject):
    """One entry of a message's `tool_calls`. A stream that was cut off leaves any part missing."""

    id: str = ""
    function: _FunctionCall = _FunctionCall()
    custom: _CustomCall | None = None


class ChatMessage(OpenObject):
    """One entry of `messages`."""

    role: str
    content: object = None
    name: str | None = None
    refusal: str = ""
    reasoning_content: str = ""
    reasoning: str = ""
    tool_calls: list[_ToolCall] = Field(default=[], max_length=MAX_TOOLS, fail_fast=True)
    function_call: _FunctionCall | None = None
    tool_call_id: str | None = None
    audio: object = None


def _parse_message(given: Json, index: int, paths: FieldPaths, *, is_replayed: bool) -> Json:
    path = f"messages.{index}"
    message = ChatMessage.parse(given, path)
    if message.audio:
        report_ignored([f"{path}.audio"])  # it is only the id of another provider's answer
    role = _ROLE_ALIASES.get(message.role, message.role)
    content = message.content
    if content is None and role in ("assistant", "tool"):
        content = message.refusal
    builder = MessageBuilder(role, path)
    parts = parse_content(content, f"{path}.content", is_replayed=is_replayed)
    builder.add_parts(parts, f"{path}.content")
    builder.reasoning.append(message.reasoning_content or message.reasoning)
    for number, call in enumerate(message.tool_calls):
        call_path = f"{path}.tool_calls.{number}"
        if call.custom:
            arguments = as_arguments(call.custom.input)
            builder.add_call(call.id, call.custom.name, arguments, f"{call_path}.custom")
        else:
            arguments = call.function.arguments_text()
            builder.add_call(call.id, call.function.name, arguments, f"{call_path}.function")
        paths[f"{call_path}.id"] = f"{call_path}.id"  # the id is beside `function`, not inside it
    if (legacy := message.function_call) and not message.tool_calls:
        builder.add_call("", legacy.name, legacy.arguments_text(), f"{path}.function_call")
    builder.extra = without_nulls({"name": message.name, "tool_call_id": message.tool_call_id})
    return builder.build(index, paths)


def _continues_last_message(body: ChatBody, messages: list[Json]) -> bool:
    """As in llama-server, a final assistant message is continued unless the client says not to."""
    continues = body.continue_final_message
    field = "continue_final_message"
    if body.add_generation_prompt is not None:
        if continues == body.add_generation_prompt:
            raise invalid(field, "should be the opposite of add_generation_prompt; send only one")
        if continues is None:
            continues = not body.add_generation_prompt
            field = "add_generation_prompt"
    if continues is None:
        return True
    if continues and messages:
        last = messages[-1]
        if last["role"] != "assistant" or last["tool_calls"]:
            raise invalid(field, "only an assistant's message without tool calls can be continued")
    return continues


def _tool_fields(body: ChatBody, paths: FieldPaths) -> Json:
    if body.functions and body.tools:
        raise invalid("functions", "is the older form of tools; send only one of the two")
    if body.function_call is not None and body.tool_choice is not None:
        raise invalid("function_call", "is the older form of tool_choice; send only one of the two")
    offered = [function.engine_fields() for function in body.functions]
    paths["tools"] = "functions" if offered else "tools"
    for index, tool in enumerate(body.tools):
        path = f"tools.{index}"
        if not (kind := client_tool_type(tool, path)):
            continue
        if tool.get(kind) is not None:
            tool, path = tool[kind], f"{path}.{kind}"
        elif "name" not in tool:  # with a name it has the flat form of the Responses API
            raise invalid(f"{path}.{kind}", "is required, and holds the name and the parameters")
        paths[f"tools.{len(offered)}"] = path
        offered.append(parse_tool(kind, tool, path).engine_fields())
    if body.function_call is None:
        choice = tool_choice_fields(body.tool_choice, "tool_choice", paths)
    else:
        choice = tool_choice_fields(body.function_call, "function_call", paths)
    check_some_are_offered(body.tools, offered, choice["tool_choice"])
    return {
        "tools": offered,
        "parallel_tool_calls": body.parallel_tool_calls and not body.functions,
        **choice,
    }
