"""The attributes that `capture_text` adds: prompts and answers, in the conventions' JSON.

Each attribute has a budget of characters, so that a batch of spans stays small enough for a
collector. Text is cut before it becomes JSON, so the JSON is always whole.
"""

import json
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from booster_core import (
    EmbedRequest,
    Event,
    GenerateRequest,
    Message,
    Reasoning,
    RerankRequest,
    Text,
    ToolCallPart,
)

from ._attributes import Attributes

_Json = dict[str, Any]
# Each piece is charged for the JSON around it too, so that many empty ones also use a budget up.
_OVERHEAD_CHARACTERS = 32


class _Budget:
    """The characters that one attribute may still take."""

    def __init__(self, characters: int) -> None:
        self.left = characters

    def take(self, text: str) -> str:
        kept = cut(text, self.left)
        self.left = max(self.left - len(kept) - _OVERHEAD_CHARACTERS, 0)
        return kept

    def take_each(self, texts: Sequence[str]) -> list[str]:
        return [self.take(text) for text in texts if self.left]


def cut(text: str, characters: int) -> str:
    """The start of a text, without any lone surrogate, which OTLP could not encode."""
    return text[:characters].encode(errors="replace").decode()


def of_request(
    request: GenerateRequest | EmbedRequest | RerankRequest, characters: int
) -> Attributes:
    if isinstance(request, EmbedRequest):
        return {"booster.input.texts": _Budget(characters).take_each(request.texts)}
    if isinstance(request, RerankRequest):
        return {
            "booster.input.query": cut(request.query, characters),
            "booster.input.texts": _Budget(characters).take_each(request.documents),
        }
    attributes: Attributes = {}
    if request.stop:
        attributes["gen_ai.request.stop_sequences"] = _Budget(characters).take_each(request.stop)
    if request.tools:
        names = _Budget(characters).take_each([tool.name for tool in request.tools])
        tools = [{"type": "function", "name": name} for name in names]
        attributes["gen_ai.tool.definitions"] = _dump(tools)
    messages = request.messages or ()
    if request.prompt is not None:
        messages = (Message(role="user", content=request.prompt),)
    if messages:
        # The newest messages matter most, so they are first to take from the budget.
        budget = _Budget(characters)
        newest_first = [_message(message, budget) for message in reversed(messages) if budget.left]
        attributes["gen_ai.input.messages"] = _dump(newest_first[::-1])
    return attributes


def _message(message: Message, budget: _Budget) -> _Json:
    content = budget.take(message.content)
    parts: list[_Json] = []
    if message.reasoning:
        parts.append({"type": "reasoning", "content": budget.take(message.reasoning)})
    if message.role == "tool":
        call_id = budget.take(message.tool_call_id)
        parts.append({"type": "tool_call_response", "id": call_id, "response": content})
    elif content:
        parts.append({"type": "text", "content": content})
    for call in message.tool_calls:
        if budget.left:
            call_id, name = budget.take(call.id), budget.take(call.name)
            arguments = _parsed(budget.take(call.arguments))
            parts.append({"type": "tool_call", "id": call_id, "name": name, "arguments": arguments})
    return {"role": message.role, "parts": parts}


class Transcript:
    """Keeps the start of each choice's answer as it streams, even if the choice never finishes."""

    def __init__(self, choices: int, characters: int) -> None:
        self._room = [max(characters // choices, 1)] * choices
        self._parts: list[list[_Json]] = [[] for _ in range(choices)]

    def note(self, event: Event) -> None:
        match event:
            case Text():
                self._extend(event.choice, {"type": "text"}, "content", event.text)
            case Reasoning():
                self._extend(event.choice, {"type": "reasoning"}, "content", event.text)
            case ToolCallPart():
                call = {"type": "tool_call", "id": event.id, "name": event.name}
                self._extend(event.choice, call, "arguments", event.arguments)

    def attributes(self, finish_reasons: Sequence[str]) -> Attributes:
        messages = []
        for parts, reason in zip(self._parts, finish_reasons, strict=True):
            for part in parts:
                if "arguments" in part:
                    part["arguments"] = _parsed(part["arguments"])
            messages.append({"role": "assistant", "parts": parts, "finish_reason": reason})
        return {"gen_ai.output.messages": _dump(messages)}

    def _extend(self, choice: int, part: _Json, key: str, text: str) -> None:
        """Add `text` to the choice's last part if that is `part`, and else begin `part` with it."""
        if not self._room[choice]:
            return
        parts = self._parts[choice]
        continues = parts and part.items() <= parts[-1].items()
        if not continues:
            parts.append({**part, key: ""})
        kept = cut(text, self._room[choice])
        parts[-1][key] += kept
        self._room[choice] -= len(kept)


def _parsed(arguments: str) -> Any:
    """A tool call's arguments as an object, or as text if they are cut short or nested deeply."""
    try:
        return from_json(arguments, allow_inf_nan=False)
    except ValueError:
        return arguments


def _dump(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return cut(text, len(text))
