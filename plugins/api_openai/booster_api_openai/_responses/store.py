"""Stored responses, kept apart by key, within bounds on their age and size."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from sqlite3 import Connection

from booster_core import NotFound, Unavailable, current_caller

from .._bodies import Json
from .._options import Options
from .database import Database
from .ids import response_of

_SWEEP_S = 600
_LIVE = "tenant = :tenant AND used > :oldest"
# A response and those before it. Each is older than the next, so a damaged file cannot loop.
_CHAIN = f"""
WITH RECURSIVE chain(number, previous, size) AS (
    SELECT number, previous, size FROM responses WHERE id = :id AND {_LIVE}
    UNION ALL
    SELECT r.number, r.previous, r.size FROM chain JOIN responses r
    ON r.id = chain.previous AND r.number < chain.number AND {_LIVE}
)
"""
_ONE = f"FROM responses JOIN bodies USING (number) WHERE id = :id AND {_LIVE}"


class Store:
    """Each method sees only the responses of the current caller's key."""

    def __init__(self, database: Database, options: Options) -> None:
        self._database = database
        self._retention_s = options.retention_s
        self._most_bytes = options.store_mb * 2**20
        self.enabled = options.store_mb > 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        sweeper = asyncio.create_task(self._keep_sweeping())
        try:
            yield
        finally:
            sweeper.cancel()
            await self._database.close()

    async def check(self) -> None:
        """Raise Unavailable if the file cannot be written."""
        await self._database.run(lambda db: None, writes=True)

    async def save(self, response: Json, items: list[Json]) -> bool:
        """Keep a response and its input. False if there is no room for its conversation."""
        tenant = current_caller().tenant

        def work(db: Connection) -> bool:
            now, previous = time.time(), response["previous_response_id"]
            parts = items, response["output"], response | {"output": None}
            texts = [json.dumps(part, separators=(",", ":")) for part in parts]
            size, key = sum(map(len, texts)), self._key(tenant, previous)
            (earlier,) = db.execute(f"{_CHAIN} SELECT total(size) FROM chain", key).fetchone()
            if earlier + size > self._most_bytes:
                return False
            db.execute(
                f"{_CHAIN} UPDATE responses SET used = :now "
                "WHERE number IN (SELECT number FROM chain)",
                key | {"now": now},
            )
            row = tenant, response["id"], previous, now, size
            number = db.execute("INSERT INTO responses VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
            db.execute("INSERT INTO bodies VALUES (?, ?, ?, ?)", (number, *texts))
            if self._sweep(db, now):
                return True
            db.rollback()
            return False

        return await self._database.run(work, writes=True)

    async def response(self, response_id: str) -> Json:
        tenant = current_caller().tenant

        def work(db: Connection) -> Json:
            key = self._key(tenant, response_id)
            if not (row := db.execute(f"SELECT response, output {_ONE}", key).fetchone()):
                raise self._missing(response_id)
            return {**json.loads(row[0]), "output": json.loads(row[1])}

        return await self._database.run(work)

    async def conversation(self, response_id: str) -> tuple[list[Json], list[Json]]:
        """Every item that led to a response, and its output."""
        tenant = current_caller().tenant

        def work(db: Connection) -> tuple[list[Json], list[Json]]:
            query = f"{_CHAIN} SELECT number, previous FROM chain ORDER BY number"
            chain = db.execute(query, self._key(tenant, response_id)).fetchall()
            if not chain:
                raise self._missing(response_id)
            if chain[0][1]:
                raise self._missing(chain[0][1], ", an earlier turn of this conversation,")
            items: list[Json] = []
            output: list[Json] = []
            for number, _ in chain:
                query = "SELECT input, output FROM bodies WHERE number = ?"
                own, answer = map(json.loads, db.execute(query, (number,)).fetchone())
                items += output + own
                output = answer
            return items, output

        return await self._database.run(work)

    async def items(self, item_ids: Collection[str]) -> dict[str, Json]:
        """Those of the items that are stored, by id."""
        tenant = current_caller().tenant

        def work(db: Connection) -> dict[str, Json]:
            found: dict[str, Json] = {}
            for response_id in set(map(response_of, item_ids)):
                key = self._key(tenant, response_id)
                for text in db.execute(f"SELECT input, output {_ONE}", key).fetchone() or ():
                    found |= {i["id"]: i for i in json.loads(text) if i["id"] in item_ids}
            return found

        return await self._database.run(work)

    async def delete(self, response_id: str) -> None:
        tenant = current_caller().tenant

        def work(db: Connection) -> None:
            query = f"DELETE FROM responses WHERE id = :id AND {_LIVE}"
            if not db.execute(query, self._key(tenant, response_id)).rowcount:
                raise self._missing(response_id)

        await self._database.run(work, writes=True)

    async def _keep_sweeping(self) -> None:
        while True:
            if os.access(self._database.path, os.F_OK):
                with suppress(Unavailable):
                    await self._database.run(lambda db: self._sweep(db, time.time()), writes=True)
            await asyncio.sleep(_SWEEP_S)

    def _sweep(self, db: Connection, now: float) -> bool:
        """Make room at the cost of the key that holds the most, so none can push another out.

        A conversation loses its last turn first, so what is left of it can be continued. False if
        the one used `now` would have to take the room of keys that hold less.
        """
        db.execute("DELETE FROM responses WHERE used <= ?", (now - self._retention_s,))
        size = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        oldest = (
            "SELECT number FROM responses WHERE used != ? "
            "AND tenant = (SELECT tenant FROM shares ORDER BY size DESC LIMIT 1) "
            "ORDER BY used, number DESC LIMIT 1"
        )
        while db.execute(size).fetchone()[0] > self._most_bytes:
            if not db.execute(f"DELETE FROM responses WHERE number = ({oldest})", (now,)).rowcount:
                return len(db.execute("SELECT 1 FROM shares WHERE size > 0").fetchall()) < 2
        return True

    def _key(self, tenant: str, response_id: str | None) -> Json:
        return {"tenant": tenant, "id": response_id, "oldest": time.time() - self._retention_s}

    def _missing(self, response_id: str, which: str = "") -> NotFound:
        return NotFound(
            f"the response {response_id[:80]!r}{which} is not stored: it expired, was deleted, or "
            "was never stored, as when the disk is full "
            "(see `retention_s` and `store_mb` under `frontends.openai`)"
        )
