"""This module serves a model's tokenizer, in both llama-server's and vLLM's spelling."""

from contextlib import suppress
from typing import ClassVar

from pydantic import Field, StrictInt
from starlette.requests import Request
from starlette.responses import Response

from booster_core import Engine, InvalidRequest, large_json_response, offload, read_json

from ._parsing import ClosedObject, Json, Unsupported, client_paths, invalid

# Maps transformers' name of a special token to GGUF's.
_SPECIAL_TOKENS = {
    "bos_token": "bos",
    "eos_token": "eos",
    "pad_token": "padding",
    "unk_token": "unknown",
}


class TokenizeBody(ClosedObject):
    """The body of `POST /tokenize`. llama-server calls the text `content`, and vLLM `prompt`."""

    unsupported: ClassVar[Unsupported] = {"parse_special": [True]}

    model: str | None = None
    content: str | None = None
    prompt: str | None = None
    add_special: bool | None = None
    add_special_tokens: bool | None = None
    with_pieces: bool = False
    return_token_strs: bool = False

    def adds_special_tokens(self) -> bool:
        if self.add_special is not None:
            return self.add_special
        if self.add_special_tokens is not None:
            return self.add_special_tokens
        return self.prompt is not None  # vLLM adds them by default, and llama-server does not


class DetokenizeBody(ClosedObject):
    """The body of `POST /detokenize`."""

    model: str | None = None
    tokens: list[StrictInt] = Field(fail_fast=True)


async def tokenize(engine: Engine, request: Request) -> Response:
    data = await read_json(request)
    if "messages" in data:
        raise invalid("messages", "send text, or count them at /v1/responses/input_tokens")
    body = await offload(TokenizeBody.parse, data)
    if (body.content is None) == (body.prompt is None):
        raise invalid("content", "give the text as either content or prompt")
    with client_paths() as paths:
        paths["text"] = "content" if body.prompt is None else "prompt"
        text = body.content or body.prompt or ""
        tokens = await engine.tokenize(text, body.model, framed=body.adds_special_tokens())
    context = (await engine.model(body.model)).context
    answer = {"tokens": tokens, "count": len(tokens), "max_model_len": context}
    if body.with_pieces or body.return_token_strs:
        pieces = await engine.pieces(tokens, body.model)
        if body.return_token_strs:
            answer["token_strs"] = (piece.decode(errors="backslashreplace") for piece in pieces)
        if body.with_pieces:
            pairs = zip(tokens, pieces, strict=True)
            answer["tokens"] = ({"id": id_, "piece": _text_or_bytes(piece)} for id_, piece in pairs)
    return await large_json_response(answer)


def _text_or_bytes(piece: bytes) -> str | list[int]:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)


async def detokenize(engine: Engine, request: Request) -> Response:
    body = await offload(DetokenizeBody.parse, await read_json(request))
    text = await engine.detokenize(body.tokens, body.model)
    return await large_json_response({"content": text, "prompt": text})


async def tokenizer_info(engine: Engine, request: Request) -> Response:
    """vLLM's route, from which lm-evaluation-harness reads the texts of the special tokens."""
    details = await engine.describe(request.query_params.get("model"))
    info = details.info
    answer: Json = {
        "chat_template": details.chat_template or None,
        "model_max_length": info.context,
    }
    for name, gguf_name in _SPECIAL_TOKENS.items():
        answer[name] = None
        if isinstance(token := details.metadata.get(f"tokenizer.ggml.{gguf_name}_token_id"), int):
            with suppress(InvalidRequest):  # some files say "none" with an id that no token has
                (piece,) = await engine.pieces([token], info.name)
                answer[name] = piece.decode(errors="replace")
    return await large_json_response(answer)
