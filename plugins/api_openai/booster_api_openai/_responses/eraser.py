"""Has the Engine forget the conversations that lost a response from the store."""

import asyncio
import logging
from sqlite3 import Connection

from booster_core import Engine, Unavailable

from .database import Database
from .ids import record_of

logger = logging.getLogger(__name__)

_PAUSE_S = 1  # a full store drops a response for each new one, and those share one `forget`
_RETRY_S = 4


class Eraser:
    """It works through the table `erased`, which a trigger fills whenever a response is deleted."""

    def __init__(self, engine: Engine, database: Database) -> None:
        self._engine = engine
        self._database = database
        self._changed = asyncio.Event()
        self._continued: set[tuple[str, str, tuple[str, ...]]] = set()
        self._problem = ""

    def wake(self) -> None:
        """Call it after a transaction that may have deleted something."""
        self._changed.set()

    def turn_ended(self, tenant: str, conversation: str, earlier: tuple[str, ...]) -> None:
        """`earlier` are the ids of the stored responses whose text the turn gave to the Engine.

        One of them may have been deleted and forgotten after it was read, but before the turn
        reached the Engine. So if any is gone now, the conversation is forgotten again.
        """
        self._continued.add((tenant, conversation, earlier))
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
        continued = set(self._continued)

        def read(db: Connection) -> tuple[set[str], int]:
            rows = db.execute("SELECT number, tenant, conversation FROM erased").fetchall()
            records = {record_of(tenant, conversation) for _, tenant, conversation in rows}
            query = "SELECT 1 FROM responses WHERE tenant = ? AND id = ?"
            for tenant, conversation, earlier in continued:
                if not all(db.execute(query, (tenant, each)).fetchone() for each in earlier):
                    records.add(record_of(tenant, conversation))
            return records, max((number for number, _, _ in rows), default=0)

        records, last = await self._database.run(read)
        if records:
            await self.forget(records)
        self._continued -= continued
        if last:
            query = "DELETE FROM erased WHERE number <= ?"
            await self._database.run(lambda db: db.execute(query, (last,)).close(), writes=True)

    async def forget(self, records: set[str]) -> None:
        try:
            await self._engine.forget(records)
        except Unavailable as error:
            problem = f"a deleted response is still cached, as {error}"
            if problem != self._problem:
                logger.warning("%s", problem)
            self._problem = problem
            raise Unavailable(problem) from None
        self._problem = ""
