"""A response's events, numbered and sent."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import count

from starlette.responses import Response

from booster_core import server_sent, stream_response

from .._bodies import Json
from .response import Draft


async def response_stream(draft: Draft, batches: AsyncGenerator[list[Json], None]) -> Response:
    numbers = count()

    def sent(event: Json) -> bytes:
        return server_sent(event | {"sequence_number": next(numbers)}, event["type"])

    async def chunks() -> AsyncGenerator[bytes, None]:
        async with aclosing(batches):
            async for events in batches:
                yield b"".join(map(sent, events))

    def filler() -> bytes:
        # Only an event resets Codex's idle timer: its parser swallows comments.
        return sent(draft.state()) if draft.fields["status"] == "in_progress" else b""

    return await stream_response(chunks(), "text/event-stream", filler=filler)
