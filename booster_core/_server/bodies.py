"""Reads request bodies within the server's limits, for every frontend. JSON must be UTF-8."""

import asyncio
import time
from typing import Any

from starlette.requests import Request
from starlette.types import Message, Receive, Scope

from .._contracts.errors import InvalidRequest, RequestTooSlow
from .._contracts.gate import current_caller
from .._contracts.limits import ServerLimits
from .._engine.offloading import offload


class LimitedRequest(Request):
    """A request whose body is held to the limits on size and time, however a handler reads it."""

    def __init__(
        self, scope: Scope, receive: Receive, limits: ServerLimits, is_upload: bool
    ) -> None:
        super().__init__(scope, _limited(receive, limits, is_upload))
        if not is_upload:
            limits.check_body(int(self.headers.get("content-length", 0)))

    async def json(self) -> Any:
        body = await self.body()
        return await offload(_parse, body, size_bytes=len(body))


def _limited(receive: Receive, limits: ServerLimits, is_upload: bool) -> Receive:
    """A body gets `receive_s` in all. An upload may have any size, and gets that for each chunk."""
    size_bytes = 0
    left_s: float | None = limits.receive_s

    async def receive_within_limits() -> Message:
        nonlocal size_bytes, left_s
        started_at = time.monotonic()
        try:
            async with asyncio.timeout(left_s):
                message = await receive()
        except TimeoutError:
            raise RequestTooSlow(
                f"the request's body took more than {limits.receive_s:g} s; "
                "send it faster, or raise the server's --limit receive_s"
            ) from None
        if left_s is not None and not is_upload:
            left_s -= time.monotonic() - started_at
            size_bytes += len(message.get("body", b""))
            limits.check_body(size_bytes)
        if not message.get("more_body"):
            left_s = None  # a later call only waits for the client to hang up
        return message

    return receive_within_limits


async def read_json(request: Request) -> dict[str, Any]:
    """The body as a JSON object, whatever its Content-Type. Keys that are null are left out."""
    encoding = request.headers.get("content-encoding", "identity")
    if encoding.lower() != "identity":
        raise InvalidRequest(f"the body is compressed ({encoding[:20]!r}); send it as plain JSON")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
    return await offload(_parse_object, body, size_bytes=len(body))


def _parse_object(body: bytearray) -> dict[str, Any]:
    data = _parse(body)
    if not isinstance(data, dict):
        raise InvalidRequest("the body must be a JSON object, in braces")
    return {key: value for key, value in data.items() if value is not None}


def _parse(body: bytes | bytearray) -> Any:
    if not body:
        raise InvalidRequest("the request has no body; send a JSON object")
    if b"\0" in body[:2]:  # UTF-16 without a BOM would decode, and fail as baffling JSON
        raise InvalidRequest("the body is not UTF-8, as it has zero bytes; send UTF-8")
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"the body is not UTF-8 at byte {error.start}; send UTF-8") from None
    return current_caller().limits.parse_json(text)
