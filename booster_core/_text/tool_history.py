"""Prepares the tools, calls and results of a request for the prompt format."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

import pydantic_core

from .._contracts.conversation import Message, Tool, ToolCall
from .._contracts.errors import InvalidRequest
from .._contracts.validation import brief
from .tokenizer import Tokenizer


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    """A copy of a JSON value in which every string is changed, keys too."""
    if isinstance(value, dict):
        return {map_texts(change, key): map_texts(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def escape_tool(tool: Tool, tokenizer: Tokenizer) -> Tool:
    description, parameters = map_texts(tokenizer.escape, [tool.description, tool.parameters])
    return tool.model_copy(update={"description": description, "parameters": parameters})


def escape_calls(message: Message, index: int, tokenizer: Tokenizer) -> tuple[ToolCall, ...]:
    """The calls of the message with this index. Their arguments must be JSON objects."""
    calls = []
    for number, call in enumerate(message.tool_calls):
        try:
            arguments = pydantic_core.from_json(call.arguments.strip() or "{}", allow_inf_nan=False)
        except (ValueError, TypeError):
            arguments = None
        if not isinstance(arguments, dict):
            field = f"messages.{index}.tool_calls.{number}.arguments"
            problem = f"should be a JSON object, not {brief(call.arguments)}"
            raise InvalidRequest(f"{field}: {problem}; leave out a call that was cut short", field)
        name, call_id, arguments = map_texts(tokenizer.escape, [call.name, call.id, arguments])
        text = json.dumps(arguments, ensure_ascii=False)
        calls.append(ToolCall.model_construct(name=name, id=call_id, arguments=text))
    return tuple(calls)


def link_results(messages: Sequence[Message]) -> list[Message]:
    """Give each call an id, and each result the id and the name of its call.

    Results are put in the order of their calls, since most templates show no ids. A system message
    that stands among the results goes after them.
    """
    linked: list[Message] = []
    calls: list[ToolCall] = []
    results: list[Message] = []
    systems: list[Message] = []
    given_ids: set[str] = set()
    for index, message in enumerate(messages):
        if message.role == "tool":
            all_have_ids = given_ids and "" not in given_ids
            if all_have_ids and message.tool_call_id and message.tool_call_id not in given_ids:
                field = f"messages.{index}.tool_call_id"
                problem = f"the message before has no call {brief(message.tool_call_id)}"
                advice = "put results right after their calls"
                raise InvalidRequest(f"{field}: {problem}; {advice}", field)
            results.append(message)
        elif message.role == "system" and calls:
            systems.append(message)
        else:
            linked += _in_call_order(calls, results) + systems
            results, systems = [], []
            given_ids = {call.id for call in message.tool_calls}
            calls = [
                call if call.id else call.model_copy(update={"id": f"call_{index}_{number}"})
                for number, call in enumerate(message.tool_calls)
            ]
            if calls:
                message = message.model_copy(update={"tool_calls": tuple(calls)})
            linked.append(message)
    return linked + _in_call_order(calls, results) + systems


def _in_call_order(calls: Sequence[ToolCall], results: Sequence[Message]) -> list[Message]:
    """Match results to calls by id, else by name, else by order. Those left over come last."""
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
