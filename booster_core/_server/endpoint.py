"""Every HTTP request passes through an Endpoint on its way to a frontend's handler."""

import asyncio
import logging
from contextlib import ExitStack

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from .._contracts import errors as errors
from .._contracts.frontend import Frontend, Route
from .._contracts.unknown_fields import IGNORED_FIELDS
from .bodies import LimitedRequest
from .browsers import BrowserRules
from .connection import ADMITTED
from .gate import ServerGate
from .request_context import RequestContext, status_of

logger = logging.getLogger(__name__)


class Endpoint:
    """The ASGI app of one route: it runs the guards, then the handler, and renders any error."""

    def __init__(
        self, route: Route, frontend: Frontend, gate: ServerGate, browsers: BrowserRules
    ) -> None:
        self._route, self._frontend = route, frontend
        self._gate, self._browsers = gate, browsers
        # The log and the metrics get the route's pattern, since a real path holds a client's text.
        self._operation = f"{route.method} {route.path}".replace(":path}", "}").strip()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Respond in a task, and cancel that task if the client hangs up."""
        # The queue holds one message, so a body is read only as fast as the handler takes it.
        body: asyncio.Queue[Message] = asyncio.Queue(1)
        answered = asyncio.Event()
        work = asyncio.create_task(self._respond(scope, body.get, send, answered))

        async def listen() -> None:
            while (message := await receive())["type"] != "http.disconnect":
                await body.put(message)
            if not answered.is_set():  # a complete response is reported as a disconnect too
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

    async def _respond(
        self, scope: Scope, receive: Receive, send: Send, answered: asyncio.Event
    ) -> None:
        headers = Headers(scope=scope)
        client = scope["client"][0] if scope.get("client") else ""
        ignored_fields: list[str] = []
        IGNORED_FIELDS.set(ignored_fields)  # each response has a task, and so a context, of its own
        with self._gate.record(self._operation, headers, client) as context, ExitStack() as quota:
            try:
                self._browsers.check(headers)
                context.is_public = self._route.public
                if not self._route.public:
                    key_headers = self._frontend.key_headers
                    quota.enter_context(self._gate.authorize(context, headers, key_headers))
                    if admitted := scope.get("state", {}).get(ADMITTED):
                        admitted.set()
                    await self._gate.has_started.wait()
                    self._gate.check_open()
                request = LimitedRequest(scope, receive, self._gate.limits, self._route.upload)
                response = await self._route.handler(request)
                context.has_failed = False  # the handler has dealt with any error of the Engine
            except Exception as error:
                response = self._error_response(error, context)

            async def send_and_record(message: Message) -> None:
                if message["type"] == "http.response.start":
                    context.status = message["status"]
                    request_id = (b"x-request-id", context.id.encode())
                    message["headers"] = [*message["headers"], request_id]
                    if ignored_fields:
                        names = ", ".join(ignored_fields).encode()
                        message["headers"].append((b"x-ignored-fields", names))
                await send(message)
                if message.get("more_body"):
                    # After a hang-up `send` never waits, so a fast stream could block the loop.
                    await asyncio.sleep(0)
                elif message["type"] == "http.response.body":
                    answered.set()

            await response(scope, receive, send_and_record)

    def _error_response(self, error: Exception, context: RequestContext) -> Response:
        context.note_error(error)
        if isinstance(error, errors.BoosterError):
            shown = error
        else:
            logger.error("%s failed, in request %s", self._operation, context.id, exc_info=error)
            shown = errors.BoosterError("an internal error occurred; the server's log has it")
        errors.drop_tracebacks(error)
        response = self._frontend.error_response(shown, status_of(type(shown)))
        match shown:
            case errors.TooManyRequests():
                response.headers["retry-after"] = str(shown.retry_after_s)
            case errors.Unavailable():
                response.headers["retry-after"] = "1"
            case errors.Unauthorized():
                response.headers["www-authenticate"] = "Bearer"
            case errors.RequestTooSlow():
                response.headers["connection"] = "close"
        return response
