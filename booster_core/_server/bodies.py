"""Reading and streaming HTTP bodies, for every frontend."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import Any

import pydantic_core
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .._errors import InvalidRequest, RequestTooLarge

MAX_BODY_BYTES = 16 * 1024 * 1024
_CHUNKS_AHEAD = 64
_SILENCE_S = 5.0


async def read_json(request: Request) -> dict[str, Any]:
    """The body as a JSON object, whatever its Content-Type, less the keys that are null."""
    too_large = RequestTooLarge(f"the request body is larger than {MAX_BODY_BYTES >> 20} MiB")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    if (encoding := request.headers.get("content-encoding", "identity")).lower() != "identity":
        raise InvalidRequest(f"the body is compressed ({encoding[:20]!r}); send it as plain JSON")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    if not body:
        raise InvalidRequest("the request has no body; send a JSON object")
    try:
        # This parser also refuses deep nesting and half characters, which `json` lets through.
        text = body.decode(json.detect_encoding(body))
        data = pydantic_core.from_json(text, allow_inf_nan=False)
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"the body is not UTF-8 at byte {error.start}; send UTF-8") from None
    except ValueError as error:
        raise InvalidRequest(f"the body is not valid JSON: {error}") from None
    if not isinstance(data, dict):
        raise InvalidRequest("the body must be a JSON object, in braces")
    return {key: value for key, value in data.items() if value is not None}


def server_sent(data: object, event: str | None = None) -> bytes:
    """One server-sent event that holds `data` as JSON."""
    # As ASCII, since some clients end a line at U+2028 or U+0085 as well.
    return ((f"event: {event}\n" if event else "") + f"data: {json.dumps(data)}\n\n").encode()


async def stream_response(
    chunks: AsyncGenerator[bytes, None],
    media_type: str,
    *,
    filler: Callable[[], bytes] | None = None,
) -> Response:
    """A response that streams `chunks`, and closes them when it ends for any reason.

    It waits for the first chunk, so an error before that is a real error response. After five
    seconds without another it sends what `filler` makes, so that nobody on the way gives up.
    """
    return _Stream(await anext(chunks, b""), chunks, media_type, filler)


class _Stream(Response):
    def __init__(
        self,
        first: bytes,
        rest: AsyncGenerator[bytes, None],
        media_type: str,
        filler: Callable[[], bytes] | None,
    ) -> None:
        super().__init__(
            None, 200, {"cache-control": "no-cache", "x-accel-buffering": "no"}, media_type
        )
        del self.headers["content-length"]
        self._first = first
        self._rest = rest
        self._filler = filler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Chunks that are ready together go out in one write. None is the end.
        ready: asyncio.Queue[bytes | None] = asyncio.Queue(_CHUNKS_AHEAD)

        async def produce() -> None:
            async with aclosing(self._rest):
                await ready.put(self._first)
                async for chunk in self._rest:
                    await ready.put(chunk)
            await ready.put(None)

        async def next_chunk() -> bytes | None:
            if self._filler is None or not ready.empty():
                return await ready.get()
            with suppress(TimeoutError):
                async with asyncio.timeout(_SILENCE_S):
                    return await ready.get()
            return self._filler() if ready.empty() else ready.get_nowait()

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(produce())
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            more = True
            while more:
                chunks = [await next_chunk(), *(ready.get_nowait() for _ in range(ready.qsize()))]
                more = chunks[-1] is not None
                body = b"".join(filter(None, chunks))
                await send({"type": "http.response.body", "body": body, "more_body": more})
