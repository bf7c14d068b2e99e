"""The Responses API sends a conversation as a list of items: messages, reasoning, calls, outputs.

`parse_items` brings a request's `input` into the one form in which items are stored and listed.
`items_to_messages` turns such items into the Engine's messages.
"""

import json
import re
from typing import Literal

from pydantic import Field

from booster_core import current_caller, report_ignored

from .._free_form import as_arguments
from .._messages import MAX_PARTS, MessageBuilder, last_question, parse_content
from .._parsing import FieldPaths, Json, OpenObject, invalid, without_nulls
from .._tools import MAX_TOOLS, qualified_name

_OUTPUTS = ("function_call_output", "custom_tool_call_output")
# A conversation that began with another provider has items of its tools, such as `web_search_call`.
_FOREIGN_ITEM = re.compile(r"\w{1,40}_(?:call|output)|mcp_\w{1,40}|compaction")


class _Item(OpenObject):
    """An item that has a status."""

    status: str = "completed"

    def normalized(self, kind: str, **fields: object) -> Json:
        is_unfinished = self.status in ("in_progress", "incomplete")
        return {"type": kind, "status": "incomplete" if is_unfinished else "completed", **fields}


class MessageItem(_Item):
    """An item of the type `message`."""

    role: Literal["user", "assistant", "system", "developer"]
    content: object


class _TextPart(OpenObject):
    """One part of a reasoning item's text."""

    text: str


class ReasoningItem(_Item):
    """An item of the type `reasoning`."""

    summary: list[_TextPart] = Field(default=[], max_length=MAX_PARTS, fail_fast=True)
    content: list[_TextPart] = Field(default=[], max_length=MAX_PARTS, fail_fast=True)


class CallItem(_Item):
    """A call of a function, which has `arguments`, or of a custom tool, which has `input`."""

    call_id: str
    name: str = ""
    namespace: str | None = None
    arguments: str = ""
    input: str = ""


class CallOutputItem(_Item):
    """The result of a call."""

    call_id: str
    output: object


class AdditionalTools(OpenObject):
    """Tools that are given in the input, and not in `tools`."""

    tools: list[Json] = Field(max_length=MAX_TOOLS, fail_fast=True)


class ItemReference(OpenObject):
    """The id of an item of a stored response."""

    id: str


def parse_items(given: object) -> list[Json]:
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    if not isinstance(given, list):
        raise invalid("input", "should be a string or a list of items")
    current_caller().limits.check("messages", len(given), "input")
    question = last_question(given)
    return [
        _parse_item(item, f"input.{index}", is_replayed=index != question)
        for index, item in enumerate(given)
    ]


def _parse_item(item: object, path: str, *, is_replayed: bool) -> Json:
    if not isinstance(item, dict):
        raise invalid(path, 'should look like {"role": "user", "content": "..."}')
    kind = item.get("type")
    if not kind:
        kind = "item_reference" if without_nulls(item).keys() == {"id"} else "message"
    match kind:
        case "message":
            message = MessageItem.parse(item, path)
            parts = parse_content(message.content, f"{path}.content", is_replayed=is_replayed)
            for index, part in enumerate(parts):
                if "text" not in part and message.role != "user":
                    problem = "only a user or a function can send an image"
                    raise invalid(f"{path}.content.{index}", problem)
            if message.role == "assistant":
                parts = [part | {"type": "output_text", "annotations": []} for part in parts]
            return message.normalized(kind, role=message.role, content=parts)
        case "reasoning":
            reasoning = ReasoningItem.parse(item, path)
            summary = [{"type": "summary_text", "text": part.text} for part in reasoning.summary]
            content = [{"type": "reasoning_text", "text": part.text} for part in reasoning.content]
            return reasoning.normalized(kind, summary=summary, content=content)
        case "function_call" | "custom_tool_call":
            call = CallItem.parse(item, path)
            unused = "input" if kind == "function_call" else "arguments"
            return call.normalized(
                kind, **call.model_dump(exclude={unused, "status"}, exclude_none=True)
            )
        case "function_call_output" | "custom_tool_call_output":
            result = CallOutputItem.parse(item, path)
            output = result.output
            if not isinstance(output, str):
                output = parse_content(output, f"{path}.output", is_replayed=True)
            return result.normalized(kind, call_id=result.call_id, output=output)
        case "additional_tools":
            tools = AdditionalTools.parse(item, path).tools
            return {"type": kind, "role": "developer", "tools": tools}
        case str() if _FOREIGN_ITEM.fullmatch(kind):
            return _foreign_item(kind, item, path)
        case "item_reference":
            return {"type": kind, "id": ItemReference.parse(item, path).id}
    problem = "only messages, reasoning, and function calls and outputs are supported"
    raise invalid(f"{path}.type", f"{problem}, not {str(kind)[:40]!r}; leave this item out")


