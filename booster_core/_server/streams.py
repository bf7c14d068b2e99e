"""Streaming responses, for every frontend."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

_CHUNKS_AHEAD = 64
_SILENCE_S = 5.0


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
