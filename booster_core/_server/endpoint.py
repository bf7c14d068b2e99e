"""What stands around every route: the guards, errors, and noticing a client hang up."""

import asyncio
import logging
from contextlib import ExitStack

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from .._contracts import errors as errors
from .._contracts.frontend import Frontend, Route
from .bodies import LimitedRequest
from .browsers import BrowserRules
from .connection import ADMITTED
from .gate import ServerGate
from .request_context import HUNG_UP, Visit, status_of

logger = logging.getLogger(__name__)


class Endpoint:
    def __init__(
        self, route: Route, frontend: Frontend, gate: ServerGate, browsers: BrowserRules
    ) -> None:
        self._route, self._frontend = route, frontend
        self._gate, self._browsers = gate, browsers
        # The pattern, since a path holds a client's text.
        self._operation = f"{route.method} {route.path}".replace(":path}", "}").strip()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # One task owns `receive`, so a hang-up is seen while the handler queues or computes.
        # The queue is short: a body is read only as fast as the handler takes it.
        incoming: asyncio.Queue[Message] = asyncio.Queue(1)
        is_answered = False

        async def send_and_note(message: Message) -> None:
            nonlocal is_answered
            await send(message)
            if message.get("more_body"):
                # Once its client has gone `send` never waits, and a stream that does not either
                # would keep the loop from all else.
                await asyncio.sleep(0)
            else:
                is_answered = message["type"] == "http.response.body"

        work = asyncio.create_task(self._respond(scope, incoming.get, send_and_note))

        async def listen() -> None:
            while (message := await receive())["type"] != "http.disconnect":
                await incoming.put(message)
            if not is_answered:  # uvicorn says the same when a response is complete
                work.cancel()

        listener = asyncio.create_task(listen())
        try:
            await asyncio.wait([work])
        finally:
            listener.cancel()
            work.cancel()
        try:
            work.result()
        except asyncio.CancelledError as hang_up:
            errors.drop_tracebacks(hang_up)

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = LimitedRequest(scope, receive, self._gate.limits, is_upload=self._route.upload)
        client = request.client.host if request.client else ""
        with ExitStack() as stack:
            visit = stack.enter_context(self._gate.record(self._operation, request.headers, client))
            try:
                await self._admit(request, visit, stack)
                request.check_length()
                response = await self._route.handler(request)
                visit.error = None  # the handler has dealt with it
            except ClientDisconnect:
                visit.status = HUNG_UP
                return
            except Exception as error:
                response = self._refusal(error, visit)

            async def send_with_id(message: Message) -> None:
                if message["type"] == "http.response.start":
                    visit.status = message["status"]
                    message["headers"] = [*message["headers"], (b"x-request-id", visit.id.encode())]
                await send(message)

            await response(scope, receive, send_with_id)

    async def _admit(self, request: Request, visit: Visit, stack: ExitStack) -> None:
        self._browsers.check(request.headers)
        if self._route.public:
            visit.is_probe = True
            return
        stack.enter_context(self._gate.let_in(visit, request.headers))
        if admitted := request.scope.get("state", {}).get(ADMITTED):
            admitted.set()
        await self._gate.has_started.wait()
        self._gate.check_open()

    def _refusal(self, error: Exception, visit: Visit) -> Response:
        visit.error = error
        if not isinstance(error, errors.BoosterError):
            logger.error("%s failed, in request %s", self._operation, visit.id, exc_info=error)
            error = errors.BoosterError("an internal error occurred; the server's log has it")
        errors.drop_tracebacks(visit.error)
        response = self._frontend.error_response(error, status_of(error))
        match error:
            case errors.TooManyRequests():
                response.headers["retry-after"] = str(error.retry_after_s)
            case errors.Unavailable():
                response.headers["retry-after"] = "1"
            case errors.Unauthorized():
                response.headers["www-authenticate"] = "Bearer"
            case errors.RequestTooSlow():
                response.headers["connection"] = "close"
        return response
