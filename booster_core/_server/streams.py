"""Responses that are sent in pieces, for every frontend: streams, and large JSON."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import aclosing, suppress
from functools import partial

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

_CHUNKS_AHEAD = 64
_SILENCE_S = 5.0
_JSON_CHUNK_BYTES = 16 * 1024
_NUMBERS_AT_ONCE = 2048

_encode = partial(to_json, inf_nan_mode="null")


def server_sent(data: object, event: str | None = None) -> bytes:
    """One server-sent event that holds `data` as JSON."""
    header = f"event: {event}\n" if event else ""
    # The JSON is ASCII, since some clients also end a line at U+2028 or U+0085.
    return f"{header}data: {json.dumps(data)}\n\n".encode()


async def stream_response(
    chunks: AsyncGenerator[bytes, None],
    media_type: str,
    *,
    filler: Callable[[], bytes] | None = None,
) -> Response:
    """A response that streams `chunks`, and closes them when it ends for any reason.

    This waits for the first chunk, so an error before that becomes a real error response. `filler`
    makes the keep-alive that is sent after five silent seconds, so that no proxy times out.
    """
    return _Stream(await anext(chunks, b""), chunks, media_type, filler)


class _Stream(Response):
    """Reads ahead of the client, so that chunks which are ready together go out in one write."""

    def __init__(
        self,
        first: bytes,
        rest: AsyncGenerator[bytes, None],
        media_type: str,
        filler: Callable[[], bytes] | None,
    ) -> None:
        headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        super().__init__(None, 200, headers, media_type)
        del self.headers["content-length"]
        self._first, self._rest, self._filler = first, rest, filler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ready: asyncio.Queue[bytes | None] = asyncio.Queue(_CHUNKS_AHEAD)  # None marks the end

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
                chunks = [await next_chunk()]
                while not ready.empty():
                    chunks.append(ready.get_nowait())
                more = chunks[-1] is not None
                body = b"".join(filter(None, chunks))
                await send({"type": "http.response.body", "body": body, "more_body": more})


async def large_json_response(content: object, media_type: str = "application/json") -> Response:
    """A response of JSON that may be large. Other requests are served while it is encoded.

    In `content`, bytes are JSON that is encoded already. An iterator is an array whose items are
    small, and are made only when their turn comes. Keys are strings.
    """
    chunks: deque[bytes] = deque()
    chunk = bytearray()
    for piece in _json_pieces(content):
        chunk += piece
        if len(chunk) >= _JSON_CHUNK_BYTES:
            chunks.append(bytes(chunk))
            chunk.clear()
            await asyncio.sleep(0)
    chunks.append(bytes(chunk))
    return _Chunks(chunks, media_type)


def _json_pieces(value: object) -> Iterator[bytes]:
    match value:
        case bytes():
            yield value
        case dict():
            yield b"{"
            for at, (key, member) in enumerate(value.items()):
                yield (b"," if at else b"") + _encode(key) + b":"
                yield from _json_pieces(member)
            yield b"}"
        case [int() | float(), *_]:  # numbers are encoded many at once, without their brackets
            starts = range(0, len(value), _NUMBERS_AT_ONCE)
            yield from _array([_encode(value[at : at + _NUMBERS_AT_ONCE])[1:-1]] for at in starts)
        case list() | tuple():
            yield from _array(map(_json_pieces, value))
        case Iterator():
            yield from _array([_encode(item)] for item in value)
        case _:
            yield _encode(value)


def _array(items: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    yield b"["
    for at, pieces in enumerate(items):
        if at:
            yield b","
        yield from pieces
    yield b"]"


class _Chunks(Response):
    """A body of known length, whose chunks are freed as they are sent."""

    def __init__(self, chunks: deque[bytes], media_type: str) -> None:
        super().__init__(None, 200, {"content-length": str(sum(map(len, chunks)))}, media_type)
        self._chunks = chunks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        while self._chunks:
            body = self._chunks.popleft()
            more = bool(self._chunks)
            await send({"type": "http.response.body", "body": body, "more_body": more})
