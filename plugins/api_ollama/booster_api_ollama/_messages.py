"""A chat's messages, images and tools become the Engine's here."""

import json
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from booster_core import Image, InvalidRequest, Message, ToolCall, current_caller, parse_request

from ._protocol import Json, OllamaObject


class _FunctionCall(OllamaObject):
    """The function that an earlier answer called, and its arguments."""

    name: str
    arguments: Json = Field(default_factory=dict)


class _Call(OllamaObject):
    """One entry of a message's `tool_calls`."""

    id: str = ""
    function: _FunctionCall


class MessageBody(OllamaObject):
    """One entry of `messages`."""

    role: str
    content: str = ""
    thinking: str = ""
    images: list[str] = Field(default=[], fail_fast=True)
    tool_calls: list[_Call] = Field(default=[], fail_fast=True)
    tool_name: str = ""
    tool_call_id: str = ""


def _check_count(given: object) -> object:
    if isinstance(given, list):
        current_caller().limits.check("messages", len(given), "messages")
    return given


MessageBodies = Annotated[list[MessageBody], Field(fail_fast=True), BeforeValidator(_check_count)]


def parse_messages(bodies: Sequence[MessageBody]) -> list[Message]:
    messages = []
    for index, body in enumerate(bodies):
        path = f"messages.{index}"
        fields = {
            "role": body.role.lower(),
            "content": body.content,
            "name": body.tool_name or None,
            "images": parse_images(body.images, f"{path}.images"),
            "reasoning": body.thinking,
            "tool_calls": [_tool_call(call) for call in body.tool_calls],
            "tool_call_id": body.tool_call_id,
        }
        messages.append(parse_request(Message, fields, path))
    return messages


def parse_images(encoded: Sequence[str], path: str) -> tuple[Image, ...]:
    images = []
    for index, data in enumerate(encoded):
        try:
            images.append(parse_request(Image, {"data": data}))
        except InvalidRequest as error:
            raise InvalidRequest(f"{path}.{index}: {error.problem}", f"{path}.{index}") from None
    return tuple(images)


def _tool_call(call: _Call) -> ToolCall:
    arguments = json.dumps(call.function.arguments, ensure_ascii=False)
    return ToolCall(id=call.id, name=call.function.name, arguments=arguments)


class _Function(OllamaObject):
    """A function that the model may call. Its fields are those of the Engine's Tool."""

    name: str
    description: str = ""
    parameters: Json = Field(default_factory=dict)
    strict: bool | None = None


class ToolBody(OllamaObject):
    """One entry of `tools`."""

    type: Literal["function", ""] = "function"
    function: _Function

    def engine_fields(self) -> Json:
        schema = _to_json_schema(self.function.parameters)
        if isinstance(properties := schema.get("properties"), dict):
            schema["properties"] = {
                name: _to_json_schema(one) if isinstance(one, dict) else one
                for name, one in properties.items()
            }
        return dict(self.function) | {"parameters": schema}


def _to_json_schema(schema: Json) -> Json:
    """Go clients write null or "" for what is unset, and the Python SDK a union as "a, b"."""
    schema = {k: v for k, v in schema.items() if v is not None or k in ("const", "default")}
    if schema.get("type") == "":
        del schema["type"]
    elif isinstance(kind := schema.get("type"), str) and "," in kind:
        schema["type"] = sorted(name.strip() for name in kind.split(","))
    return schema
