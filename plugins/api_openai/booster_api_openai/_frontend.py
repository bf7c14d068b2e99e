"""The routes."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import (
    Answer,
    BoosterError,
    Event,
    Finished,
    Frontend,
    FrontendSetup,
    InvalidRequest,
    Route,
    Started,
    Text,
    read_json,
    stream_response,
)

from . import _shapes as shapes
from ._events import merged_events
from ._requests import Call, in_callers_words, parse_chat, parse_completion


class OpenAIFrontend(Frontend):
    def __init__(self, setup: FrontendSetup) -> None:
        self._engine = setup.engine

    def routes(self) -> Sequence[Route]:
        chat = partial(self._generate, parse_chat, shapes.ChatShape)
        complete = partial(self._generate, parse_completion, shapes.CompletionShape)
        return [
            route
            for base in ("/v1", "")
            for route in (
                Route("POST", f"{base}/chat/completions", chat),
                Route("POST", f"{base}/completions", complete),
                Route("GET", f"{base}/models", self._models),
                Route("GET", f"{base}/models/{{name:path}}", self._model),
            )
        ]

    def error_response(self, error: BoosterError, status: int) -> Response:
        return JSONResponse(shapes.error(error, status), status)

    def example(self, url: str) -> str:
        body = '{"messages": [{"role": "user", "content": "Hello!"}]}'
        return f"curl {url}/v1/chat/completions -d '{body}'"

    async def _models(self, request: Request) -> Response:
        models = [shapes.model(info) for info in await self._engine.models()]
        return JSONResponse({"object": "list", "data": models})

    async def _model(self, request: Request) -> Response:
        if not (name := request.path_params["name"]):
            return await self._models(request)
        return JSONResponse(shapes.model(await self._engine.model(name)))

    async def _generate(
        self, parse: Callable[[dict[str, Any]], Call], kind: type[shapes.Shape], request: Request
    ) -> Response:
        data = await read_json(request)
        try:
            call = parse(data)
            shape = kind(logprobs=call.requests[0].logprobs is not None)
            if call.stream:
                return await stream_response(self._chunks(call, shape), "text/event-stream")
            return JSONResponse(await self._whole(call, shape))
        except InvalidRequest as error:
            raise in_callers_words(error, data) from None

    async def _whole(self, call: Call, shape: shapes.Shape) -> shapes.Json:
        gathered: list[list[Event]] = [[] for _ in call.requests]
        async with aclosing(merged_events(self._engine, call.requests)) as events:
            async for index, event in events:
                gathered[index].append(event)
        answers = [Answer.gather(events) for events in gathered]
        shape.model, shape.dropped_messages = answers[0].model, answers[0].dropped_messages
        choices: list[shapes.Json] = []
        for index, answer in enumerate(answers):
            echo = await self._echo(call, index)
            for choice in answer.choices:
                choices.append(
                    shape.choice(len(choices), echo + choice.text, choice.logprobs, choice.reason)
                )
        return shape.envelope(shape.whole, choices, usage=shapes.usage([a.usage for a in answers]))

    async def _chunks(self, call: Call, shape: shapes.Shape) -> AsyncGenerator[bytes, None]:
        n = call.requests[0].n
        ends: list[list[Event]] = [[] for _ in call.requests]
        no_usage = {"usage": None} if call.include_usage else {}
        begun = False

        def chunk(choice: shapes.Json | None) -> bytes:
            return (
                shapes.server_sent(shape.envelope(shape.chunk, [choice], **no_usage))
                if choice
                else b""
            )

        try:
            async with aclosing(merged_events(self._engine, call.requests)) as events:
                async for index, event in events:
                    match event:
                        case Text():
                            yield chunk(
                                shape.delta(
                                    index * n + event.choice, event.text, event.logprobs, None
                                )
                            )
                        case Started():
                            shape.model, echo = event.model, await self._echo(call, index)
                            shape.dropped_messages = event.dropped_messages
                            begun = True
                            yield b"".join(
                                chunk(shape.opening(index * n + at, echo)) for at in range(n)
                            )
                        case Finished():
                            ends[index].append(event)
                            yield chunk(shape.delta(index * n + event.choice, "", (), event.reason))
        except BoosterError as error:
            if not begun:
                raise
            yield shapes.server_sent(shapes.error(error, 500))
            return
        if call.include_usage:
            usage = shapes.usage([Answer.gather(events).usage for events in ends])
            yield shapes.server_sent(shape.envelope(shape.chunk, [], usage=usage))
        yield b"data: [DONE]\n\n"

    async def _echo(self, call: Call, index: int) -> str:
        request = call.requests[index]
        if call.echo and request.prompt_tokens:
            return await self._engine.detokenize(request.prompt_tokens, request.model)
        return (request.prompt or "") if call.echo else ""
