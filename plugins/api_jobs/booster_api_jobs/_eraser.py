"""Removes the copies of deleted text: those in SQLite's WAL, and those that the Engine caches."""

import asyncio
import logging

from booster_core import Engine, Unavailable

from ._store import Store

logger = logging.getLogger(__name__)

_PAUSE_S = 1  # between flushes, so that jobs which expire close together share one
_RETRY_S = 4


class Eraser:
    """A background task that works off the store's `erased` table."""

    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine = engine
        self._store = store
        self._changed = asyncio.Event()
        self._lock = asyncio.Lock()
        self._last_warning = ""

    def wake(self) -> None:
        """Schedule a flush. Call this after any transaction that may have deleted text."""
        self._changed.set()

    async def run(self) -> None:
        while True:
            self._changed.clear()
            try:
                await self.flush()
            except Unavailable:
                await asyncio.sleep(_RETRY_S)
                self.wake()
            await asyncio.sleep(_PAUSE_S)
            await self._changed.wait()

    async def flush(self) -> None:
        """Remove every copy of the text deleted so far, or raise Unavailable."""
        async with self._lock:
            erased = await self._store.erased()
            if not erased:
                return
            try:
                try:
                    await self._store.database.truncate_wal()
                finally:
                    await self._engine.forget(set(erased.values()))
            except Unavailable as error:
                problem = f"deleted text still has copies, as {error}; the server keeps trying"
                if problem != self._last_warning:
                    logger.warning("%s", problem)
                self._last_warning = problem
                raise Unavailable(problem) from None
            self._last_warning = ""
            await self._store.clear_erased(max(erased))
