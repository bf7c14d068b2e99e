"""Text that a frontend deletes has copies, as in the prefix cache, which must be erased too.

The frontend lists what it deletes in the same transaction, and keeps that list until the copies are
gone. So after a crash or a failure, a later attempt finishes the job.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from .._contracts.errors import Unavailable

logger = logging.getLogger(__name__)

Work = Callable[[], Coroutine[None, None, None]]

_PAUSE_S = 1  # between flushes, so that deletions which are close together share one
_RETRY_S = 4


class Eraser:
    """Calls `erase`, which works off the frontend's list, until it does not raise Unavailable."""

    def __init__(self, erase: Work) -> None:
        self._erase = erase
        self._changed = asyncio.Event()
        self._lock = asyncio.Lock()
        self._logged_problem = ""

    def wake(self) -> None:
        """Schedule a flush. Call this after any transaction that may have deleted text."""
        self._changed.set()

    async def flush(self) -> None:
        """Erase every copy of the text deleted so far, or raise Unavailable."""
        async with self._lock:
            await self._erase()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Remove the copies in this block. A failure says that they remain, and is logged once."""
        try:
            yield
        except Unavailable as error:
            problem = f"deleted text still has copies, as {error}"
            if problem != self._logged_problem:
                logger.warning("%s", problem)
            self._logged_problem = problem
            raise Unavailable(problem) from None
        self._logged_problem = ""

    @asynccontextmanager
    async def running(self, *loops: Work) -> AsyncIterator[None]:
        """Flush in the background, beside the frontend's own `loops`, and once more after them."""
        tasks = [asyncio.create_task(loop()) for loop in (*loops, self._keep_flushing)]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            with suppress(Unavailable):
                await self.flush()

    async def _keep_flushing(self) -> None:
        while True:
            self._changed.clear()
            try:
                await self.flush()
            except Unavailable:
                await asyncio.sleep(_RETRY_S)
                self.wake()
            await asyncio.sleep(_PAUSE_S)
            await self._changed.wait()
