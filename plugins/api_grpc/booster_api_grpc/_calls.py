"""What stands around every call: admission, the deadline, and errors as statuses."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.message import Message

from booster_core import (
    BoosterError,
    DeadlineExceeded,
    Forbidden,
    InvalidModel,
    InvalidRequest,
    InvalidSettings,
    NotFound,
    RequestTooLarge,
    Unavailable,
)

from ._fields import Fields, decode

logger = logging.getLogger(__name__)

_STATUSES = {
    RequestTooLarge: grpc.StatusCode.RESOURCE_EXHAUSTED,
    InvalidRequest: grpc.StatusCode.INVALID_ARGUMENT,
    InvalidModel: grpc.StatusCode.INVALID_ARGUMENT,
    InvalidSettings: grpc.StatusCode.INVALID_ARGUMENT,
    Forbidden: grpc.StatusCode.PERMISSION_DENIED,
    NotFound: grpc.StatusCode.NOT_FOUND,
    Unavailable: grpc.StatusCode.UNAVAILABLE,
    DeadlineExceeded: grpc.StatusCode.DEADLINE_EXCEEDED,
}
# A message travels in a trailer, up to three times as long. Clients drop those past 8 KiB.
_MESSAGE_BYTES = 2000


@dataclass(frozen=True)
class Call:
    fields: Fields
    """Those that the request set."""
    terms: Fields
    """What the Engine's requests take from the call itself, and not from its message."""
    write: Callable[[Message], Awaitable[None]]


Method = Callable[[Call], Awaitable[Message | None]]


class Calls:
    def __init__(self) -> None:
        self.refusal: str | None = "the server is loading its models; try again shortly"
        self._count = 0
        self._idle = asyncio.Event()
        self._idle.set()

    async def ended(self) -> None:
        await self._idle.wait()

    async def serve(
        self,
        method: Method,
        request_type: type[Message],
        data: bytes,
        context: grpc.aio.ServicerContext[bytes, Any],
    ) -> Message | None:
        """grpc cancels this when its client does, hangs up or passes its deadline."""

        async def write(message: Message) -> None:
            try:
                await context.write(message)
            except grpc.aio.InternalError:  # the client left during the write
                raise asyncio.CancelledError from None

        self._count += 1
        self._idle.clear()
        try:
            terms = self._admit(context)
            return await method(Call(decode(request_type, data), terms, write))
        except Exception as error:
            status, message = _explain(error)
            context.set_code(status)
            context.set_details(message)
            return None
        finally:
            self._count -= 1
            if not self._count:
                self._idle.set()

    def _admit(self, context: grpc.aio.ServicerContext[bytes, Any]) -> Fields:
        """Keys belong here: read `invocation_metadata`, and refuse or add a `tenant`."""
        if self.refusal:
            raise Unavailable(self.refusal)
        left_s = context.time_remaining()
        return {"deadline": None if left_s is None else time.time() + left_s}


def _explain(error: Exception) -> tuple[grpc.StatusCode, str]:
    if not isinstance(error, BoosterError):
        logger.error("a gRPC call failed", exc_info=error)
        error = BoosterError("an internal error occurred; the server's log has it")
    statuses = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
    message = str(error).encode(errors="replace")[:_MESSAGE_BYTES].decode(errors="ignore")
    return next(statuses, grpc.StatusCode.INTERNAL), message
