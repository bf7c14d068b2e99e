"""Tokenizing and back. Bodies may be llama-server's or vLLM's, and answers suit both."""

from pydantic import Field, StrictInt
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import Engine, read_json

from ._bodies import Unsupported, Wire, callers_words, invalid, read_body

_UNSUPPORTED: Unsupported = {
    "add_special": [False],
    "add_special_tokens": [False],
    "parse_special": [True],
    "with_pieces": [False],
    "return_token_strs": [False],
}


class _Text(Wire):
    model: str | None = None
    content: str | None = None
    prompt: str | None = None


class _Tokens(Wire):
    model: str | None = None
    tokens: list[StrictInt] = Field(fail_fast=True)


async def tokenize(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    if "messages" in data:
        raise invalid("messages", "send text, or count them at /v1/responses/input_tokens")
    body = read_body(_Text, data, unsupported=_UNSUPPORTED)
    if (body.content is None) == (body.prompt is None):
        raise invalid("content", "give the text as either content or prompt")
    with callers_words() as names:
        names["text"] = "content" if body.prompt is None else "prompt"
        tokens = await engine.tokenize(body.content or body.prompt or "", body.model)
    context = (await engine.model(body.model)).context
    return JSONResponse({"tokens": tokens, "count": len(tokens), "max_model_len": context})


async def detokenize(engine: Engine, request: Request) -> Response:
    body = read_body(_Tokens, await read_json(request))
    text = await engine.detokenize(body.tokens, body.model)
    return JSONResponse({"content": text, "prompt": text})
