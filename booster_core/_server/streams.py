"""Responses that are sent in pieces, for every frontend: streams, and large JSON."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator
from contextlib import aclosing, suppress
from functools import partial
from typing import TypeVar

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .._contracts.errors import BoosterError
from .request_context import status_of

Item = TypeVar("Item")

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


async def read_ahead(
    *sources: AsyncGenerator[Item, None], limit: int = 64
) -> AsyncGenerator[list[Item], None]:
    """Run generators side by side, and yield lists of the items that are ready together.

    At most `limit` items wait to be read, or any number with 0. An item is never None. A source's
    error is raised after the items that came before it. Closing this generator stops the sources.
    """
    ready: asyncio.Queue[Item | Exception | None] = asyncio.Queue(limit)  # None ends one source

    async def relay(source: AsyncGenerator[Item, None]) -> None:
        try:
            async with aclosing(source):
                async for item in source:
                    await ready.put(item)
            await ready.put(None)
        except Exception as error:
            await ready.put(error)

    tasks = [asyncio.create_task(relay(source)) for source in sources]
    unfinished = len(tasks)
    try:
        while unfinished:
            batch = [await ready.get(), *(ready.get_nowait() for _ in range(ready.qsize()))]
            unfinished -= sum(each is None for each in batch)
            errors = [each for each in batch if isinstance(each, Exception)]
            if items := [e for e in batch if not (e is None or isinstance(e, Exception))]:
                yield items
            if errors:
                raise errors[0]
    finally:
        for task in tasks:
            task.cancel()
        # An error's traceback holds this frame, and a cycle would keep the request in memory.
        batch, errors = [], []
        while not ready.empty():
            ready.get_nowait()


async def stream_response(
    chunks: AsyncGenerator[bytes, None],
    media_type: str,
    *,
    filler: Callable[[], bytes] | None = None,
    on_error: Callable[[BoosterError, int], bytes] | None = None,
) -> Response:
    """A response that streams `chunks`, and closes them when it ends for any reason.

    This waits for the first chunk, so an error before that becomes a real error response.
    `on_error` makes the last chunk of a later BoosterError and its HTTP status. `filler` makes the
    keep-alive that is sent after five silent seconds, so that no proxy times out.
    """
    first = await anext(chunks, b"")

    async def produce(ready: asyncio.Queue[bytes | None]) -> None:
        try:
            async with aclosing(chunks):
                await ready.put(first)
                async for chunk in chunks:
                    await ready.put(chunk)
        except BoosterError as error:
            if on_error is None:
                raise
            await ready.put(on_error(error, status_of(type(error))))
        await ready.put(None)

    return _Stream(produce, media_type, filler)


class _Stream(Response):
    """Reads ahead of the client, so that chunks which are ready together go out in one write."""

    def __init__(
        self,
        produce: Callable[[asyncio.Queue[bytes | None]], Coroutine[None, None, None]],
        media_type: str,
        filler: Callable[[], bytes] | None,
    ) -> None:
        headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        super().__init__(None, 200, headers, media_type)
        del self.headers["content-length"]
        self._produce, self._filler = produce, filler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ready: asyncio.Queue[bytes | None] = asyncio.Queue(_CHUNKS_AHEAD)  # None marks the end

        async def next_chunk() -> bytes | None:
            if self._filler is None or not ready.empty():
                return await ready.get()
            with suppress(TimeoutError):
                async with asyncio.timeout(_SILENCE_S):
                    return await ready.get()
            return self._filler() if ready.empty() else ready.get_nowait()

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._produce(ready))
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
