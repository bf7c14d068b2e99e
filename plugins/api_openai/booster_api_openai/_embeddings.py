"""The embeddings route."""

import base64
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    EmbedRequest,
    Engine,
    large_json_response,
    offload,
    parse_request,
    read_json,
)

from ._bodies import Form, Json, Names, Wire, callers_words, invalid


class _Body(Wire):
    model: Any = None
    input: Any
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: Any = None
    truncate: bool = False
    own_token_ids: bool = False


FORM = Form(_Body, ("user", "keep_alive"))
# Another tokenizer's ids are mostly valid numbers here too, so only the caller can tell them apart.
_WHOSE_IDS = (
    "holds token ids, and those of another tokenizer would give a wrong vector. Send text: with "
    "LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False. If the ids are this "
    'model\'s own, as /tokenize gives them, add "own_token_ids": true'
)


async def embeddings(engine: Engine, request: Request) -> Response:
    body = await offload(FORM.read, await read_json(request))
    with callers_words() as names:
        fields = {"model": body.model, "dimensions": body.dimensions, "truncate": body.truncate}
        fields |= _input(body.input, names)
        if "tokens" in fields and not body.own_token_ids:
            raise invalid("input", _WHOSE_IDS)
        result = await engine.embed(await offload(parse_request, EmbedRequest, fields))
    rows = (_row(index, row, body.encoding_format) for index, row in enumerate(result.vectors))
    usage = {"prompt_tokens": result.prompt_tokens, "total_tokens": result.prompt_tokens}
    return await large_json_response(
        {"object": "list", "data": rows, "model": result.model, "usage": usage}
    )


def _input(given: object, names: Names) -> Json:
    names["texts"] = names["tokens"] = "input"
    match given:
        case str():
            names["texts.0"] = "input"
            return {"texts": [given]}
        case [int(), *_]:
            names["tokens.0"] = "input"
            return {"tokens": [given]}
        case [list(), *_]:
            return {"tokens": given}
        case [_, *_]:
            return {"texts": given}
    raise invalid("input", "should be a text, token ids, or a list of at least one of either")


def _row(index: int, row: NDArray[np.float32], encoding: str) -> Json:
    row = row.astype("<f4")
    vector = base64.b64encode(row.tobytes()).decode() if encoding == "base64" else row.tolist()
    return {"object": "embedding", "index": index, "embedding": vector}
