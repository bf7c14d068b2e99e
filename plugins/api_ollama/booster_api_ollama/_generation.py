"""This module serves `/api/chat` and `/api/generate`.

A stream is one JSON object per line. A whole answer has the same fields in a single object.
"""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from itertools import groupby

from pydantic_core import from_json, to_json
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    Answer,
    Engine,
    Event,
    Finished,
    InvalidRequest,
    Logprob,
    Reasoning,
    Started,
    Text,
    ToolCallPart,
    offload,
    parse_keep_alive,
)

from ._models.names import short_name
from ._protocol import (
    Json,
    large_response,
    model_lookup,
    nanoseconds,
    ndjson_response,
    timestamp,
    without_empty,
)
from ._requests import GenerationBody


async def generate(engine: Engine, body_type: type[GenerationBody], request: Request) -> Response:
    start_s = time.perf_counter()
    body = await body_type.read(request)
    name = short_name(body.model)
    with model_lookup(body.model):
        info = await engine.model(name)
        reply = Reply(body, body.model or info.name, start_s)
        body.refuse_unsupported()
        if body.is_empty:
            reason = await _load_or_unload(engine, name, body)
            return await large_response(reply.line() | {"done": True, "done_reason": reason})
        if body.think and not (await engine.describe(name)).reasons:
            # Clients look for these words.
            raise InvalidRequest(f'"{info.name}" does not support thinking; leave think out')
        try:
            events = engine.generate(await offload(body.engine_request, info))
            if body.stream:
                return await ndjson_response(reply.lines(events), heartbeat=reply.line)
            return await large_response(await reply.whole(events))
        except InvalidRequest as error:
            raise error.renamed(body.field_paths()) from None


async def _load_or_unload(engine: Engine, name: str, body: GenerationBody) -> str:
    seconds = parse_keep_alive(body.keep_alive)
    if seconds == 0:
        await engine.unload(name)
        return "unload"
    context = (await offload(body.parsed_options)).context
    await engine.load(name, context=context, keep_alive_s=seconds)
    return "load"


class Reply:
    """Writes the Engine's events as the answer to one request."""

    def __init__(self, body: GenerationBody, model: str, start_s: float) -> None:
        self._body = body
        self._model = model
        self._start_s = start_s

    async def lines(self, events: AsyncGenerator[Event, None]) -> AsyncGenerator[Json | None, None]:
        call_parts: list[ToolCallPart] = []  # held back, since Ollama streams only whole calls
        async with aclosing(events):
            async for event in events:
                match event:
                    case Started():
                        started = event
                        yield None  # sends the headers
                    case Reasoning():
                        yield self.line(thinking=event.text)
                    case Text():
                        yield self.line(event.text) | _logprobs_field(event.logprobs)
                    case ToolCallPart():
                        if call_parts and call_parts[0].index != event.index:
                            yield self.line(tool_calls=_whole_calls(call_parts))
                            call_parts.clear()
                        call_parts.append(event)
                    case Finished():
                        if calls := _whole_calls(call_parts):
                            yield self.line(tool_calls=calls)
                        yield self.line() | await self._final_fields(started, event)

    async def whole(self, events: AsyncGenerator[Event, None]) -> Json:
        gathered: list[Event] = []
        logprobs: list[bytes] = []  # encoded at once, since objects would slow garbage collection
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Text) and event.logprobs:
                    logprobs += map(to_json, _logprobs_field(event.logprobs)["logprobs"])
                    event = replace(event, logprobs=())
                gathered.append(event)
        started = next(event for event in gathered if isinstance(event, Started))
        finished = next(event for event in gathered if isinstance(event, Finished))
        choice = Answer.gather(gathered).choices[0]
        calls = _whole_calls([event for event in gathered if isinstance(event, ToolCallPart)])
        line = self.line(choice.text, thinking=choice.reasoning, tool_calls=calls)
        return line | await self._final_fields(started, finished) | without_empty(logprobs=logprobs)

    def line(self, text: str = "", **extra: object) -> Json:
        """One line of the stream. A line with no text is the heartbeat."""
        head = {"model": self._model, "created_at": timestamp(time.time())}
        return head | self._body.answer_fields(text, without_empty(**extra)) | {"done": False}

    async def _final_fields(self, started: Started, finished: Finished) -> Json:
        usage = finished.usage
        optional = without_empty(
            context=finished.tokens,
            dropped_messages=started.dropped_messages,
            warnings=(await offload(self._body.parsed_options)).warnings,
        )
        return {
            "done": True,
            "done_reason": "length" if finished.reason == "length" else "stop",
            **optional,
            "total_duration": nanoseconds(time.perf_counter() - self._start_s),
            "load_duration": nanoseconds(started.load_s),
            "prompt_eval_count": usage.prompt_tokens,
            "prompt_eval_cached_count": usage.cached_tokens,
            "prompt_eval_duration": nanoseconds(usage.prompt_s),
            "eval_count": usage.output_tokens,
            "eval_duration": nanoseconds(usage.output_s),
        }


def _whole_calls(parts: Sequence[ToolCallPart]) -> list[Json]:
    calls = []
    for index, group in groupby(parts, lambda part: part.index):
        pieces = list(group)
        try:
            arguments = from_json("".join(piece.arguments for piece in pieces))
        except ValueError:
            continue  # the token limit cut this call short, and clients run every call they get
        function = {"index": index, "name": pieces[0].name, "arguments": arguments}
        calls.append({"id": pieces[0].id, "function": function})
    return calls


def _logprobs_field(logprobs: Sequence[Logprob], key: str = "logprobs") -> Json:
    entries = [
        {
            "token": one.piece.decode(errors="replace"),
            "logprob": max(one.logprob, -9999.0),  # JSON has no infinity
            "bytes": list(one.piece),
            **_logprobs_field(one.top, "top_logprobs"),
        }
        for one in logprobs
    ]
    return {key: entries} if entries else {}
