"""After a worker's crash: the back-off before its restart, and how its calls are retried."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from .._contracts.errors import Unavailable

Result = TypeVar("Result")

MAX_REQUEUES = 8
_STEADY_S = 60
_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 10


class WorkerDied(Unavailable):
    """A worker crashed or hung during a call, which may not have been the cause."""


class Recovery:
    """One pod's record of crashes."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.restarts = 0
        self.failures = 0
        """Crashes and failed restarts, since a worker last ran for a minute."""
        self._clock = clock
        self._up_since = self._not_before = clock()
        self._one_at_a_time = asyncio.Lock()

    @property
    def pause_s(self) -> float:
        """The time until the next worker may start."""
        return max(self._not_before - self._clock(), 0)

    def note_start(self) -> None:
        self._up_since = self._clock()

    def note_death(self) -> None:
        self.restarts += 1
        if self._clock() - self._up_since >= _STEADY_S:
            self.failures = 0
        self.note_failure()

    def note_failure(self) -> None:
        pause_s = _FIRST_PAUSE_S * 2 ** min(self.failures - 1, 16) if self.failures else 0
        self._not_before = self._clock() + min(pause_s, _LONGEST_PAUSE_S)
        self.failures += 1

    async def retry_after_crash(self, call: Callable[[], Awaitable[Result]]) -> Result:
        with suppress(WorkerDied):
            return await call()
        return await self.retry_alone(call)

    async def retry_alone(self, call: Callable[[], Awaitable[Result]]) -> Result:
        """Retry calls one at a time, so that a call that crashes the worker again fails alone."""
        async with self._one_at_a_time:
            with suppress(WorkerDied):
                return await call()
            return await call()
