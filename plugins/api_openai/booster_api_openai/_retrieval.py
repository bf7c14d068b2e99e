"""This module serves OpenAI's embeddings route, and the rerank route of Jina and Cohere."""

import base64
import uuid
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, TypeAdapter
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    EmbedRequest,
    Engine,
    Int,
    RerankRequest,
    large_json_response,
    offload,
    parse_keep_alive,
    parse_request,
    read_json,
)

from ._parsing import ClosedObject, FieldPaths, Json, Unsupported, client_paths, invalid

# Another tokenizer's ids are mostly valid numbers here too, so only the client can tell them apart.
_FOREIGN_TOKEN_IDS = (
    "holds token ids, and those of another tokenizer would give a wrong vector. Send text: with "
    "LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False. If the ids are this "
    'model\'s own, as /tokenize gives them, add "own_token_ids": true'
)
_COHERE_TRUNCATE = ("NONE", "START", "END")
_BOOLEAN = TypeAdapter(bool)


def _read_truncate(value: object) -> object:
    if isinstance(value, str) and value.upper() in _COHERE_TRUNCATE:
        return value.upper()
    try:
        return _BOOLEAN.validate_python(value)
    except ValueError:
        raise ValueError("should be true, false, NONE, START or END") from None


_Truncate = Annotated[bool | Literal["NONE", "START", "END"], BeforeValidator(_read_truncate)]


class _RetrievalBody(ClosedObject):
    """What both routes take, which is mostly the ways to ask that a long input be cut."""

    other_fields = frozenset({"user", "priority", "request_id", "cache_salt"})

    model: Any = None
    keep_alive: Any = None
    truncate: _Truncate | None = None
    """A boolean, or Cohere's word for the side to remove."""
    truncate_prompt_tokens: Int | None = Field(default=None, ge=-1)
    """vLLM's limit on a whole input, where -1 is the model's context."""
    truncation_side: Literal["left", "right"] | None = None
    """vLLM's word for the side to remove."""

    def shared_fields(self, paths: FieldPaths, *, has_other_limit: bool) -> Json:
        """The fields that the Engine's two requests have in common."""
        fields: Json = {"model": self.model, "keep_alive_s": parse_keep_alive(self.keep_alive)}
        if self.truncate is not None:
            fields["truncate"] = self.truncate not in (False, "NONE")
        elif has_other_limit or self.truncate_prompt_tokens is not None:
            # Clients send a limit so that nothing is refused, also one above this model's context.
            fields["truncate"] = True
        if self.truncate_prompt_tokens not in (None, -1):
            paths["max_input_tokens"] = "truncate_prompt_tokens"
            fields["max_input_tokens"] = self.truncate_prompt_tokens
        if (self.truncate, self.truncation_side) in (("START", "right"), ("END", "left")):
            raise invalid("truncation_side", "names the other side than truncate; leave one out")
        if self.truncate == "START" or self.truncation_side == "left":
            fields["truncate_side"] = "start"
        return fields


class EmbeddingsBody(_RetrievalBody):
    """The body of `POST /v1/embeddings`."""

    unsupported: ClassVar[Unsupported] = {
        "add_special_tokens": [True],
        "embed_dtype": ["float32"],
        "endianness": ["native", "little"],
    }

    input: Any
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: Any = None
    use_activation: bool = True
    """vLLM's name for scaling each vector to length 1. Its older name is `normalize`."""
    normalize: bool = True
    own_token_ids: bool = False


async def embeddings(engine: Engine, request: Request) -> Response:
    body = await offload(EmbeddingsBody.parse, await read_json(request))
    with client_paths() as paths:
        fields = body.shared_fields(paths, has_other_limit=False)
        fields["dimensions"] = body.dimensions
        fields["normalize"] = body.normalize and body.use_activation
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


class RerankBody(_RetrievalBody):
    """The body of `POST /v1/rerank`."""

    unsupported: ClassVar[Unsupported] = {
        "instruction": [""],
        "rank_fields": [[], ["text"]],
        "relevant_spans": [],
        "use_activation": [True],
    }

    query: Any
    documents: list[Any] = Field(max_length=2048)
    top_n: Int = Field(default=0, ge=0)
    return_documents: bool = False
    # In vLLM, 0 is no limit.
    max_tokens_per_doc: Int = Field(default=0, ge=0)
    max_tokens_per_query: Int = Field(default=0, ge=0)
    max_chunks_per_doc: Int | None = Field(default=None, ge=1)
    """Cohere's first API splits a long document, and scores this many of its chunks."""


async def rerank(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    with client_paths() as paths:
        body, engine_request = await offload(_parse_rerank, data, paths)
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


def _parse_rerank(data: Json, paths: FieldPaths) -> tuple[RerankBody, RerankRequest]:
    body = RerankBody.parse(data)
    if body.max_chunks_per_doc not in (None, 1):
        problem = "can only be 1, which cuts a long document; to score all of it, split it yourself"
        raise invalid("max_chunks_per_doc", problem)
    limits_documents = bool(body.max_tokens_per_doc or body.max_chunks_per_doc)
    fields = body.shared_fields(paths, has_other_limit=limits_documents)
    fields["max_document_tokens"] = body.max_tokens_per_doc or None
    fields["max_query_tokens"] = body.max_tokens_per_query or None
    fields["query"] = _unwrap_text(body.query)
    fields["documents"] = [_unwrap_text(document) for document in body.documents]
    return body, parse_request(RerankRequest, fields)


def _unwrap_text(document: object) -> object:
    """Turn `{"text": ...}` into its text. Any other object is left for RerankRequest to refuse."""
    match document:
        case {"text": str(text), **rest} if not rest.get("image"):
            return text
    return document
