"""Runs a chat completion or a completion, whole or as a stream."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    Answer,
    Engine,
    Event,
    Finished,
    Reasoning,
    Started,
    Text,
    ToolCallPart,
    large_json_response,
    offload,
    read_json,
    server_sent,
)

from .._bodies import Json, Names, callers_words
from .._streams import event_stream
from .events import merged_events
from .requests import Call, parse_chat, parse_completion
from .shapes import ChatShape, CompletionShape, Shape, usage


class Completions:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def chat(self, request: Request) -> Response:
        return await self._generate(parse_chat, ChatShape, request)

    async def complete(self, request: Request) -> Response:
        return await self._generate(parse_completion, CompletionShape, request)

    async def _generate(
        self, parse: Callable[[Json, Names], Call], kind: type[Shape], request: Request
    ) -> Response:
        data = await read_json(request)
        with callers_words() as names:
            call = await offload(parse, data, names)
            if call.stream:
                return await event_stream(self._chunks(call, kind(call)))
            return await large_json_response(await self._whole(call, kind(call)))

    async def _whole(self, call: Call, shape: Shape) -> Json:
        gathered: list[list[Event]] = [[] for _ in call.requests]
        async with aclosing(merged_events(self._engine, call.requests)) as events:
            async for index, event in events:
                if isinstance(event, Text) and event.logprobs:
                    shape.keep_logprobs(index * call.requests[0].n + event.choice, event.logprobs)
                    event = replace(event, logprobs=())
                gathered[index].append(event)
        answers = [await offload(Answer.gather, each, size_bytes=len(each)) for each in gathered]
        shape.model, shape.dropped_messages = answers[0].model, answers[0].dropped_messages
        choices: list[Json] = []
        for index, answer in enumerate(answers):
            echo = await self._echo(call, index)
            for choice in answer.choices:
                choices.append(shape.choice(len(choices), choice, echo))
        return shape.envelope(shape.whole, choices, usage=usage([a.usage for a in answers]))

    async def _chunks(self, call: Call, shape: Shape) -> AsyncGenerator[bytes, None]:
        n = call.requests[0].n
        ends: list[list[Event]] = [[] for _ in call.requests]
        no_usage = {"usage": None} if call.include_usage else {}

        def chunk(choice: Json | None) -> bytes:
            return server_sent(shape.envelope(shape.chunk, [choice], **no_usage)) if choice else b""

        async with aclosing(merged_events(self._engine, call.requests)) as events:
            async for index, event in events:
                match event:
                    case Started():
                        shape.model, echo = event.model, await self._echo(call, index)
                        shape.dropped_messages = event.dropped_messages
                        for at in range(n):
                            yield chunk(shape.opening(index * n + at, echo))
                            if echo:  # each copy of a long prompt takes a while to encode
                                await asyncio.sleep(0)
                    case Text() | Reasoning() | ToolCallPart() | Finished():
                        if isinstance(event, Finished):
                            ends[index].append(event)
                        yield chunk(shape.delta(index * n + event.choice, event))
        if call.include_usage:
            total = usage([Answer.gather(events).usage for events in ends])
            yield server_sent(shape.envelope(shape.chunk, [], usage=total))
        yield b"data: [DONE]\n\n"

    async def _echo(self, call: Call, index: int) -> str:
        request = call.requests[index]
        if call.echo and request.prompt_tokens:
            return await self._engine.detokenize(request.prompt_tokens, request.model)
        return (request.prompt or "") if call.echo else ""
