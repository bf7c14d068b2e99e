"""JSON responses that are encoded and sent in pieces, so that a large one holds up nobody."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

_CHUNK_BYTES = 16 * 1024
_NUMBERS_AT_ONCE = 2048


async def large_json_response(content: object, media_type: str = "application/json") -> Response:
    """A response of JSON that may be large. Other requests are served while it is encoded.

    In `content`, bytes are JSON that is encoded already. An iterator is an array whose items are
    small, and are made only when their turn comes. Keys are strings.
    """
    chunks: deque[bytes] = deque()
    chunk = bytearray()
    for piece in _pieces(content):
        chunk += piece
        if len(chunk) >= _CHUNK_BYTES:
            chunks.append(bytes(chunk))
            chunk.clear()
            await asyncio.sleep(0)
    chunks.append(bytes(chunk))
    return _Chunked(chunks, media_type)


def _pieces(value: object) -> Iterator[bytes]:
    match value:
        case bytes():
            yield value
        case dict():
            yield b"{"
            for at, (key, member) in enumerate(value.items()):
                yield (b"," if at else b"") + _encode(key) + b":"
                yield from _pieces(member)
            yield b"}"
        case [int() | float(), *_]:
            starts = range(0, len(value), _NUMBERS_AT_ONCE)
            yield from _array([_encode(value[at : at + _NUMBERS_AT_ONCE])[1:-1]] for at in starts)
        case list() | tuple():
            yield from _array(map(_pieces, value))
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


def _encode(value: object) -> bytes:
    return to_json(value, inf_nan_mode="null")


class _Chunked(Response):
    def __init__(self, chunks: deque[bytes], media_type: str) -> None:
        super().__init__(None, 200, {"content-length": str(sum(map(len, chunks)))}, media_type)
        self._chunks = chunks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        while self._chunks:
            body = self._chunks.popleft()
            more = bool(self._chunks)
            await send({"type": "http.response.body", "body": body, "more_body": more})
