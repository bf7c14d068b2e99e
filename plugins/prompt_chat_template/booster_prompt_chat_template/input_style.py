"""Turns messages and tools into the variables of a template, in the style that it expects."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from booster_core import Message, Tool, ToolCall
from booster_core._text.tokenizer import IMAGE
from booster_core._text.tool_history import map_texts
from booster_grammar_llguidance.sloppy_schemas import repaired

from .schema_prose import describe_limits

Json = dict[str, Any]
SchemaRepair = Callable[[Json], Json]
"""Rewrites a node of a schema on which a template fails. Calls are still held to the original."""
ReasoningPlace = Literal[
    "reasoning_content", "thinking", "reasoning", "thought", "tool_plan", "part", "block"
]
"""A field of the message, a part of its content (Ministral), or a block in it (Apertus)."""
REASONING_PLACES: tuple[ReasoningPlace, ...] = get_args(ReasoningPlace)


@dataclass(frozen=True)
class InputStyle:
    """The points on which templates disagree about their input. The defaults suit most."""

    wants_parts: bool = False
    """Content must be a list of parts, even where it is only text."""
    image: str | None = None
    """What the template writes for an image part, if it takes those."""
    wants_tool_list: bool = False
    """The template fails on None where there are no tools."""
    schema_repairs: tuple[SchemaRepair, ...] = ()
    hides_limits: bool = False
    """The template shows only some keywords of a schema, so the description must give the rest."""
    reasoning_place: ReasoningPlace = "reasoning_content"
    reasoning_place_with_calls: ReasoningPlace = "reasoning_content"
    wants_empty_reasoning: bool = False
    """The template fails on a turn that has no field for reasoning."""
    arguments_as_text: bool = False
    no_text_as_none: bool = False
    """A turn that has only calls must have None for its content."""
    ids: Literal["as given", "nine characters", "name and number"] = "as given"
    doubles_backslashes: bool = False
    """The template puts Python's quotes around an argument and escapes nothing."""

    def tools(self, tools: Sequence[Tool]) -> list[Json] | None:
        described = [map_texts(_keeping_marks, self._tool(tool)) for tool in tools]
        return described if described or self.wants_tool_list else None

    def messages(self, messages: Sequence[Message]) -> list[Json]:
        described = []
        ids: dict[str, str] = {}
        for message in messages:
            if message.tool_calls:
                ids = {call.id: self._id(call, at) for at, call in enumerate(message.tool_calls)}
            optional = {
                "name": message.name,
                "tool_calls": [self._call(call, ids[call.id]) for call in message.tool_calls],
                "tool_call_id": ids.get(message.tool_call_id, message.tool_call_id),
            }
            fields = {"role": message.role, "content": self._content(message)}
            if message.role == "assistant":
                fields |= self._reasoning(message, fields["content"])
            described.append(fields | {key: value for key, value in optional.items() if value})
        return described

    def _tool(self, tool: Tool) -> Json:
        parameters = repaired(tool.parameters) or {"type": "object", "properties": {}}
        lines = [tool.description, *(describe_limits(parameters) if self.hides_limits else ())]
        description = "\n".join(filter(None, lines))
        for repair in self.schema_repairs:
            parameters = _with_repair(parameters, repair)
        function = {"name": tool.name, "description": description, "parameters": parameters}
        return {"type": "function", "function": function}

    def _content(self, message: Message) -> str | list[Json] | None:
        if self.no_text_as_none and message.tool_calls and not message.content:
            return None
        if not (self.wants_parts or (self.image and message.images and message.role == "user")):
            return message.content
        parts: list[Json] = []
        first, *after_images = message.content.split(IMAGE)
        if first or not message.images:
            parts.append({"type": "text", "text": first})
        for text in after_images:  # the core's placeholder shows where the template's own ends
            parts += [{"type": "image"}, {"type": "text", "text": IMAGE + text}]
        return parts

    def _reasoning(self, message: Message, content: object) -> Json:
        """The fields that a turn's reasoning adds or replaces."""
        place = self.reasoning_place_with_calls if message.tool_calls else self.reasoning_place
        reasoning, text = message.reasoning, message.content
        if place == "block":  # such a template wants blocks in all turns or in none
            blocks = [{"type": "thoughts", "text": reasoning}] if reasoning else []
            return {"content": {"blocks": [*blocks, {"type": "response", "text": text}]}}
        if place == "part" and reasoning:
            parts = content if isinstance(content, list) else [{"type": "text", "text": text}]
            return {"content": [{"type": "thinking", "thinking": reasoning}, *parts]}
        return {place: reasoning} if reasoning or self.wants_empty_reasoning else {}

    def _call(self, call: ToolCall, call_id: str) -> Json:
        arguments = json.loads(call.arguments)
        if self.doubles_backslashes:
            arguments = {
                key: value.replace("\\", "\\\\") if isinstance(value, str) else value
                for key, value in arguments.items()
            }
        written = call.arguments if self.arguments_as_text else map_texts(_keeping_marks, arguments)
        function = {"name": call.name, "arguments": written}
        return {"id": call_id, "type": "function", "function": function}

    def _id(self, call: ToolCall, number: int) -> str:
        if self.ids == "name and number":
            return f"functions.{call.name}:{number}"
        if self.ids == "as given" or re.fullmatch("[A-Za-z0-9]{9}", call.id):
            return call.id
        return hashlib.sha256(call.id.encode(errors="surrogatepass")).hexdigest()[:9]


class _MarkedText(str):
    """A string whose repr keeps the tokenizer's invisible marks, as some templates print lists."""

    __slots__ = ()

    def __repr__(self) -> str:
        return re.sub(
            r"\\(?:u(fdd[0-2])|.)",
            lambda escape: chr(int(escape[1], 16)) if escape[1] else escape[0],
            super().__repr__(),
        )


def _keeping_marks(text: str) -> str:
    return text if text.isascii() else _MarkedText(text)


def _with_repair(value: Any, repair: SchemaRepair) -> Any:
    """The value, with every object in it repaired."""
    if isinstance(value, list):
        return [_with_repair(item, repair) for item in value]
    if isinstance(value, dict):
        return repair({key: _with_repair(item, repair) for key, item in value.items()})
    return value


def _type_lists_as_unions(node: Json) -> Json:
    if isinstance(node.get("type"), list):
        node["anyOf"] = [{"type": kind} for kind in node.pop("type")]
    return node


def _defaults_as_text(node: Json) -> Json:
    has_choices = any(isinstance(node.get(key), list) for key in ("enum", "oneOf"))
    if has_choices and not isinstance(node.get("default", ""), str):
        node["default"] = json.dumps(node["default"], ensure_ascii=False)
    return node


def _with_descriptions(node: Json) -> Json:
    if node.get("type") == "object" and isinstance(node.get("properties"), dict):
        for member in node["properties"].values():
            if isinstance(member, dict):
                member.setdefault("description", "")
    return node


def _with_additional_properties(node: Json) -> Json:
    if node.get("type") == "object" and "description" in node:
        node.setdefault("additionalProperties", {})
    return node


SCHEMA_REPAIRS: list[tuple[SchemaRepair, Json]] = [
    (_with_descriptions, {"type": "string"}),
    (_type_lists_as_unions, {"type": ["string", "null"], "description": "Any."}),
    (_defaults_as_text, {"type": "integer", "enum": [1], "default": 1, "description": "Any."}),
    (_with_additional_properties, {"type": "object", "description": "Any."}),
]
"""Each repair, and the schema of an argument on which a template fails if it needs that repair."""
