"""The rerank route, as Jina and Cohere shape it."""

import uuid
from typing import Any

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    Engine,
    Int,
    RerankRequest,
    large_json_response,
    offload,
    parse_request,
    read_json,
)

from ._bodies import Form, Json, Wire


class _Body(Wire):
    model: Any = None
    query: Any
    documents: list[Any] = Field(max_length=2048)
    top_n: Int = Field(default=0, ge=0)
    return_documents: bool = False
    truncate: bool = False


FORM = Form(_Body, ("user", "keep_alive"))


async def rerank(engine: Engine, request: Request) -> Response:
    body, asked = await offload(_read, await read_json(request))
    ranking = await engine.rerank(asked)
    results: list[Json] = []
    for index, score in sorted(enumerate(ranking.scores), key=lambda pair: -pair[1]):
        document = {"document": {"text": asked.documents[index]}} if body.return_documents else {}
        results.append({"index": index, "relevance_score": score, **document})
    return await large_json_response(
        {
            "id": f"rerank-{uuid.uuid4().hex}",
            "object": "list",
            "model": ranking.model,
            "results": results[: body.top_n or None],
            "usage": dict.fromkeys(("prompt_tokens", "total_tokens"), ranking.prompt_tokens),
        }
    )


def _read(data: Json) -> tuple[_Body, RerankRequest]:
    body = FORM.read(data)
    fields = {"model": body.model, "query": _text(body.query), "truncate": body.truncate}
    documents = list(map(_text, body.documents))
    return body, parse_request(RerankRequest, fields | {"documents": documents})


def _text(document: object) -> object:
    """What is not plain text stays as it is, for the Engine's request to refuse."""
    match document:
        case {"text": str(text), **rest} if not rest.get("image"):
            return text
    return document
