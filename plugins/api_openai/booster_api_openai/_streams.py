"""Server-sent streams whose failures and pauses look as they do in chat completions."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.responses import Response

from booster_core import BoosterError, InvalidRequest, server_sent, stream_response

from ._errors import error_body


async def event_stream(chunks: AsyncGenerator[bytes, None]) -> Response:
    """An error before the first chunk is raised, and a later one is the last event."""

    async def guarded() -> AsyncGenerator[bytes, None]:
        async with aclosing(chunks):
            yield await anext(chunks)
            try:
                async for chunk in chunks:
                    yield chunk
            except BoosterError as error:
                yield server_sent(
                    error_body(error, 400 if isinstance(error, InvalidRequest) else 500)
                )

    return await stream_response(guarded(), "text/event-stream", filler=lambda: b": waiting\n\n")
