"""Applies the server's `receive_s` and `send_s` limits to a call, as grpc has no such options."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import TYPE_CHECKING, Any

import grpc
from google.protobuf.message import DecodeError

from booster_core import InvalidRequest, RequestTooSlow, ServerLimits, Unavailable

if TYPE_CHECKING:
    Context = grpc.aio.ServicerContext[Any, Any]
    Handler = grpc.RpcMethodHandler[Any, Any]
else:
    Context, Handler = grpc.aio.ServicerContext, grpc.RpcMethodHandler


class TimeoutContext:
    """A proxy of grpc's ServicerContext whose reads and writes time out."""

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
