"""What stands around every call of every service: the core's Gate, and errors as statuses."""

import asyncio
import inspect
import logging
import secrets
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc

from booster_core import (
    BoosterError,
    DeadlineExceeded,
    Forbidden,
    Gate,
    InvalidModel,
    InvalidRequest,
    InvalidSettings,
    NotFound,
    RequestTooLarge,
    RequestTooSlow,
    TooManyRequests,
    Unauthorized,
    Unavailable,
)

from ._context import Context, Handler, TimedContext

logger = logging.getLogger(__name__)


class _NoMethod(NotFound):
    pass


_STATUSES = {
    RequestTooLarge: grpc.StatusCode.RESOURCE_EXHAUSTED,
    RequestTooSlow: grpc.StatusCode.DEADLINE_EXCEEDED,
    InvalidRequest: grpc.StatusCode.INVALID_ARGUMENT,
    InvalidModel: grpc.StatusCode.INVALID_ARGUMENT,
    InvalidSettings: grpc.StatusCode.INVALID_ARGUMENT,
    Unauthorized: grpc.StatusCode.UNAUTHENTICATED,
    Forbidden: grpc.StatusCode.PERMISSION_DENIED,
    _NoMethod: grpc.StatusCode.UNIMPLEMENTED,
    NotFound: grpc.StatusCode.NOT_FOUND,
    TooManyRequests: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Unavailable: grpc.StatusCode.UNAVAILABLE,
    DeadlineExceeded: grpc.StatusCode.DEADLINE_EXCEEDED,
}
# A message travels in a trailer, up to three times as long. Clients drop those past 8 KiB.
_MESSAGE_BYTES = 2000
_ID = "x-request-id"
_CANCEL_S = 1


class Calls(grpc.aio.ServerInterceptor):
    """It sees every call, so a service is closed unless it is named as public."""

    def __init__(self, gate: Gate, public_services: Collection[str], *, only_ipv4: bool) -> None:
        self._only_ipv4 = only_ipv4
        self._gate = gate
        self._public = tuple(f"/{name}/" for name in public_services)
        self._admitted: set[asyncio.Task[Any]] = set()
        self.tasks: set[asyncio.Task[Any]] = set()
        """All that wait on grpc."""

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        _keep_this_task(self.tasks)
        handler = await continuation(handler_call_details)
        method = handler_call_details.method if handler else "unknown"
        # All kinds are alike on the wire, and for this one grpc reads nothing until it is asked.
        return grpc.stream_stream_rpc_method_handler(partial(self._serve, method, handler))

    async def ended(self) -> None:
        if self._admitted:
            await asyncio.wait(self._admitted)

    async def _serve(self, method: str, handler: Handler | None, _: object, raw: Context) -> None:
        """grpc cancels this when its client does, hangs up or passes its deadline."""
        context = TimedContext(raw, handler, self._gate.limits, self.tasks)
        try:
            if self._only_ipv4 and _is_remote_ipv6(raw.peer()):
                raise Forbidden("this server listens on IPv4 only; connect to its IPv4 address")
            if method.startswith(self._public):
                await _run(handler, context)
                return
            metadata = reversed(tuple(raw.invocation_metadata() or ()))  # the first one counts
            headers = {name: value for name, value in metadata if isinstance(value, str)}
            if _ID not in headers:  # made here, so that a refusal can name it too
                headers[_ID] = secrets.token_hex(8)
                context.describe_with(((_ID, headers[_ID]),))
            with self._gate.admit(f"gRPC {method}", headers, client=_host(raw.peer())) as caller:
                _keep_this_task(self._admitted)
                context.describe_with(((_ID, caller.request_id),))
                await _run(handler, context)
        except grpc.aio.AbortError:  # the service has sent a status itself
            raise
        except Exception as error:
            _refuse(error, context)
            # A frame that holds the error would make a cycle with these, and keep the request.
            error.__traceback__ = error.__context__ = None
            if isinstance(error, DeadlineExceeded):
                # grpc is about to cancel the call, and logs a traceback if a status meets that.
                await asyncio.sleep(_CANCEL_S)


async def _run(handler: Handler | None, context: TimedContext) -> None:
    if handler is None:
        raise _NoMethod("there is no such method; `booster grpc proto` prints those there are")
    kinds = handler.unary_unary, handler.unary_stream, handler.stream_unary, handler.stream_stream
    behaviour: Any = next(filter(None, kinds))
    request = context.requests() if handler.request_streaming else await context.read()
    if request is grpc.aio.EOF:
        raise InvalidRequest("the call ended without a request; send one message")
    try:
        result = behaviour(request, context)
    except NotImplementedError:  # a generated stub, such as the health library's List
        raise _NoMethod("this server does not implement the method") from None
    if inspect.isasyncgen(result):
        async for message in result:
            await context.write(message)
    elif (message := await result) is not None:
        await context.write(message)


def _refuse(error: Exception, context: TimedContext) -> None:
    if not isinstance(error, BoosterError):
        logger.error("a gRPC call failed", exc_info=error)
        error = BoosterError("an internal error occurred; the server's log has it")
    statuses = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
    message = str(error).encode(errors="replace")[:_MESSAGE_BYTES].decode(errors="ignore")
    context.set_code(next(statuses, grpc.StatusCode.INTERNAL))
    context.set_details(message)
    if isinstance(error, TooManyRequests):
        # The second is what a channel with a retry policy waits for.
        wait_s = error.retry_after_s
        waits = ("retry-after", str(wait_s)), ("grpc-retry-pushback-ms", str(wait_s * 1000))
        context.set_trailing_metadata((*context.trailing_metadata(), *waits))


def _keep_this_task(tasks: set[asyncio.Task[Any]]) -> None:
    if task := asyncio.current_task():
        tasks.add(task)
        task.add_done_callback(tasks.discard)


def _is_remote_ipv6(peer: str) -> bool:
    """grpc opens 0.0.0.0 for IPv6 too, which a firewall may not expect. `localhost` may be ::1."""
    return peer.startswith("ipv6:") and _host(peer) != "::1"


def _host(peer: str) -> str:
    """From `ipv4:127.0.0.1:5000` or `ipv6:%5B::1%5D:5000`."""
    return unquote(peer).partition(":")[2].rpartition(":")[0].strip("[]")
