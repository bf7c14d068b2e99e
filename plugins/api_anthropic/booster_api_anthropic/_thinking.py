"""Anthropic calls reasoning "thinking". Clients ask for it, send it back, and have it cleared."""

import base64
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from booster_core import Message, report_ignored

from ._parsing import ClosedObject, Count, Json, OpenObject, parse, string_field

# Clients store signatures. Base64 has no colon, so a later format can begin with `booster:2:`.
_SIGNATURE_PREFIX = "booster:"


class Thinking(ClosedObject):
    """The body's `thinking`."""

    without_effect = ("block_binding",)

    type: Literal["enabled", "adaptive", "disabled"]
    budget_tokens: Count | None = Field(default=None, ge=1)
    display: Literal["summarized", "omitted", "updates", "titles"] = "summarized"


class _ContextManagement(ClosedObject):
    """The body's `context_management`."""

    edits: list[Any] = Field(default_factory=list, max_length=16)


class _Edit(OpenObject):
    """One entry of `context_management.edits`."""

    type: Literal["clear_thinking_20251015"]
    keep: Any = Field(default={"type": "thinking_turns"})


class _Keep(ClosedObject):
    """How many of the latest assistant turns keep their thinking."""

    type: Literal["all", "thinking_turns"]
    value: Count = Field(default=1, ge=1)


def signature(hidden: str) -> str:
    """A signature proves nothing here. It carries hidden reasoning over to the next request."""
    return _SIGNATURE_PREFIX + base64.b64encode(hidden.encode()).decode()


def reasoning_of(data: Json, path: str) -> str:
    """The reasoning in a `thinking` block of an earlier answer."""
    shown = string_field(data, path, "thinking", default="")
    signed = string_field(data, path, "signature", default="")
    if shown or not signed.startswith(_SIGNATURE_PREFIX):
        return shown
    try:
        return base64.b64decode(signed.removeprefix(_SIGNATURE_PREFIX), validate=True).decode()
    except ValueError:
        report_ignored([f"{path}.signature"])  # a refusal would block the conversation for ever
        return ""


def clear_old_thinking(messages: Sequence[Message], management: Json) -> Sequence[Message]:
    """Return the messages without the reasoning that `context_management` asks to clear."""
    for index, data in enumerate(parse(_ContextManagement, management, "context_management").edits):
        path = f"context_management.edits.{index}"
        given = parse(_Edit, data, path).keep
        keep = parse(_Keep, {"type": "all"} if given == "all" else given, f"{path}.keep")
        if keep.type != "all":
            messages = _keep_latest_thinking(messages, keep.value)
    return messages


def _keep_latest_thinking(messages: Sequence[Message], turns: int) -> list[Message]:
    """An assistant's turn lasts until the next user message, so it spans its tools' results."""
    kept = []
    is_turn_counted = False
    for message in reversed(messages):
        if message.role == "user":
            is_turn_counted = False
        elif message.reasoning and not is_turn_counted:
            turns -= 1
            is_turn_counted = True
        is_old = message.reasoning and turns < 0
        kept.append(message.model_copy(update={"reasoning": ""}) if is_old else message)
    return kept[::-1]
