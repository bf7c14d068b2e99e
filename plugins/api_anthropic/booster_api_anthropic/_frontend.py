"""The frontend parses a body with `_request.py`, and writes the answer with `_replies.py`."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from booster_core import (
    BoosterError,
    ContextExceeded,
    Frontend,
    FrontendSetup,
    InvalidRequest,
    Route,
    current_caller,
    offload,
    read_json,
    server_sent,
    stream_response,
)

from ._parsing import Json
from ._replies import MessageStream, whole_message
from ._request import ParsedRequest

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    408: "timeout_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
    504: "timeout_error",
}


class AnthropicFrontend(Frontend):
    """Anthropic's Messages API."""

    def __init__(self, setup: FrontendSetup) -> None:
        self._engine = setup.engine

    def routes(self) -> Sequence[Route]:
        return [
            Route("POST", "/v1/messages", self._messages),
            Route("POST", "/v1/messages/count_tokens", self._count_tokens),
        ]

    def openapi(self) -> Json:
        from ._openapi import fragment  # imported late, since most servers are never asked for it

        return fragment()

    def error_response(self, error: BoosterError, status: int) -> Response:
        response = _json_response(_error_json(error, status), status)
        response.headers["request-id"] = current_caller().request_id  # the SDKs show this in errors
        return response

    async def _messages(self, request: Request) -> Response:
        parsed = await offload(ParsedRequest, await read_json(request))
        try:
            if parsed.stream:
                return await stream_response(
                    self._stream(parsed), "text/event-stream", filler=_ping, on_error=_error_event
                )
            return _json_response(whole_message(parsed, await self._engine.answer(parsed.request)))
        except ContextExceeded:
            raise await self._prompt_too_long(parsed) from None
        except InvalidRequest as error:
            raise error.renamed(parsed.paths) from None

    async def _count_tokens(self, request: Request) -> Response:
        parsed = await offload(ParsedRequest, await read_json(request))
        try:
            return _json_response({"input_tokens": await self._engine.count_tokens(parsed.request)})
        except InvalidRequest as error:
            raise error.renamed(parsed.paths) from None

    async def _stream(self, parsed: ParsedRequest) -> AsyncGenerator[bytes, None]:
        stream = MessageStream(parsed)
        async with aclosing(self._engine.generate(parsed.request)) as events:
            async for event in events:
                for data in stream.translate(event):
                    yield server_sent(data, data["type"])

    async def _prompt_too_long(self, parsed: ParsedRequest) -> ContextExceeded:
        """Agents look for these words, and compact their history by the two numbers."""
        context = (await self._engine.model(parsed.request.model)).context
        try:
            count = await self._engine.count_tokens(parsed.request)
        except InvalidRequest:  # a model that is served from elsewhere has no tokenizer here
            return ContextExceeded(f"prompt is too long for the context of {context}; shorten it")
        return ContextExceeded(
            f"prompt is too long: {count} tokens > {context - 1} maximum; "
            "shorten the prompt or raise the context"
        )


def _ping() -> bytes:
    return server_sent({"type": "ping"}, "ping")


def _error_event(error: BoosterError, status: int) -> bytes:
    return server_sent(_error_json(error, status), "error")


def _error_json(error: BoosterError, status: int) -> Json:
    kind = _ERROR_TYPES.get(status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": str(error)}}


def _json_response(content: Json, status: int = 200) -> Response:
    # A model can write a number in a tool's input that is too large for a float.
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")
