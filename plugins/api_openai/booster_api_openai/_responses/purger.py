"""When a stored response is deleted, its whole conversation must leave the prefix cache too.

A trigger lists each deleted response in the table `erased`. A row stays there until the Engine has
forgotten that conversation, so that after a crash the next start finishes the job.
"""

import asyncio
import logging
from sqlite3 import Connection

from booster_core import Engine, Unavailable

from .database import Database
from .ids import cache_record

logger = logging.getLogger(__name__)

_PAUSE_S = 1  # a full store drops a response for each new one, and those share one `forget`
_RETRY_S = 4


class CachePurger:
    """The background task that works through the table `erased`."""

    def __init__(self, engine: Engine, database: Database) -> None:
        self._engine = engine
        self._database = database
        self._changed = asyncio.Event()
        self._ended_turns: set[tuple[str, str, tuple[str, ...]]] = set()
        self._logged_problem = ""

    def wake(self) -> None:
        """Call this after a transaction that may have deleted a response."""
        self._changed.set()

    def turn_ended(self, tenant: str, conversation: str, response_ids: tuple[str, ...]) -> None:
        """Purge the conversation again if a response that this turn's prompt held is now gone.

        That response may have been deleted and purged after the turn read it from the store, but
        before the turn reached the Engine and put its text back in the cache.
        """
        self._ended_turns.add((tenant, conversation, response_ids))
        self.wake()

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                await self.flush()
            except Unavailable:
                await asyncio.sleep(_RETRY_S)
                self.wake()
            await asyncio.sleep(_PAUSE_S)

    async def flush(self) -> None:
        """Return once nothing that has been deleted is cached, or raise Unavailable."""
        if not self._database.exists():
            return
        ended_turns = set(self._ended_turns)

        def read(db: Connection) -> tuple[set[str], int]:
            rows = db.execute("SELECT number, tenant, conversation FROM erased").fetchall()
            records = {cache_record(tenant, conversation) for _, tenant, conversation in rows}
            query = "SELECT 1 FROM responses WHERE tenant = ? AND id = ?"
            for tenant, conversation, response_ids in ended_turns:
                if not all(db.execute(query, (tenant, id_)).fetchone() for id_ in response_ids):
                    records.add(cache_record(tenant, conversation))
            return records, max((number for number, _, _ in rows), default=0)

        records, last_row = await self._database.run(read)
        if records:
            await self.forget(records)
        self._ended_turns -= ended_turns
        if last_row:
            query = "DELETE FROM erased WHERE number <= ?"
            await self._database.run(lambda db: db.execute(query, (last_row,)).close(), writes=True)

    async def forget(self, records: set[str]) -> None:
        try:
            await self._engine.forget(records)
        except Unavailable as error:
            problem = f"a deleted response is still cached, as {error}"
            if problem != self._logged_problem:
                logger.warning("%s", problem)
            self._logged_problem = problem
            raise Unavailable(problem) from None
        self._logged_problem = ""
