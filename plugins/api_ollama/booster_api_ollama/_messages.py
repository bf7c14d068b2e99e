"""A chat's messages and images, as the Engine's."""

import json
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field

from booster_core import Image, InvalidRequest, Message, ToolCall, current_caller, parse_request

from ._wire import Body, Json


class _Function(Body):
    name: str
    arguments: Json = Field(default_factory=dict)


class _Call(Body):
    id: str = ""
    function: _Function


class MessageBody(Body):
    role: str
    content: str = ""
    thinking: str = ""
    images: list[str] = Field(default=[], fail_fast=True)
    tool_calls: list[_Call] = Field(default=[], fail_fast=True)
    tool_name: str = ""
    tool_call_id: str = ""


def _counted(given: object) -> object:
    if isinstance(given, list):
        current_caller().limits.check("messages", len(given), "messages")
    return given


MessageBodies = Annotated[list[MessageBody], Field(fail_fast=True), BeforeValidator(_counted)]


def read_messages(bodies: Sequence[MessageBody]) -> list[Message]:
    messages = []
    for at, body in enumerate(bodies):
        where = f"messages.{at}"
        fields = {
            "role": body.role.lower(),
            "content": body.content,
            "name": body.tool_name or None,
            "images": read_images(body.images, f"{where}.images"),
            "reasoning": body.thinking,
            "tool_calls": [_tool_call(call) for call in body.tool_calls],
            "tool_call_id": body.tool_call_id,
        }
        messages.append(parse_request(Message, fields, where))
    return messages


def read_images(encoded: Sequence[str], where: str) -> tuple[Image, ...]:
    images = []
    for at, data in enumerate(encoded):
        try:
            images.append(parse_request(Image, {"data": data}))
        except InvalidRequest as error:
            raise InvalidRequest(f"{where}.{at}: {error.problem}", f"{where}.{at}") from None
    return tuple(images)


def _tool_call(call: _Call) -> ToolCall:
    arguments = json.dumps(call.function.arguments, ensure_ascii=False)
    return ToolCall(id=call.id, name=call.function.name, arguments=arguments)
