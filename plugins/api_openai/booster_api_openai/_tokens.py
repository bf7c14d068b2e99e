"""Tokenizing and back. Bodies may be llama-server's or vLLM's, and answers suit both."""

from pydantic import Field, StrictInt
from starlette.requests import Request
from starlette.responses import Response

from booster_core import Engine, large_json_response, offload, read_json

from ._bodies import Form, Wire, callers_words, invalid


class _Text(Wire):
    model: str | None = None
    content: str | None = None
    prompt: str | None = None
    add_special: bool | None = None
    add_special_tokens: bool | None = None
    with_pieces: bool = False
    return_token_strs: bool = False


class _Tokens(Wire):
    model: str | None = None
    tokens: list[StrictInt] = Field(fail_fast=True)


TEXT = Form(_Text, unsupported={"parse_special": [True]})
TOKENS = Form(_Tokens)


async def tokenize(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    if "messages" in data:
        raise invalid("messages", "send text, or count them at /v1/responses/input_tokens")
    body = await offload(TEXT.read, data)
    if (body.content is None) == (body.prompt is None):
        raise invalid("content", "give the text as either content or prompt")
    with callers_words() as names:
        names["text"] = "content" if body.prompt is None else "prompt"
        # Left unsaid, it is off for llama-server and on for vLLM.
        asked = (body.add_special, body.add_special_tokens, body.prompt is not None)
        framed = next(choice for choice in asked if choice is not None)
        tokens = await engine.tokenize(body.content or body.prompt or "", body.model, framed=framed)
    context = (await engine.model(body.model)).context
    answer = {"tokens": tokens, "count": len(tokens), "max_model_len": context}
    if body.with_pieces or body.return_token_strs:
        pieces = await engine.pieces(tokens, body.model)
        if body.return_token_strs:
            answer["token_strs"] = (piece.decode(errors="backslashreplace") for piece in pieces)
        if body.with_pieces:
            answer["tokens"] = (
                {"id": t, "piece": _piece(p)} for t, p in zip(tokens, pieces, strict=True)
            )
    return await large_json_response(answer)


def _piece(piece: bytes) -> str | list[int]:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)


async def detokenize(engine: Engine, request: Request) -> Response:
    body = await offload(TOKENS.read, await read_json(request))
    text = await engine.detokenize(body.tokens, body.model)
    return await large_json_response({"content": text, "prompt": text})
