"""The JSON body of a chat completion is checked here, and becomes the Engine's GenerateRequest."""

import json
from typing import Any, ClassVar

from pydantic import Field

from booster_core import GenerateRequest, current_caller, parse_request

from ._generation import TEMPLATE_FIELDS, CompletionBody, template_fields
from ._messages import MessageBuilder, parse_content
from ._parsing import FieldPaths, Json, OpenObject, Unsupported, invalid, without_nulls
from ._tools import MAX_TOOLS, Function, tool_choice_fields

_ROLE_ALIASES = {"developer": "system", "function": "tool"}


class ChatBody(CompletionBody):
    """The body of `POST /v1/chat/completions`."""

    other_fields = CompletionBody.other_fields | TEMPLATE_FIELDS
    unsupported: ClassVar[Unsupported] = {**CompletionBody.unsupported, "suffix": [""]}

    messages: list[Json] = Field(fail_fast=True)
    logprobs: bool = False
    top_logprobs: Any = None
    tools: list[Json] = Field(default=[], max_length=MAX_TOOLS, fail_fast=True)
    tool_choice: Any = None
    functions: list[Function] = Field(default=[], max_length=MAX_TOOLS, fail_fast=True)
    """The older form of `tools`. A client that sends it expects `function_call` in the answer."""
    function_call: Any = None
    reasoning_effort: Any = None
    continue_final_message: bool | None = None
    add_generation_prompt: bool | None = None


def parse_chat(data: Json, paths: FieldPaths) -> tuple[ChatBody, GenerateRequest]:
    if isinstance(data.get("messages"), list):  # counted first, since parsing each takes time
        current_caller().limits.check("messages", len(data["messages"]), "messages")
    body = ChatBody.parse(data)
    if body.top_logprobs and not body.logprobs:
        raise invalid("top_logprobs", "needs logprobs to be true")
    paths["logprobs"] = "top_logprobs"
    messages = [_parse_message(given, index, paths) for index, given in enumerate(body.messages)]
    fields = {
        "messages": messages,
        "continue_turn": _continues_last_message(body, messages),
        "logprobs": (body.top_logprobs or 0) if body.logprobs else None,
        **body.common_fields(data, paths),
        **_tool_fields(body, paths),
        **template_fields(data, body.reasoning_effort, paths),
    }
    return body, parse_request(GenerateRequest, fields)


class _FunctionCall(OpenObject):
    """The function that an earlier answer called, and its arguments."""

    name: str
    arguments: object = ""

    def arguments_text(self) -> str:
        if isinstance(self.arguments, str):
            return self.arguments
        # Some clients send the arguments back as the object that they parsed.
        return json.dumps(self.arguments, ensure_ascii=False)


class _ToolCall(OpenObject):
    """One entry of a message's `tool_calls`."""

    id: str = ""
    function: _FunctionCall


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


def _parse_message(given: Json, index: int, paths: FieldPaths) -> Json:
    path = f"messages.{index}"
    message = ChatMessage.parse(given, path)
    if message.audio:
        raise invalid(f"{path}.audio", "is not supported by this server; send a transcript")
    role = _ROLE_ALIASES.get(message.role, message.role)
    content = message.content
    if content is None and role in ("assistant", "tool"):
        content = message.refusal
    builder = MessageBuilder(role, path)
    builder.add_parts(parse_content(content, f"{path}.content"), f"{path}.content")
    builder.reasoning.append(message.reasoning_content or message.reasoning)
    for number, call in enumerate(message.tool_calls):
        call_path = f"{path}.tool_calls.{number}"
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
    functions = list(body.functions)
    paths["tools"] = "functions" if functions else "tools"
    for index, tool in enumerate(body.tools):
        if tool.get("type") not in ("function", None):
            raise invalid(
                f"tools.{index}.type", "only 'function' is supported; leave this tool out"
            )
        path = f"tools.{index}.function"
        paths[f"tools.{index}"] = path
        if tool.get("function") is None:
            raise invalid(path, "is required, and holds the name and the parameters")
        functions.append(Function.parse(tool["function"], path))
    if body.function_call is None:
        choice = tool_choice_fields(body.tool_choice, "tool_choice", paths)
    else:
        choice = tool_choice_fields(body.function_call, "function_call", paths)
    return {
        "tools": [dict(function) for function in functions],
        "parallel_tool_calls": body.parallel_tool_calls and not body.functions,
        **choice,
    }
