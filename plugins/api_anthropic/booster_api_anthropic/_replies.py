"""The Engine's answer is written here, as one whole message or as the events of a stream."""

import secrets
from collections.abc import Iterator
from contextlib import suppress

from pydantic_core import from_json

from booster_core import Answer, Event, Finished, Reasoning, Started, Text, ToolCallPart, Usage

from ._parsing import Json
from ._request import ParsedRequest
from ._thinking import signature


def whole_message(parsed: ParsedRequest, answer: Answer) -> Json:
    choice = answer.choices[0]
    content: list[Json] = []
    if choice.reasoning:
        shown = choice.reasoning if parsed.shows_thinking else ""
        hidden = "" if parsed.shows_thinking else choice.reasoning
        content.append({"type": "thinking", "thinking": shown, "signature": signature(hidden)})
    if choice.text:
        content.append({"type": "text", "text": choice.text})
    content += [
        {"type": "tool_use", "id": use.id, "name": use.name, "input": _tool_input(use.arguments)}
        for use in choice.tool_calls
    ]
    return {
        **_head(parsed, answer.model, answer.dropped_messages),
        "content": [] if parsed.prefill_only else content,
        **_stop_fields(parsed, choice.reason, choice.stop, answer.usage),
        "usage": _usage(parsed, answer.usage),
    }


class MessageStream:
    """Turns the Engine's events into stream events, with one content block open at a time."""

    def __init__(self, parsed: ParsedRequest) -> None:
        self._parsed = parsed
        self._index = -1
        self._open_block: Json | None = None
        self._hidden_reasoning: list[str] = []

    def translate(self, event: Event) -> Iterator[Json]:
        match event:
            case Started():
                yield {"type": "message_start", "message": self._empty_message(event)}
            case Finished():
                yield from self._close_block()
                ending = _stop_fields(self._parsed, event.reason, event.stop, event.usage)
                usage = _usage(self._parsed, event.usage)
                yield {"type": "message_delta", "delta": ending, "usage": usage}
                yield {"type": "message_stop"}
            case _ if self._parsed.prefill_only:
                pass
            case Reasoning() if event.text:
                yield from self._switch_to({"type": "thinking", "thinking": "", "signature": ""})
                if self._parsed.shows_thinking:
                    yield self._delta("thinking_delta", thinking=event.text)
                else:
                    self._hidden_reasoning.append(event.text)
            case Text() if event.text:
                yield from self._switch_to({"type": "text", "text": ""})
                yield self._delta("text_delta", text=event.text)
            case ToolCallPart():
                use = {"type": "tool_use", "id": event.id, "name": event.name, "input": {}}
                yield from self._switch_to(use)
                yield self._delta("input_json_delta", partial_json=event.arguments)

    def _empty_message(self, started: Started) -> Json:
        # The cached part of the prompt is known only at the end, so `message_delta` corrects this.
        usage = {"input_tokens": started.prompt_tokens, "output_tokens": 0}
        usage |= {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
        head = _head(self._parsed, started.model, started.dropped_messages)
        return head | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}

    def _switch_to(self, block: Json) -> Iterator[Json]:
        if block != self._open_block:
            yield from self._close_block()
            self._open_block = block
            self._index += 1
            yield {"type": "content_block_start", "index": self._index, "content_block": block}

    def _close_block(self) -> Iterator[Json]:
        if self._open_block is None:
            return
        if self._open_block["type"] == "thinking":
            yield self._delta(
                "signature_delta", signature=signature("".join(self._hidden_reasoning))
            )
        yield {"type": "content_block_stop", "index": self._index}

    def _delta(self, kind: str, **fields: str) -> Json:
        delta = {"type": kind, **fields}
        return {"type": "content_block_delta", "index": self._index, "delta": delta}


def _head(parsed: ParsedRequest, model: str, dropped_messages: int) -> Json:
    extras = {"dropped_messages": dropped_messages, "warnings": parsed.warnings}
    head = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
    return head | {"model": model} | {key: value for key, value in extras.items() if value}


def _tool_input(arguments: str) -> object:
    """A call that was cut short keeps its complete values, as when the SDK parses a stream."""
    with suppress(ValueError):
        return from_json(arguments, allow_partial=True)
    return {}


def _stop_fields(parsed: ParsedRequest, reason: str, stop: str | None, usage: Usage) -> Json:
    if parsed.prefill_only:
        why = "max_tokens"
    elif reason == "length":
        had_tokens_left = usage.output_tokens < (parsed.request.max_tokens or 0)
        why = "model_context_window_exceeded" if had_tokens_left else "max_tokens"
    elif reason == "tool_calls":
        why = "tool_use"
    else:
        why = "stop_sequence" if stop else "end_turn"
    return {"stop_reason": why, "stop_sequence": stop if why == "stop_sequence" else None}


def _usage(parsed: ParsedRequest, usage: Usage) -> Json:
    thinking = 0 if parsed.prefill_only else usage.reasoning_tokens
    return {
        # Clients add the three counts up to know how full the context is.
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": 0 if parsed.prefill_only else usage.output_tokens,
        "output_tokens_details": {"thinking_tokens": thinking},
    }
