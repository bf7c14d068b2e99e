"""The routes."""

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
    Unavailable,
    current_caller,
    offload,
    read_json,
    server_sent,
    stream_response,
)

from ._fields import Json
from ._replies import MessageStream, whole_message
from ._requests import Call, read_call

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
    def __init__(self, setup: FrontendSetup) -> None:
        self._engine = setup.engine

    def routes(self) -> Sequence[Route]:
        return [
            Route("POST", "/v1/messages", self._messages),
            Route("POST", "/v1/messages/count_tokens", self._count_tokens),
        ]

    def openapi(self) -> Json:
        from ._openapi import fragment  # most servers are never asked

        return fragment()

    def error_response(self, error: BoosterError, status: int) -> Response:
        response = _json_response(_error(error, status), status)
        response.headers["request-id"] = current_caller().request_id  # the SDKs show it
        return response

    async def _messages(self, request: Request) -> Response:
        call = await offload(read_call, await read_json(request))
        try:
            if call.stream:
                return await stream_response(self._chunks(call), "text/event-stream", filler=_ping)
            return _json_response(whole_message(call, await self._engine.answer(call.request)))
        except ContextExceeded:
            raise await self._too_long(call) from None
        except InvalidRequest as error:
            raise error.renamed(call.paths) from None

    async def _count_tokens(self, request: Request) -> Response:
        call = await offload(read_call, await read_json(request))
        try:
            return _json_response({"input_tokens": await self._engine.count_tokens(call.request)})
        except InvalidRequest as error:
            raise error.renamed(call.paths) from None

    async def _chunks(self, call: Call) -> AsyncGenerator[bytes, None]:
        stream, begun = MessageStream(call), False
        try:
            async with aclosing(self._engine.generate(call.request)) as events:
                async for event in events:
                    for data in stream.translate(event):
                        begun = True
                        yield server_sent(data, data["type"])
        except BoosterError as error:
            if not begun:
                raise
            statuses = {InvalidRequest: 400, Unavailable: 503, BoosterError: 500}
            status = next(code for kind, code in statuses.items() if isinstance(error, kind))
            yield server_sent(_error(error, status), "error")

    async def _too_long(self, call: Call) -> ContextExceeded:
        """Agents look for these words, and compact their history by the two numbers."""
        count = await self._engine.count_tokens(call.request)
        context = (await self._engine.model(call.request.model)).context
        return ContextExceeded(
            f"prompt is too long: {count} tokens > {context - 1} maximum; "
            "shorten the prompt or raise the context"
        )


def _ping() -> bytes:
    return server_sent({"type": "ping"}, "ping")


def _error(error: BoosterError, status: int) -> Json:
    kind = _ERROR_TYPES.get(status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": str(error)}}


def _json_response(content: Json, status: int = 200) -> Response:
    # A model can write a number in a tool's input that is too large for a float.
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")
