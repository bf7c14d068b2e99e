"""What follows a worker's death: when another may start, and which calls it gets again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from .._errors import Unavailable

Result = TypeVar("Result")

MOST_REQUEUES = 8
_STEADY_S = 60
_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 10


class WorkerDied(Unavailable):
    """The call itself may be blameless."""


class Recovery:
    """One for each pod."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.restarts = 0
        self.failures = 0
        """Deaths and failed restarts, since a worker last ran for a minute."""
        self._clock = clock
        self._up_since = self._not_before = clock()
        self._probation = asyncio.Lock()

    @property
    def pause_s(self) -> float:
        """Until the next worker may start."""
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

    async def despite_a_death(self, call: Callable[[], Awaitable[Result]]) -> Result:
        with suppress(WorkerDied):
            return await call()
        return await self.on_probation(call)

    async def on_probation(self, call: Callable[[], Awaitable[Result]]) -> Result:
        """Calls that saw a death go one at a time, in order, so that only its cause sees more."""
        async with self._probation:
            with suppress(WorkerDied):
                return await call()
            return await call()
