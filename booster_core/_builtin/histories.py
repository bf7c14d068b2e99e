"""Rewords conversations and tools for chat templates that would refuse them as they are."""

from collections.abc import Sequence
from typing import Any

from .._contracts.conversation import Message


def one_call_at_a_time(messages: Sequence[Message]) -> list[Message]:
    """Parallel calls in a history, as turns that each have one call and its result."""
    turns: list[Message] = []
    waiting: dict[str, Message] = {}
    for message in messages:
        if message.role != "tool":
            turns += waiting.values()
            waiting = {
                call.id: Message(role="assistant", content="", tool_calls=(call,))
                for call in message.tool_calls[1:]
            }
            message = message.model_copy(update={"tool_calls": message.tool_calls[:1]})
        elif message.tool_call_id in waiting:
            turns.append(waiting.pop(message.tool_call_id))
        turns.append(message)
    return [*turns, *waiting.values()]


def user_text_in_results(messages: Sequence[Message]) -> list[Message]:
    """What a user says right after a tool's result goes at the end of that result."""
    joined: list[Message] = []
    for message in messages:
        if message.role == "user" and joined and (last := joined[-1]).role == "tool":
            text, images = f"{last.content}\n\n{message.content}", last.images + message.images
            joined[-1] = last.model_copy(update={"content": text, "images": images})
        else:
            joined.append(message)
    return joined


def with_single_types(value: Any) -> Any:
    """Each list of types as an `anyOf`."""
    if isinstance(value, list):
        return list(map(with_single_types, value))
    if not isinstance(value, dict):
        return value
    node = {key: with_single_types(item) for key, item in value.items()}
    if isinstance(node.get("type"), list):
        node["anyOf"] = [{"type": kind} for kind in node.pop("type")]
    return node
