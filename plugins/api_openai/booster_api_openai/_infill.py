"""This module serves llama-server's `POST /infill`, which fills in the middle of a text."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import (
    Choice,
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

from ._constraints import CONSTRAINT_FIELDS, parse_constraint
from ._generation import GENERATION_FIELDS, generation_fields
from ._parsing import ClosedObject, FieldPaths, Json, OpenObject, client_paths
from ._replies import sse_response

_MAX_TOKENS_NAMES = ("n_predict", "max_tokens")


class _ExtraFile(OpenObject):
    """One entry of `input_extra`: text from another file, as context."""

    text: str


class InfillBody(ClosedObject):
    """The body of `POST /infill`."""

    other_fields = frozenset(
        {*GENERATION_FIELDS, *CONSTRAINT_FIELDS, *_MAX_TOKENS_NAMES, "id_slot"}
    )

    input_prefix: str
    input_suffix: str
    input_extra: list[_ExtraFile] = Field(default=[], max_length=1024, fail_fast=True)
    prompt: str = ""
    response_format: Any = None
    stream: bool = False


async def infill(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    with client_paths() as paths:
        body, engine_request = await offload(_parse, data, paths)
        if body.stream:
            return await sse_response(_stream(engine, engine_request))
        answer = await engine.answer(engine_request)
    return JSONResponse(_final_json(answer.model, answer.text, answer.choices[0], answer.usage))


def _parse(data: Json, paths: FieldPaths) -> tuple[InfillBody, GenerateRequest]:
    body = InfillBody.parse(data)
    context = "".join(f"{extra.text}\n" for extra in body.input_extra)
    paths |= {"prompt": "input_prefix", "suffix": "input_suffix"}
    fields = generation_fields(data, _MAX_TOKENS_NAMES, paths) | {
        "prompt": context + body.input_prefix + body.prompt,
        "suffix": body.input_suffix,
        "constraint": parse_constraint(data, body.response_format, "response_format", paths),
    }
    return body, parse_request(GenerateRequest, fields)


async def _stream(engine: Engine, request: GenerateRequest) -> AsyncGenerator[bytes, None]:
    async with aclosing(engine.generate(request)) as events:
        async for event in events:
            match event:
                case Started():
                    model = event.model
                    yield b""  # sends the headers
                case Text():
                    yield server_sent({"content": event.text, "stop": False})
                case Finished():
                    yield server_sent(_final_json(model, "", event, event.usage))


def _final_json(model: str, text: str, end: Choice | Finished, usage: Usage) -> Json:
    stop_type = "word" if end.stop else "eos"
    return {
        "content": text,
        "model": model,
        "stop": True,
        "stop_type": "limit" if end.reason == "length" else stop_type,
        "stopping_word": end.stop or "",
        "tokens_evaluated": usage.prompt_tokens,
        "tokens_cached": usage.cached_tokens,
        "tokens_predicted": usage.output_tokens,
    }
