"""A request's `input`, as items in the one form in which they are stored and listed."""

import json
from typing import Literal

from pydantic import Field

from booster_core import current_caller

from .._bodies import Json, Wire, invalid, present, read_part
from .._turn import MAX_PARTS, read_parts


class _Item(Wire):
    status: str = "completed"


class Message(_Item):
    role: Literal["user", "assistant", "system", "developer"]
    content: object


class _Text(Wire):
    text: str


class Reasoning(_Item):
    summary: list[_Text] = Field(default=[], max_length=MAX_PARTS, fail_fast=True)
    content: list[_Text] = Field(default=[], max_length=MAX_PARTS, fail_fast=True)


class Call(_Item):
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str = ""
    input: str | None = None
    """A custom tool's, in place of arguments."""


class Output(_Item):
    call_id: str
    output: object


class Reference(Wire):
    id: str


def read_items(given: object) -> list[Json]:
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    if not isinstance(given, list):
        raise invalid("input", "should be a string or a list of items")
    current_caller().limits.check("messages", len(given), "input")
    return [_item(item, f"input.{at}") for at, item in enumerate(given)]


def _item(item: object, where: str) -> Json:
    if not isinstance(item, dict):
        raise invalid(where, 'should look like {"role": "user", "content": "..."}')
    kind = item.get("type") or ("item_reference" if [*present(item)] == ["id"] else "message")
    match kind:
        case "message":
            return _message(read_part(Message, item, where), f"{where}.content")
        case "reasoning":
            thought = read_part(Reasoning, item, where)
            summary = [{"type": "summary_text", "text": part.text} for part in thought.summary]
            content = [{"type": "reasoning_text", "text": part.text} for part in thought.content]
            return _head(kind, thought) | {"summary": summary, "content": content}
        case "function_call" | "custom_tool_call":
            call = read_part(Call, item, where)
            if call.input is not None:
                call.arguments = json.dumps({"input": call.input}, ensure_ascii=False)
            fields = call.model_dump(exclude={"input", "status"}, exclude_none=True)
            return _head("function_call", call) | fields
        case "function_call_output" | "custom_tool_call_output":
            result = read_part(Output, item, where)
            output = result.output
            output = output if isinstance(output, str) else read_parts(output, f"{where}.output")
            fields = {"call_id": result.call_id, "output": output}
            return _head("function_call_output", result) | fields
        case "item_reference":
            return {"type": kind, "id": read_part(Reference, item, where).id}
    problem = "only messages, reasoning, and function calls and outputs are supported"
    raise invalid(f"{where}.type", f"{problem}, not {str(kind)[:40]!r}; leave this item out")


def _message(message: Message, where: str) -> Json:
    parts = read_parts(message.content, where)
    if message.role != "user":
        for at, part in enumerate(parts):
            if "text" not in part:
                raise invalid(f"{where}.{at}", "only a user or a function can send an image")
    if message.role == "assistant":
        parts = [part | {"type": "output_text", "annotations": []} for part in parts]
    return _head("message", message) | {"role": message.role, "content": parts}


def _head(kind: str, item: _Item) -> Json:
    unfinished = item.status in ("in_progress", "incomplete")
    return {"type": kind, "status": "incomplete" if unfinished else "completed"}
