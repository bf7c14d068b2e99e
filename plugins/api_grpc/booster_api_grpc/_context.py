"""A call's reads and writes, under the limits of time for which grpc has no option."""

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


class TimedContext:
    """What a service gets in place of grpc's context, to which it passes everything else."""

    def __init__(
        self,
        context: Context,
        handler: Handler | None,
        limits: ServerLimits,
        tasks: set[asyncio.Task[Any]],
    ) -> None:
        self._context, self._limits, self._tasks = context, limits, tasks
        self._decode: Any = handler and handler.request_deserializer
        self._encode: Any = handler and handler.response_serializer
        self._headers: tuple[tuple[str, str], ...] | None = ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def describe_with(self, metadata: tuple[tuple[str, str], ...]) -> None:
        """For the trailers, and the headers if a message follows.

        A refusal has no headers, since a client that has had some will not retry.
        """
        self._headers = metadata
        self._context.set_trailing_metadata(metadata)

    async def read(self) -> Any:
        try:
            data = await self._within(self._limits.receive_s, self._context.read())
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
            await self._within(self._limits.send_s, self._send(data))
        except TimeoutError:
            raise Unavailable(
                f"the answer was not read for {self._limits.send_s:g} s; "
                "read it as it comes, or raise the server's --limit send_s"
            ) from None

    async def _send(self, data: bytes) -> None:
        if (headers := self._headers) is not None:
            self._headers = None
            await self._context.send_initial_metadata(headers)
        await self._context.write(data)

    async def _within(self, limit_s: float, operation: Coroutine[Any, Any, Any]) -> Any:
        """grpc cannot take an operation back, so a late one is left to end with its call."""
        self._tasks.add(task := asyncio.create_task(operation))
        task.add_done_callback(self._forget)
        await asyncio.wait([task], timeout=limit_s)
        if not task.done():
            raise TimeoutError
        if isinstance(task.exception(), grpc.aio.BaseError):  # the client left meanwhile
            raise asyncio.CancelledError
        return task.result()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # or asyncio would log it
