"""What stands around every route: the origin check, errors, and noticing a client hang up."""

import asyncio
import logging
from collections.abc import Collection

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from .. import _errors as errors
from .._contracts.frontend import Frontend, Route
from .._validation import brief

logger = logging.getLogger(__name__)

_STATUSES = {
    errors.RequestTooLarge: 413,
    errors.InvalidRequest: 400,
    errors.InvalidModel: 400,
    errors.InvalidSettings: 400,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Unavailable: 503,
    errors.DeadlineExceeded: 504,
}


class Endpoint:
    def __init__(self, route: Route, frontend: Frontend, origins: Collection[str]) -> None:
        self._route = route
        self._frontend = frontend
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # One task owns `receive`, so a hang-up is seen while the handler queues or computes.
        # The queue is short: a body is read only as fast as the handler takes it.
        incoming: asyncio.Queue[Message] = asyncio.Queue(1)
        work = asyncio.create_task(self._respond(scope, incoming.get, send))

        async def listen() -> None:
            while (message := await receive())["type"] != "http.disconnect":
                await incoming.put(message)
            work.cancel()

        listener = asyncio.create_task(listen())
        try:
            await asyncio.wait([work])
        finally:
            listener.cancel()
            work.cancel()
        if not work.cancelled():
            work.result()

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            self._check_origin(request)
            response = await self._route.handler(request)
        except ClientDisconnect:
            return
        except Exception as error:
            response = self._refusal(error)
        await response(scope, receive, send)

    def _check_origin(self, request: Request) -> None:
        """Any web page can make a browser post here, since bodies need no JSON Content-Type."""
        origin = request.headers.get("origin")
        if origin is None or "*" in self._origins or origin in self._origins:
            return
        if origin.partition("://")[2].lower() != request.headers.get("host", "?").lower():
            raise errors.Forbidden(
                f"requests from the web page {brief(origin)} are not allowed; "
                "to allow them, start the server with --allow-origin"
            )

    def _refusal(self, error: Exception) -> Response:
        if not isinstance(error, errors.BoosterError):
            logger.error("%s %s failed", self._route.method, self._route.path, exc_info=error)
            error = errors.BoosterError("an internal error occurred; the server's log has it")
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
        return self._frontend.error_response(error, status)
