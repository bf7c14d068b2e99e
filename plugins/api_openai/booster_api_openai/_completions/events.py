"""Runs the Engine requests of one call side by side."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from booster_core import Engine, Event, GenerateRequest, Started

_EVENTS_AHEAD = 64


async def merged_events(
    engine: Engine, requests: Sequence[GenerateRequest]
) -> AsyncGenerator[tuple[int, Event], None]:
    """Each event with its request's index. None comes until all have started or one is refused."""
    if len(requests) == 1:
        async with aclosing(engine.generate(requests[0])) as events:
            async for event in events:
                yield 0, event
        return
    queue: asyncio.Queue[tuple[int, Event] | Exception | None] = asyncio.Queue(_EVENTS_AHEAD)

    async def relay(index: int) -> None:
        try:
            async with aclosing(engine.generate(requests[index])) as events:
                async for event in events:
                    await queue.put((index, event))
            await queue.put(None)
        except Exception as error:
            await queue.put(error)

    tasks = [asyncio.create_task(relay(index)) for index in range(len(requests))]
    unstarted = unfinished = len(requests)
    held = []
    try:
        while unfinished:
            item = await queue.get()
            if isinstance(item, Exception):
                raise item
            if item is None:
                unfinished -= 1
                continue
            held.append(item)
            unstarted -= isinstance(item[1], Started)
            if not unstarted:
                for ready in held:
                    yield ready
                held.clear()
    finally:
        for task in tasks:
            task.cancel()
        # An error's traceback holds these variables, and a cycle would keep the request in memory.
        item = None
        while not queue.empty():
            queue.get_nowait()
