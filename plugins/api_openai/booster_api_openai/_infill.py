"""llama-server's route for filling in the middle."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import (
    Engine,
    Finished,
    GenerateRequest,
    Started,
    Text,
    Usage,
    offload,
    parse_request,
    read_json,
    server_sent,
)

from ._bodies import Form, Json, Names, Wire, callers_words
from ._constraints import CONSTRAINT_FIELDS, constraint
from ._settings import GENERATION_FIELDS, generation
from ._streams import event_stream

_LIMITS = ("n_predict", "max_tokens")
_ELSEWHERE = {*GENERATION_FIELDS, *CONSTRAINT_FIELDS, *_LIMITS, "id_slot"}


class _Extra(Wire):
    text: str


class _Body(Wire):
    input_prefix: str
    input_suffix: str
    input_extra: list[_Extra] = Field(default=[], max_length=1024, fail_fast=True)
    prompt: str = ""
    response_format: Any = None
    stream: bool = False


FORM = Form(_Body, _ELSEWHERE)


async def infill(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    with callers_words() as names:
        body, asked = await offload(_read, data, names)
        if body.stream:
            return await event_stream(_chunks(engine, asked))
        answer = await engine.answer(asked)
    end = answer.choices[0]
    return JSONResponse(_last(answer.model, end.text, end.reason, end.stop, answer.usage))


def _read(data: Json, names: Names) -> tuple[_Body, GenerateRequest]:
    body = FORM.read(data)
    before = [*(f"{extra.text}\n" for extra in body.input_extra), body.input_prefix, body.prompt]
    names |= {"prompt": "input_prefix", "suffix": "input_suffix"}
    fields = generation(data, _LIMITS, names) | {
        "prompt": "".join(before),
        "suffix": body.input_suffix,
        "constraint": constraint(data, body.response_format, "response_format", names),
    }
    return body, parse_request(GenerateRequest, fields)


async def _chunks(engine: Engine, request: GenerateRequest) -> AsyncGenerator[bytes, None]:
    model = ""
    async with aclosing(engine.generate(request)) as events:
        async for event in events:
            match event:
                case Started():
                    model = event.model
                    yield b""
                case Text():
                    yield server_sent({"content": event.text, "stop": False})
                case Finished():
                    yield server_sent(_last(model, "", event.reason, event.stop, event.usage))


def _last(model: str, text: str, reason: str, stop: str | None, usage: Usage) -> Json:
    return {
        "content": text,
        "model": model,
        "stop": True,
        "stop_type": "limit" if reason == "length" else "word" if stop else "eos",
        "stopping_word": stop or "",
        "tokens_evaluated": usage.prompt_tokens,
        "tokens_cached": usage.cached_tokens,
        "tokens_predicted": usage.output_tokens,
    }
