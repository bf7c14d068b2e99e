"""Writes the Engine's events to a call, as fast as its client takes them."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from booster_core import Event

from . import _replies as replies
from ._requests import Call

_EVENTS_AHEAD = 64


async def stream(events: AsyncGenerator[Event, None], call: Call) -> None:
    """A write waits for HTTP/2's flow control, and meanwhile the Engine keeps what is unread."""
    ready: asyncio.Queue[Event | Exception | None] = asyncio.Queue(_EVENTS_AHEAD)  # None is the end

    async def produce() -> None:
        try:
            async with aclosing(events):
                async for event in events:
                    await ready.put(event)
        except Exception as error:
            await ready.put(error)
        else:
            await ready.put(None)

    producer = asyncio.create_task(produce())
    try:
        while True:
            batch = [await ready.get(), *(ready.get_nowait() for _ in range(ready.qsize()))]
            for message in replies.events(item for item in batch if isinstance(item, Event)):
                await call.write(message)
            if (last := batch[-1]) is None:
                return
            if isinstance(last, Exception):
                raise last
    finally:
        producer.cancel()
        # An error's traceback holds these variables, and a cycle would keep the request in memory.
        batch, last = [], None
        while not ready.empty():
            ready.get_nowait()
