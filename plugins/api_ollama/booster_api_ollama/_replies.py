"""The Engine's events, as the lines of chat and generate or as one object."""

import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from itertools import groupby

from pydantic_core import to_json

from booster_core import (
    Answer,
    Event,
    Finished,
    Logprob,
    Reasoning,
    Started,
    Text,
    ToolCallPart,
    offload,
)

from ._requests import Question
from ._tools import written_call
from ._wire import Json, nanoseconds, timestamp


class Reply:
    def __init__(self, body: Question, model: str, began: float) -> None:
        self._body = body
        self._model = model
        self._began = began

    async def lines(self, events: AsyncGenerator[Event, None]) -> AsyncGenerator[Json | None, None]:
        held: list[ToolCallPart] = []  # the protocol has no part of a call
        async with aclosing(events):
            async for event in events:
                match event:
                    case Started():
                        started = event
                        yield None
                    case Reasoning():
                        yield self.part(thinking=event.text)
                    case Text():
                        yield self.part(event.text) | _logprobs(event.logprobs)
                    case ToolCallPart() if held and held[0].index != event.index:
                        yield self.part(tool_calls=list(_calls(held)))
                        held = [event]
                    case ToolCallPart():
                        held.append(event)
                    case Finished():
                        if calls := list(_calls(held)):
                            yield self.part(tool_calls=calls)
                        yield self.part() | await self._ending(started, event)

    async def whole(self, events: AsyncGenerator[Event, None]) -> Json:
        seen: list[Event] = []
        logprobs: list[bytes] = []  # as objects, they would make each garbage collection slow
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Text) and event.logprobs:
                    logprobs += map(to_json, _logprobs(event.logprobs)["logprobs"])
                    event = replace(event, logprobs=())
                seen.append(event)
        started = next(event for event in seen if isinstance(event, Started))
        finished = next(event for event in seen if isinstance(event, Finished))
        choice = Answer.gather(seen).choices[0]
        calls = list(_calls([event for event in seen if isinstance(event, ToolCallPart)]))
        part = self.part(choice.text, thinking=choice.reasoning, tool_calls=calls)
        ending = await self._ending(started, finished)
        return part | ending | ({"logprobs": logprobs} if logprobs else {})

    def part(self, text: str = "", **beside: object) -> Json:
        """With nothing in it, it is what keeps a stream alive."""
        head = {"model": self._model, "created_at": timestamp(time.time())}
        beside = {key: value for key, value in beside.items() if value}
        return head | self._body.answer_fields(text, beside) | {"done": False}

    async def _ending(self, started: Started, finished: Finished) -> Json:
        usage = finished.usage
        extras = {
            "context": finished.tokens,
            "dropped_messages": started.dropped_messages,
            "warnings": (await offload(self._body.parameters)).warnings,
        }
        return {
            "done": True,
            "done_reason": "length" if finished.reason == "length" else "stop",
            **{key: value for key, value in extras.items() if value},
            "total_duration": nanoseconds(time.perf_counter() - self._began),
            "load_duration": nanoseconds(started.load_s),
            "prompt_eval_count": usage.prompt_tokens,
            "prompt_eval_cached_count": usage.cached_tokens,
            "prompt_eval_duration": nanoseconds(usage.prompt_s),
            "eval_count": usage.output_tokens,
            "eval_duration": nanoseconds(usage.output_s),
        }


def _calls(parts: Sequence[ToolCallPart]) -> Iterator[Json]:
    for _, same in groupby(parts, lambda part: part.index):
        if call := written_call(list(same)):
            yield call


def _logprobs(logprobs: Sequence[Logprob], key: str = "logprobs") -> Json:
    entries = [
        {
            "token": one.piece.decode(errors="replace"),
            "logprob": max(one.logprob, -9999.0),  # JSON has no infinity
            "bytes": list(one.piece),
            **_logprobs(one.top, "top_logprobs"),
        }
        for one in logprobs
    ]
    return {key: entries} if entries else {}
