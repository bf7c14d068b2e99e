"""Removes the copies of deleted text: those in SQLite's WAL, and those that the Engine caches."""

import asyncio
import logging

from booster_core import Engine, Unavailable

from ._store import Store

logger = logging.getLogger(__name__)

_PAUSE_S = 1  # so that jobs which expire in a stream share one checkpoint and one `forget`
_RETRY_S = 4


class Eraser:
    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine = engine
        self._store = store
        self._changed = asyncio.Event()
        self._lock = asyncio.Lock()
        self._problem = ""

    def wake(self) -> None:
        """Call it after a transaction that may have deleted something."""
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
        """Return once nothing that has been deleted has a copy, or raise Unavailable."""
        async with self._lock:
            if not (erased := await self._store.erased()):
                return
            try:
                try:
                    await self._store.database.empty_wal()
                finally:
                    await self._engine.forget(set(erased.values()))
            except Unavailable as error:
                problem = f"deleted text still has copies, as {error}; the server keeps trying"
                if problem != self._problem:
                    logger.warning("%s", problem)
                self._problem = problem
                raise Unavailable(problem) from None
            self._problem = ""
            await self._store.clear_erased(max(erased))
