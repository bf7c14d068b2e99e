"""Prepares the tools, calls and results of a request for the prompt format."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

import pydantic_core

from .._contracts.conversation import Message, Tool, ToolCall
from .tokenizer import Tokenizer


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    """A copy of a JSON value in which every string is changed, keys too."""
    if isinstance(value, dict):
        return {map_texts(change, key): map_texts(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def escape_tool(tool: Tool, tokenizer: Tokenizer) -> Tool:
    """The tool as a prompt format gets it. No template knows a tool that is not a function."""
    tool = tool.as_function()
    description, parameters = map_texts(tokenizer.escape, [tool.description, tool.parameters])
    return tool.model_copy(update={"description": description, "parameters": parameters})


def escape_call(call: ToolCall, tokenizer: Tokenizer) -> ToolCall:
    fields = [call.name, call.id, _arguments_as_object(call.arguments)]
    name, call_id, arguments = map_texts(tokenizer.escape, fields)
    text = json.dumps(arguments, ensure_ascii=False)
    return ToolCall.model_construct(name=name, id=call_id, arguments=text)


def _arguments_as_object(text: str) -> dict[str, Any]:
    """Templates need an object, but clients also replay calls that were cut short or malformed.

    A call that was cut short keeps what it had by then. Any other text becomes one argument.
    """
    value: Any = text.strip() or "{}"
    for _ in range(2):  # some clients encode the arguments twice
        try:
            value = pydantic_core.from_json(
                value, allow_inf_nan=False, allow_partial="trailing-strings"
            )
        except (ValueError, TypeError):
            break
        if isinstance(value, dict | None):
            return value or {}
    return {"input": text}


def link_results(messages: Sequence[Message]) -> list[Message]:
    """Give each call an id, and each result the id and the name of its call.

    Results are put in the order of their calls, since most templates show no ids. A system message
    that stands among the results goes after them.
    """
    linked: list[Message] = []
    calls: list[ToolCall] = []
    results: list[Message] = []
    systems: list[Message] = []
    tool_of_call: dict[str, str] = {}
    has_ids = True
    for index, message in enumerate(messages):
        if message.role == "tool":
            if not message.name and message.tool_call_id in tool_of_call:
                message = message.model_copy(update={"name": tool_of_call[message.tool_call_id]})
            results.append(message)
        elif message.role == "system" and calls:
            systems.append(message)
        else:
            linked += _in_call_order(calls, results, has_ids=has_ids) + systems
            results, systems = [], []
            has_ids = all(call.id for call in message.tool_calls)
            tool_of_call |= {call.id: call.name for call in message.tool_calls if call.id}
            calls = [
                call if call.id else call.model_copy(update={"id": f"call_{index}_{number}"})
                for number, call in enumerate(message.tool_calls)
            ]
            if calls:
                message = message.model_copy(update={"tool_calls": tuple(calls)})
            linked.append(message)
    return linked + _in_call_order(calls, results, has_ids=has_ids) + systems


def _in_call_order(
    calls: Sequence[ToolCall], results: Sequence[Message], *, has_ids: bool
) -> list[Message]:
    """Match results to calls by id, else by name, else by order. Those left over come last.

    If the client gave every call an id, a result with another id is left over. Its call is in an
    earlier turn, or the client has trimmed it away.
    """
    if not results:
        return []
    index_by_id: dict[str, int] = {}
    indexes_by_name: dict[str | None, deque[int]] = defaultdict(deque)  # None lists every call
    for index, call in enumerate(calls):
        index_by_id.setdefault(call.id, index)
        indexes_by_name[call.name].append(index)
        indexes_by_name[None].append(index)
    matched: dict[int, Message] = {}
    without_id, left_over = [], []
    for result in results:
        if result.tool_call_id in index_by_id:
            matched[index_by_id.pop(result.tool_call_id)] = result
        elif result.tool_call_id and has_ids:
            left_over.append(result)
        else:
            without_id.append(result)
    for result in without_id:
        candidates = indexes_by_name[result.name] or indexes_by_name[None]
        while candidates and candidates[0] in matched:
            candidates.popleft()
        if candidates:
            matched[candidates.popleft()] = result
        else:
            left_over.append(result)
    return [
        result.model_copy(update={"tool_call_id": calls[index].id, "name": calls[index].name})
        for index, result in sorted(matched.items())
    ] + left_over
