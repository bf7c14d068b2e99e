"""This module serves OpenAI's embeddings route, and the rerank route of Jina and Cohere."""

import base64
import uuid
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    EmbedRequest,
    Engine,
    Int,
    RerankRequest,
    large_json_response,
    offload,
    parse_request,
    read_json,
)

from ._parsing import ClosedObject, FieldPaths, Json, client_paths, invalid

# Another tokenizer's ids are mostly valid numbers here too, so only the client can tell them apart.
_FOREIGN_TOKEN_IDS = (
    "holds token ids, and those of another tokenizer would give a wrong vector. Send text: with "
    "LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False. If the ids are this "
    'model\'s own, as /tokenize gives them, add "own_token_ids": true'
)


class EmbeddingsBody(ClosedObject):
    """The body of `POST /v1/embeddings`."""

    other_fields = frozenset({"user", "keep_alive"})

    model: Any = None
    input: Any
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: Any = None
    truncate: bool = False
    own_token_ids: bool = False


async def embeddings(engine: Engine, request: Request) -> Response:
    body = await offload(EmbeddingsBody.parse, await read_json(request))
    with client_paths() as paths:
        fields = {"model": body.model, "dimensions": body.dimensions, "truncate": body.truncate}
        fields |= _input_fields(body.input, paths)
        if "tokens" in fields and not body.own_token_ids:
            raise invalid("input", _FOREIGN_TOKEN_IDS)
        result = await engine.embed(await offload(parse_request, EmbedRequest, fields))
    data = (
        {"object": "embedding", "index": index, "embedding": _encode(vector, body.encoding_format)}
        for index, vector in enumerate(result.vectors)
    )
    usage = {"prompt_tokens": result.prompt_tokens, "total_tokens": result.prompt_tokens}
    return await large_json_response(
        {"object": "list", "data": data, "model": result.model, "usage": usage}
    )


def _input_fields(given: object, paths: FieldPaths) -> Json:
    paths["texts"] = paths["tokens"] = "input"
    match given:
        case str():
            paths["texts.0"] = "input"
            return {"texts": [given]}
        case [int(), *_]:
            paths["tokens.0"] = "input"
            return {"tokens": [given]}
        case [list(), *_]:
            return {"tokens": given}
        case [_, *_]:
            return {"texts": given}
    raise invalid("input", "should be a text, token ids, or a list of at least one of either")


def _encode(vector: NDArray[np.float32], encoding: str) -> object:
    vector = vector.astype("<f4")
    return base64.b64encode(vector.tobytes()).decode() if encoding == "base64" else vector.tolist()


class RerankBody(ClosedObject):
    """The body of `POST /v1/rerank`."""

    other_fields = frozenset({"user", "keep_alive"})

    model: Any = None
    query: Any
    documents: list[Any] = Field(max_length=2048)
    top_n: Int = Field(default=0, ge=0)
    return_documents: bool = False
    truncate: bool = False


async def rerank(engine: Engine, request: Request) -> Response:
    body, engine_request = await offload(_parse_rerank, await read_json(request))
    ranking = await engine.rerank(engine_request)
    results: list[Json] = []
    for index, score in sorted(enumerate(ranking.scores), key=lambda pair: -pair[1]):
        results.append({"index": index, "relevance_score": score})
        if body.return_documents:
            results[-1]["document"] = {"text": engine_request.documents[index]}
    return await large_json_response(
        {
            "id": f"rerank-{uuid.uuid4().hex}",
            "object": "list",
            "model": ranking.model,
            "results": results[: body.top_n] if body.top_n else results,
            "usage": dict.fromkeys(("prompt_tokens", "total_tokens"), ranking.prompt_tokens),
        }
    )


def _parse_rerank(data: Json) -> tuple[RerankBody, RerankRequest]:
    body = RerankBody.parse(data)
    fields = {"model": body.model, "query": _unwrap_text(body.query), "truncate": body.truncate}
    fields["documents"] = [_unwrap_text(document) for document in body.documents]
    return body, parse_request(RerankRequest, fields)


def _unwrap_text(document: object) -> object:
    """Turn `{"text": ...}` into its text. Any other object is left for RerankRequest to refuse."""
    match document:
        case {"text": str(text), **rest} if not rest.get("image"):
            return text
    return document