def _foreign_item(kind: str, item: Json, path: str) -> Json:
    """Read an item of a type that Booster does not know.

    One with a `call_id` becomes a function call, or the output of one. Any other item is kept, but
    the model does not see it.
    """
    call_id = item.get("call_id")
    if not isinstance(call_id, str):
        report_ignored([path])
        return without_nulls(item) | {"status": "completed"}
    rest = {k: v for k, v in item.items() if k not in ("type", "id", "call_id", "status")}
    text = json.dumps(rest, ensure_ascii=False)
    shared = {"status": "completed", "call_id": call_id}
    if kind.endswith("_call"):
        return {
            "type": "function_call",
            **shared,
            "name": kind.removesuffix("_call"),
            "arguments": text,
        }
    return {"type": "function_call_output", **shared, "output": text}


def items_to_messages(
    instructions: str, history: list[Json], items: list[Json], paths: FieldPaths
) -> list[Json]:
    """Join neighbouring items of one role, since many chat templates need roles to alternate."""
    builders: list[MessageBuilder] = []

    def builder_for(role: str, path: str) -> MessageBuilder:
        if role == "tool" or not builders or builders[-1].role != role:
            builders.append(MessageBuilder(role, path))
        return builders[-1]

    if instructions:
        builder_for("system", "instructions").add_text(instructions)
    located = [(item, f"previous_response_id.{index}") for index, item in enumerate(history)]
    located += [(item, f"input.{index}") for index, item in enumerate(items)]
    answered = {item["call_id"] for item, _ in located if item["type"] in _OUTPUTS}
    for item, path in located:
        match item["type"]:
            case "message":
                role = item["role"]
                if role in ("system", "developer"):
                    # Templates refuse a late system message, and moving it to the start would
                    # invalidate the prefix cache. So a late one becomes the user's text.
                    role = "system" if not builders or builders[-1].role == "system" else "user"
                builder_for(role, path).add_parts(item["content"], f"{path}.content", "\n\n")
            case "reasoning":
                if parts := item["content"] or item["summary"]:
                    builder_for("assistant", path).reasoning += [part["text"] for part in parts]
            case "function_call" | "custom_tool_call":
                # A call that the token limit cut short was never made, unless it has an output.
                if item["status"] == "completed" or item["call_id"] in answered:
                    name = qualified_name(item.get("namespace"), item["name"])
                    builder = builder_for("assistant", path)
                    arguments = (
                        as_arguments(item["input"]) if "input" in item else item["arguments"]
                    )
                    builder.add_call(item["call_id"], name, arguments, path)
            case "function_call_output" | "custom_tool_call_output":
                builder = builder_for("tool", path)
                parts = parse_content(item["output"], f"{path}.output", is_replayed=True)
                builder.add_parts(parts, f"{path}.output")
                builder.extra["tool_call_id"] = item["call_id"]
                paths[f"messages.{len(builders) - 1}.tool_call_id"] = f"{path}.call_id"
    paths["messages"] = "input"
    return [builder.build(index, paths) for index, builder in enumerate(builders)]
