"""Wraps every call of every service: admits it through the Gate, and maps errors to statuses."""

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

from ._context import Context, Handler, TimeoutContext

logger = logging.getLogger(__name__)


class _NoMethod(NotFound):
    """The call names a method that this server does not have."""


# The first match wins, so a subclass comes before its base.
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
# An error message is percent-encoded into a trailer, which can triple its length, and clients
# drop trailers of more than 8 KiB.
_MAX_MESSAGE_BYTES = 2000
_REQUEST_ID = "x-request-id"


class Interceptor(grpc.aio.ServerInterceptor):
    """The guard around all calls. A service needs an API key unless it is in `public_services`."""

    def __init__(self, gate: Gate, public_services: Collection[str], *, only_ipv4: bool) -> None:
        self._only_ipv4 = only_ipv4
        self._gate = gate
        self._public_prefixes = tuple(f"/{name}/" for name in public_services)
        self._admitted: set[asyncio.Task[Any]] = set()
        self.tasks: set[asyncio.Task[Any]] = set()
        """Every call, read and write that is in progress. Shutdown waits for them."""

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        _track_current_task(self.tasks)
        handler = await continuation(handler_call_details)
        method = handler_call_details.method if handler else "unknown"
        # On the wire every call is a pair of streams. For a stream-stream handler grpc reads
        # nothing until asked, so a call can be refused from its headers alone.
        return grpc.stream_stream_rpc_method_handler(partial(self._serve, method, handler))

    async def wait_for_admitted_calls(self) -> None:
        if self._admitted:
            await asyncio.wait(self._admitted)

    async def _serve(self, method: str, handler: Handler | None, _: object, raw: Context) -> None:
        """Serve one call. grpc cancels this task if the client leaves or the deadline passes."""
        context = TimeoutContext(raw, handler, self._gate.limits, self.tasks)
        try:
            if self._only_ipv4 and _is_remote_ipv6(raw.peer()):
                raise Forbidden("this server listens on IPv4 only; connect to its IPv4 address")
            if method.startswith(self._public_prefixes):
                await _run(handler, context)
                return
            # Reversed, so that the first value of a repeated header wins.
            metadata = reversed(tuple(raw.invocation_metadata() or ()))
            headers = {name: value for name, value in metadata if isinstance(value, str)}
            if _REQUEST_ID not in headers:  # make the id here, so that a refusal carries it too
                headers[_REQUEST_ID] = secrets.token_hex(8)
                context.set_response_metadata(((_REQUEST_ID, headers[_REQUEST_ID]),))
            with self._gate.admit(f"gRPC {method}", headers, client=_host(raw.peer())) as caller:
                _track_current_task(self._admitted)
                context.set_response_metadata(((_REQUEST_ID, caller.request_id),))
                await _run(handler, context)
        except (grpc.aio.AbortError, grpc.aio.InternalError):
            raise  # the service sent a status itself, or tried to on a call that had ended
        except Exception as error:
            _set_error_status(error, context)
            # A frame that holds the error would form a cycle, which keeps the request in memory.
            error.__traceback__ = error.__context__ = None


async def _run(handler: Handler | None, context: TimeoutContext) -> None:
    if handler is None:
        raise _NoMethod("there is no such method; `booster grpc proto` prints those there are")
    behaviour: Any = (
        handler.unary_unary or handler.unary_stream or handler.stream_unary or handler.stream_stream
    )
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


def _set_error_status(error: Exception, context: TimeoutContext) -> None:
    if not isinstance(error, BoosterError):
        logger.error("a gRPC call failed", exc_info=error)
        error = BoosterError("an internal error occurred; the server's log has it")
    statuses = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
    message = str(error).encode(errors="replace")[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    context.set_code(next(statuses, grpc.StatusCode.INTERNAL))
    context.set_details(message)
    if isinstance(error, TooManyRequests):
        # A channel with a retry policy obeys the pushback trailer.
        wait_s = error.retry_after_s
        waits = ("retry-after", str(wait_s)), ("grpc-retry-pushback-ms", str(wait_s * 1000))
        context.set_trailing_metadata((*context.trailing_metadata(), *waits))


def _track_current_task(tasks: set[asyncio.Task[Any]]) -> None:
    if task := asyncio.current_task():
        tasks.add(task)
        task.add_done_callback(tasks.discard)


def _is_remote_ipv6(peer: str) -> bool:
    """grpc opens 0.0.0.0 for IPv6 too, which a firewall may not expect. Only ::1 is let in."""
    return peer.startswith("ipv6:") and _host(peer) != "::1"


def _host(peer: str) -> str:
    """Return the address in a peer such as `ipv4:127.0.0.1:5000` or `ipv6:%5B::1%5D:5000`."""
    return unquote(peer).partition(":")[2].rpartition(":")[0].strip("[]")
