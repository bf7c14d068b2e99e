"""The `messages` of a chat completion."""

import json

from pydantic import Field

from .._bodies import Json, Names, Wire, invalid, present, read_part
from .._tools import MAX_TOOLS
from .._turn import Turn, read_parts

_ROLES = {"developer": "system", "function": "tool"}


class _Called(Wire):
    name: str
    arguments: object = ""

    @property
    def text(self) -> str:
        """Some clients send the arguments back as the object that they parsed."""
        given = self.arguments
        return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)


class _Call(Wire):
    id: str = ""
    function: _Called


class ChatMessage(Wire):
    role: str
    content: object = None
    name: str | None = None
    refusal: str = ""
    reasoning_content: str = ""
    reasoning: str = ""
    tool_calls: list[_Call] = Field(default=[], max_length=MAX_TOOLS, fail_fast=True)
    function_call: _Called | None = None
    tool_call_id: str | None = None
    audio: object = None


def read_message(given: Json, index: int, names: Names) -> Json:
    where = f"messages.{index}"
    message = read_part(ChatMessage, given, where)
    if message.audio:
        raise invalid(f"{where}.audio", "is not supported by this server; send a transcript")
    turn, content = Turn(_ROLES.get(message.role, message.role), where), message.content
    if content is None and turn.role in ("assistant", "tool"):
        content = message.refusal
    turn.add_parts(read_parts(content, f"{where}.content"), f"{where}.content")
    turn.reasoning.append(message.reasoning_content or message.reasoning)
    for at, call in enumerate(message.tool_calls):
        function = call.function
        turn.add_call(call.id, function.name, function.text, f"{where}.tool_calls.{at}.function")
        names[f"{where}.tool_calls.{at}.id"] = f"{where}.tool_calls.{at}.id"
    if (legacy := message.function_call) and not message.tool_calls:
        turn.add_call("", legacy.name, legacy.text, f"{where}.function_call")
    turn.more = present({"name": message.name, "tool_call_id": message.tool_call_id})
    return turn.message(index, names)
