"""Runs blocking work in a thread, and brings its progress to the event loop."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress

from booster_core._contracts.importer import Progress

from .source import Report

_INTERVAL_S = 0.1
_MOST_STAGES = 256
_PATIENCE_S = 1.0  # work that waits on a socket or a child process notices a stop only later


class _Stopped(BaseException):
    """Not an Exception, which a plugin might catch."""


class _Mailbox:
    """Holds the latest word of each stage."""

    def __init__(self) -> None:
        self.closed = False
        self._events: deque[Progress] = deque(maxlen=_MOST_STAGES)
        self._lock = threading.Lock()

    def put(self, event: Progress) -> None:
        if self.closed:
            raise _Stopped
        with self._lock:
            last = self._events[-1] if self._events else None
            if last and (last.stage, last.digest) == (event.stage, event.digest):
                self._events.pop()
            self._events.append(event)

    def take(self) -> list[Progress]:
        with self._lock:
            events = list(self._events)
            self._events.clear()
        return events


async def relay(
    work: Callable[[Report], object], succeeded: Callable[[], None]
) -> AsyncGenerator[Progress, None]:
    """Closing it stops `work` at its next report.

    `succeeded` runs on the loop if the work ends well, even when nobody is listening any more.
    """
    loop, mailbox = asyncio.get_running_loop(), _Mailbox()
    ended: asyncio.Future[BaseException | None] = loop.create_future()

    def end(error: BaseException | None) -> None:
        ended.set_result(error)
        if error is None:
            succeeded()

    def run() -> None:
        failure = None
        try:
            work(mailbox.put)
        except BaseException as error:
            failure = error
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(end, failure)

    # Not the loop's pool: hours of downloads would fill it, and would hold up an exit.
    threading.Thread(target=run, name="booster-library", daemon=True).start()
    try:
        finished = False
        while not finished:
            await asyncio.wait([ended], timeout=_INTERVAL_S)
            finished = ended.done()
            for event in mailbox.take():
                yield event
    finally:
        mailbox.closed = True
        if not ended.done():
            await asyncio.wait([ended], timeout=_PATIENCE_S)
    if failure := ended.result():
        raise failure
