"""Wraps every call: admits it through the Gate, times it out, and maps its errors to statuses."""

import asyncio
import inspect
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import grpc
from google.protobuf.message import DecodeError

from booster_core import (
    BoosterError,
    Forbidden,
    Gate,
    InvalidRequest,
    NotFound,
    RequestTooSlow,
    ServerLimits,
    TooManyRequests,
    Unavailable,
    status_of,
)

if TYPE_CHECKING:
    Context = grpc.aio.ServicerContext[Any, Any]
    Handler = grpc.RpcMethodHandler[Any, Any]
else:
    Context, Handler = grpc.aio.ServicerContext, grpc.RpcMethodHandler

logger = logging.getLogger(__name__)


class _NoMethod(NotFound):
    """The call names a method that this server does not have."""


_CODE_OF_HTTP_STATUS = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    408: grpc.StatusCode.DEADLINE_EXCEEDED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
    504: grpc.StatusCode.DEADLINE_EXCEEDED,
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


class TimeoutContext:
    """A proxy of grpc's ServicerContext that applies `receive_s` and `send_s`, as grpc cannot."""

    def __init__(
        self,
        context: Context,
        handler: Handler | None,
        limits: ServerLimits,
        tasks: set[asyncio.Task[Any]],
    ) -> None:
        self._context = context
        self._limits = limits
        self._tasks = tasks
        self._decode: Any = handler and handler.request_deserializer
        self._encode: Any = handler and handler.response_serializer
        self._headers: tuple[tuple[str, str], ...] | None = ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def set_response_metadata(self, metadata: tuple[tuple[str, str], ...]) -> None:
        """Send the metadata in the trailers, and in the headers too if a message follows.

        A refusal has no headers, since a client that has received headers will not retry.
        """
        self._headers = metadata
        self._context.set_trailing_metadata(metadata)

    async def read(self) -> Any:
        try:
            data = await self._with_timeout(self._limits.receive_s, self._context.read())
        except TimeoutError:
            raise RequestTooSlow(
                f"the request took more than {self._limits.receive_s:g} s to arrive; "
                "send it faster, or raise the server's --limit receive_s"
            ) from None
        try:
            return self._decode(data) if self._decode and data is not grpc.aio.EOF else data
        except DecodeError:
            raise InvalidRequest("the request is not a message of this method's type") from None

    async def requests(self) -> AsyncIterator[Any]:
        while (request := await self.read()) is not grpc.aio.EOF:
            yield request

    async def write(self, message: Any) -> None:
        data = self._encode(message) if self._encode else message
        try:
            await self._with_timeout(self._limits.send_s, self._send(data))
        except TimeoutError:
            raise Unavailable(
                f"the answer was not read for {self._limits.send_s:g} s; "
                "read it as it comes, or raise the server's --limit send_s"
            ) from None

    async def _send(self, data: bytes) -> None:
        if self._headers is not None:
            headers, self._headers = self._headers, None
            await self._context.send_initial_metadata(headers)
        await self._context.write(data)

    async def _with_timeout(self, limit_s: float, operation: Coroutine[Any, Any, Any]) -> Any:
        """grpc cannot cancel a read or write, so one that times out runs until its call ends."""
        task = asyncio.create_task(operation)
        self._tasks.add(task)
        task.add_done_callback(self._on_done)
        await asyncio.wait([task], timeout=limit_s)
        if not task.done():
            raise TimeoutError
        if isinstance(task.exception(), grpc.aio.BaseError):  # the call was cancelled meanwhile
            raise asyncio.CancelledError
        return task.result()

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # asyncio logs an exception that nobody has retrieved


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
    code = _CODE_OF_HTTP_STATUS.get(status_of(type(error)), grpc.StatusCode.INTERNAL)
    message = str(error).encode(errors="replace")[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    context.set_code(grpc.StatusCode.UNIMPLEMENTED if isinstance(error, _NoMethod) else code)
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
