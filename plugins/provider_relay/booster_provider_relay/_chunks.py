"""Reads the chunks of an upstream's stream as the Engine's events."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from booster_core import Event, Finished, GenerateRequest, Reasoning, Text, ToolCallPart, Usage

Json = dict[str, Any]


@dataclass
class _Choice:
    """What has come of one choice so far."""

    call: ToolCallPart | None = None
    """The first part of its latest call."""
    upstream_call: object = None
    """The `index` that the upstream gave that call."""
    has_arguments: bool = False
    finish_reason: str | None = None
    stop: str | None = None


class ChunkReader:
    """Reads one answer. A stream that is not OpenAI's raises a ValueError or a LookupError."""

    def __init__(self, request: GenerateRequest) -> None:
        self._stops = request.stop
        self._choices = {index: _Choice() for index in range(request.n)}
        self._usage: Json = {}
        self._pieces = 0
        self._sent_at = time.perf_counter()
        self._first_piece_at: float | None = None

    def read(self, chunk: Json) -> Iterator[Event]:
        self._usage = chunk.get("usage") or self._usage
        for given in chunk.get("choices") or ():
            index = given.get("index", 0)
            choice, delta = self._choices[index], given.get("delta") or {}
            events: list[Event] = []
            if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
                events.append(Reasoning(choice=index, text=str(reasoning)))
            if text := delta.get("content") or delta.get("refusal") or given.get("text"):
                events.append(Text(choice=index, text=str(text)))
            for call in delta.get("tool_calls") or ():
                events += self._read_call(index, call)
            if events:
                self._pieces += 1
                self._first_piece_at = self._first_piece_at or time.perf_counter()
            choice.finish_reason = given.get("finish_reason") or choice.finish_reason
            if given.get("stop_reason") in self._stops:  # only vLLM says which string it was
                choice.stop = given["stop_reason"]
            yield from events

    def finish(self) -> Iterator[Event]:
        """The usage comes last, and covers all choices. So the first choice gets all its output."""
        now = time.perf_counter()
        first_piece_at = self._first_piece_at or now
        usage = Usage(
            prompt_tokens=self._count("prompt_tokens"),
            cached_tokens=self._count("prompt_tokens_details", "cached_tokens"),
            output_tokens=self._count("completion_tokens") or self._pieces,
            reasoning_tokens=self._count("completion_tokens_details", "reasoning_tokens"),
            queue_s=0,
            prompt_s=first_piece_at - self._sent_at,
            output_s=now - first_piece_at,
        )
        for index, choice in self._choices.items():
            if choice.finish_reason not in ("stop", "length", "tool_calls", "eos"):
                raise ValueError(f"the answer ended with the reason {choice.finish_reason!r:.40}")
            if choice.finish_reason == "length":
                yield Finished(choice=index, reason="length", usage=usage)
            elif choice.call:
                yield from _closing(choice)
                yield Finished(choice=index, reason="tool_calls", usage=usage)
            else:
                yield Finished(choice=index, reason="stop", usage=usage, stop=choice.stop)
            usage = replace(usage, output_tokens=0, reasoning_tokens=0)

    def _read_call(self, index: int, given: Json) -> Iterator[ToolCallPart]:
        """Some servers give every call the index 0, so another id begins a call too."""
        choice, function = self._choices[index], given.get("function") or {}
        has_other_id = choice.call and given.get("id") not in (None, "", choice.call.id)
        if not choice.call or has_other_id or given.get("index") != choice.upstream_call:
            if not function.get("name"):
                raise ValueError("a tool call has no name, or two calls interleave")
            yield from _closing(choice)
            number = choice.call.index + 1 if choice.call else 0
            call_id = str(given.get("id") or f"call_{time.time_ns():x}_{number}")
            choice.call = ToolCallPart(
                choice=index, index=number, id=call_id, name=str(function["name"]), arguments=""
            )
            choice.upstream_call, choice.has_arguments = given.get("index"), False
            yield choice.call
        if arguments := function.get("arguments"):
            if not isinstance(arguments, str):
                raise ValueError("a tool call's arguments are not a string")
            choice.has_arguments = True
            yield replace(choice.call, arguments=arguments)

    def _count(self, *path: str) -> int:
        value: Any = self._usage
        for key in path:
            value = (value or {}).get(key)
        return max(int(value or 0), 0)


def _closing(choice: _Choice) -> Iterator[ToolCallPart]:
    """A call of a tool without parameters may come with no arguments at all."""
    if choice.call and not choice.has_arguments:
        yield replace(choice.call, arguments="{}")
