"""This module serves `/api/embed`, and the older `/api/embeddings`."""

import time
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    Embeddings,
    EmbedRequest,
    Engine,
    InvalidRequest,
    offload,
    parse_keep_alive,
    parse_request,
)

from ._models.names import short_name
from ._models.parameters import parse_options
from ._protocol import Count, Json, ModelBody, large_response, model_lookup, nanoseconds


class EmbedBody(ModelBody):
    """The body of `POST /api/embed`."""

    input: Any = ""
    truncate: bool = True
    dimensions: Count = 0


class EmbeddingsBody(ModelBody):
    """The body of `POST /api/embeddings`."""

    prompt: str = ""
    truncate: bool | None = None


async def embed(engine: Engine, request: Request) -> Response:
    start_s = time.perf_counter()
    body = await EmbedBody.read(request)
    warnings = await offload(_warnings, body)
    if body.input in ("", []):
        name = await _load_or_unload(engine, body)
        return await large_response({"model": name, "embeddings": []} | warnings)
    texts = body.input
    paths = {"texts": "input"}
    if isinstance(texts, str):
        texts = [texts]
        paths["texts.0"] = "input"
    fields = {"texts": texts, "truncate": body.truncate, "dimensions": body.dimensions or None}
    result = await _embed(engine, body, fields, paths)
    reply = {
        "model": body.model or result.model,
        "embeddings": (vector.tolist() for vector in result.vectors),
        "total_duration": nanoseconds(time.perf_counter() - start_s),
        "load_duration": nanoseconds(result.load_s),
        "prompt_eval_count": result.prompt_tokens,
    }
    return await large_response(reply | warnings)


async def embeddings(engine: Engine, request: Request) -> Response:
    body = await EmbeddingsBody.read(request)
    warnings = await offload(_warnings, body)
    if not body.prompt:
        await _load_or_unload(engine, body)
        return await large_response({"embedding": []} | warnings)
    fields = {"texts": [body.prompt], "normalize": False, "truncate": body.truncate}
    result = await _embed(engine, body, fields, {"texts": "prompt", "texts.0": "prompt"})
    return await large_response({"embedding": result.vectors[0].tolist()} | warnings)


def _warnings(body: ModelBody) -> Json:
    options = parse_options(body.options)
    warnings = list(options.warnings)
    if options.context:
        warnings.append("num_ctx has no effect: the model's context decides")
    return {"warnings": warnings} if warnings else {}


async def _embed(engine: Engine, body: ModelBody, fields: Json, paths: Json) -> Embeddings:
    with model_lookup(body.model):
        try:
            return await engine.embed(parse_request(EmbedRequest, body.common_fields() | fields))
        except InvalidRequest as error:
            raise error.renamed(paths) from None


async def _load_or_unload(engine: Engine, body: ModelBody) -> str:
    """Load the model that the request would use, or with `keep_alive: 0` unload it."""
    seconds = parse_keep_alive(body.keep_alive)
    name = body.model or next((m.name for m in await engine.models() if m.task == "embed"), "")
    if not name:
        raise InvalidRequest("no model here makes embeddings; pull one", "model")
    with model_lookup(name):
        if seconds == 0:
            await engine.unload(short_name(name))
        else:
            await engine.load(short_name(name), keep_alive_s=seconds)
    return name
