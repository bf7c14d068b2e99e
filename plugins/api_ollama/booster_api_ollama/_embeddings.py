"""Answers embed, and the older embeddings."""

import time
from typing import Any

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from booster_core import Embeddings, EmbedRequest, Engine, InvalidRequest, offload, parse_request

from ._durations import keep_alive_s
from ._models.names import without_defaults
from ._models.parameters import read_parameters
from ._wire import (
    Body,
    Json,
    Options,
    json_response,
    large_response,
    looking_for,
    nanoseconds,
    read_body,
)


class _Common(Body):
    model: str = ""
    options: Options = Field(default_factory=dict)
    keep_alive: Any = None

    def warnings(self) -> Json:
        parameters = read_parameters(self.options)
        idle = ["num_ctx has no effect: the model's context decides"] if parameters.context else []
        warnings = [*parameters.warnings, *idle]
        return {"warnings": warnings} if warnings else {}


class EmbedBody(_Common):
    input: Any = ""
    truncate: bool = True
    dimensions: int = 0


class EmbeddingsBody(_Common):
    prompt: str = ""


async def embed(engine: Engine, request: Request) -> Response:
    began = time.perf_counter()
    body = await read_body(request, EmbedBody)
    warnings = await offload(body.warnings)
    if body.input in ("", []):
        return json_response({"model": await _load(engine, body), "embeddings": []} | warnings)
    texts, names = body.input, {"texts": "input"}
    if isinstance(texts, str):
        texts, names["texts.0"] = [texts], "input"
    fields = {"texts": texts, "truncate": body.truncate, "dimensions": body.dimensions or None}
    result = await _embed(engine, body, fields, names)
    reply = {
        "model": body.model or result.model,
        "embeddings": (vector.tolist() for vector in result.vectors),
        "total_duration": nanoseconds(time.perf_counter() - began),
        "load_duration": nanoseconds(result.load_s),
        "prompt_eval_count": result.prompt_tokens,
    }
    return await large_response(reply | warnings)


async def embeddings(engine: Engine, request: Request) -> Response:
    body = await read_body(request, EmbeddingsBody)
    warnings = await offload(body.warnings)
    if not body.prompt:
        await _load(engine, body)
        return json_response({"embedding": []} | warnings)
    fields = {"texts": [body.prompt], "normalize": False}
    result = await _embed(engine, body, fields, {"texts": "prompt", "texts.0": "prompt"})
    return json_response({"embedding": result.vectors[0].tolist()} | warnings)


async def _embed(engine: Engine, body: _Common, fields: Json, names: dict[str, str]) -> Embeddings:
    with looking_for(body.model):
        common = {
            "model": without_defaults(body.model),
            "keep_alive_s": keep_alive_s(body.keep_alive),
        }
        try:
            return await engine.embed(parse_request(EmbedRequest, common | fields))
        except InvalidRequest as error:
            raise error.renamed(names) from None


async def _load(engine: Engine, body: _Common) -> str:
    """Load the model that the request would use, or with `keep_alive: 0` unload it."""
    seconds = keep_alive_s(body.keep_alive)
    name = body.model or next((m.name for m in await engine.models() if m.task == "embed"), "")
    if not name:
        raise InvalidRequest("no model here makes embeddings; pull one", "model")
    with looking_for(name):
        if seconds == 0:
            await engine.unload(without_defaults(name))
        else:
            await engine.load(without_defaults(name), keep_alive_s=seconds)
    return name
