"""The Engine's events, as one message or as the events of a stream."""

import secrets
from collections.abc import Iterator
from contextlib import suppress

from pydantic_core import from_json

from booster_core import Answer, Event, Finished, Reasoning, Started, Text, ToolCallPart, Usage

from ._fields import Json
from ._requests import Call
from ._thinking import signature


def whole_message(call: Call, answer: Answer) -> Json:
    choice = answer.choices[0]
    content: list[Json] = []
    if choice.reasoning:
        shown, hidden = (choice.reasoning, "") if call.shows_thinking else ("", choice.reasoning)
        content.append({"type": "thinking", "thinking": shown, "signature": signature(hidden)})
    if choice.text:
        content.append({"type": "text", "text": choice.text})
    content += [
        {"type": "tool_use", "id": use.id, "name": use.name, "input": _input(use.arguments)}
        for use in choice.tool_calls
    ]
    return {
        **_head(call, answer.model, answer.dropped_messages),
        "content": [] if call.only_warms else content,
        **_ending(call, choice.reason, choice.stop, answer.usage),
        "usage": _usage(call, answer.usage),
    }


class MessageStream:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._index = -1
        self._open: Json | None = None
        self._hidden: list[str] = []

    def translate(self, event: Event) -> Iterator[Json]:
        match event:
            case Started():
                yield {"type": "message_start", "message": self._opening(event)}
            case Finished():
                yield from self._close()
                ending = _ending(self._call, event.reason, event.stop, event.usage)
                usage = _usage(self._call, event.usage)
                yield {"type": "message_delta", "delta": ending, "usage": usage}
                yield {"type": "message_stop"}
            case _ if self._call.only_warms:
                pass
            case Reasoning() if event.text:
                yield from self._enter({"type": "thinking", "thinking": "", "signature": ""})
                if self._call.shows_thinking:
                    yield self._delta("thinking_delta", thinking=event.text)
                else:
                    self._hidden.append(event.text)
            case Text() if event.text:
                yield from self._enter({"type": "text", "text": ""})
                yield self._delta("text_delta", text=event.text)
            case ToolCallPart():
                use = {"type": "tool_use", "id": event.id, "name": event.name, "input": {}}
                yield from self._enter(use)
                yield self._delta("input_json_delta", partial_json=event.arguments)

    def _opening(self, started: Started) -> Json:
        # How much of the prompt was cached is known at the end, whose counts replace these.
        usage = {"input_tokens": started.prompt_tokens, "output_tokens": 0}
        usage |= {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
        head = _head(self._call, started.model, started.dropped_messages)
        return head | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}

    def _enter(self, block: Json) -> Iterator[Json]:
        if block != self._open:
            yield from self._close()
            self._open = block
            self._index += 1
            yield {"type": "content_block_start", "index": self._index, "content_block": block}

    def _close(self) -> Iterator[Json]:
        if self._open is None:
            return
        if self._open["type"] == "thinking":
            yield self._delta("signature_delta", signature=signature("".join(self._hidden)))
        yield {"type": "content_block_stop", "index": self._index}

    def _delta(self, kind: str, **fields: str) -> Json:
        delta = {"type": kind, **fields}
        return {"type": "content_block_delta", "index": self._index, "delta": delta}


def _head(call: Call, model: str, dropped_messages: int) -> Json:
    extras = {"dropped_messages": dropped_messages, "warnings": call.warnings}
    head = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
    return head | {"model": model} | {key: value for key, value in extras.items() if value}


def _input(arguments: str) -> object:
    """Of a call that was cut short, the values that are whole, as the SDK has it from a stream."""
    with suppress(ValueError):
        return from_json(arguments, allow_partial=True)
    return {}


def _ending(call: Call, reason: str, stop: str | None, usage: Usage) -> Json:
    if call.only_warms:
        why = "max_tokens"
    elif reason == "length":
        had_tokens_left = usage.output_tokens < (call.request.max_tokens or 0)
        why = "model_context_window_exceeded" if had_tokens_left else "max_tokens"
    elif reason == "tool_calls":
        why = "tool_use"
    else:
        why = "stop_sequence" if stop else "end_turn"
    return {"stop_reason": why, "stop_sequence": stop if why == "stop_sequence" else None}


def _usage(call: Call, usage: Usage) -> Json:
    output, thinking = (0, 0) if call.only_warms else (usage.output_tokens, usage.reasoning_tokens)
    return {
        # Clients add the three counts up to know how full the context is.
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": output,
        "output_tokens_details": {"thinking_tokens": thinking},
    }
