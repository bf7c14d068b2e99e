"""Reading requests' bodies, for every frontend."""

import asyncio
import json
import time
from typing import Any

from starlette.requests import Request
from starlette.types import Message, Receive, Scope

from .._contracts.errors import InvalidRequest, RequestTooSlow
from .._contracts.gate import current_caller
from .._contracts.limits import ServerLimits
from .._engine.offloading import offload


class LimitedRequest(Request):
    """However a handler reads its body, that is held to the limits of size and time."""

    def __init__(
        self, scope: Scope, receive: Receive, limits: ServerLimits, *, is_upload: bool
    ) -> None:
        super().__init__(scope, _limited(receive, limits, is_upload=is_upload))
        self._limits, self._is_upload = limits, is_upload

    def check_length(self) -> None:
        if not self._is_upload:
            self._limits.check_body(int(self.headers.get("content-length", 0)))

    async def json(self) -> Any:
        body = await self.body()
        return await offload(_parse, body, size_bytes=len(body))


def _limited(receive: Receive, limits: ServerLimits, *, is_upload: bool) -> Receive:
    size_bytes, left_s, is_whole = 0, limits.receive_s, False

    async def limited() -> Message:
        nonlocal size_bytes, left_s, is_whole
        began = time.monotonic()
        try:
            async with asyncio.timeout(None if is_whole else left_s):
                message = await receive()
        except TimeoutError:
            raise RequestTooSlow(
                f"the request's body took more than {limits.receive_s:g} s; "
                "send it faster, or raise the server's --limit receive_s"
            ) from None
        is_whole = not message.get("more_body")
        if not is_upload:
            left_s -= time.monotonic() - began
            size_bytes += len(message.get("body", b""))
            limits.check_body(size_bytes)
        return message

    return limited


async def read_json(request: Request) -> dict[str, Any]:
    """The body as a JSON object, whatever its Content-Type, less the keys that are null."""
    if (encoding := request.headers.get("content-encoding", "identity")).lower() != "identity":
        raise InvalidRequest(f"the body is compressed ({encoding[:20]!r}); send it as plain JSON")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
    return await offload(_parse_object, body, size_bytes=len(body))


def _parse_object(body: bytearray) -> dict[str, Any]:
    if not isinstance(data := _parse(body), dict):
        raise InvalidRequest("the body must be a JSON object, in braces")
    return {key: value for key, value in data.items() if value is not None}


def _parse(body: bytes | bytearray) -> Any:
    if not body:
        raise InvalidRequest("the request has no body; send a JSON object")
    try:
        text = body.decode(json.detect_encoding(body))
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"the body is not UTF-8 at byte {error.start}; send UTF-8") from None
    return current_caller().limits.parse_json(text)
