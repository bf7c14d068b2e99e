"""Thinking: how it is asked for, signed, sent back and cleared."""

import base64
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from booster_core import Message

from ._fields import Fields, Json, Settings, read, refusal

# Clients store signatures. This is version 1; base64 has no colon, so `booster:2:` is free.
_SIGNED = "booster:"


class Thinking(Settings):
    without_effect = ("block_binding",)

    type: Literal["enabled", "adaptive", "disabled"]
    budget_tokens: int | None = Field(default=None, ge=1)
    display: Literal["summarized", "omitted", "updates", "titles"] = "summarized"


class _Block(Fields):
    thinking: str = ""
    signature: str = ""


class _Management(Settings):
    edits: list[Any] = Field(default_factory=list, max_length=16)


class _Edit(Fields):
    type: Literal["clear_thinking_20251015"]
    keep: Any = Field(default={"type": "thinking_turns"})


class _Keep(Settings):
    type: Literal["all", "thinking_turns"]
    value: int = Field(default=1, ge=1)


def signature(hidden: str) -> str:
    """It proves nothing. It carries reasoning that was not shown, for the next request."""
    return _SIGNED + base64.b64encode(hidden.encode()).decode()


def reasoning_of(data: Json, where: str) -> str:
    block = read(_Block, data, where)
    if block.thinking or not block.signature.startswith(_SIGNED):
        return block.thinking
    try:
        return base64.b64decode(block.signature.removeprefix(_SIGNED), validate=True).decode()
    except ValueError:
        raise refusal(f"{where}.signature", "is damaged; send it back unchanged") from None


def cleared(messages: Sequence[Message], management: Json) -> Sequence[Message]:
    """The messages, less the reasoning that `context_management` asks to clear."""
    for at, data in enumerate(read(_Management, management, "context_management").edits):
        where = f"context_management.edits.{at}"
        given = read(_Edit, data, where).keep
        keep = read(_Keep, {"type": "all"} if given == "all" else given, f"{where}.keep")
        if keep.type != "all":
            messages = _keeping(messages, keep.value)
    return messages


def _keeping(messages: Sequence[Message], turns: int) -> list[Message]:
    """One turn of the assistant's goes on through its tools' results."""
    kept, counted = [], False
    for message in reversed(messages):
        if message.role == "user":
            counted = False
        elif message.reasoning and not counted:
            turns, counted = turns - 1, True
        old = message.reasoning and turns < 0
        kept.append(message.model_copy(update={"reasoning": ""}) if old else message)
    return kept[::-1]
