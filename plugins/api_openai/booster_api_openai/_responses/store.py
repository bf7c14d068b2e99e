"""Stored responses, kept apart by key, within bounds on their age and size."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from sqlite3 import Connection

from booster_core import Engine, NotFound, Unavailable, current_caller

from .._bodies import Json
from .._options import Options
from .database import Database
from .eraser import Eraser
from .ids import conversation_of, new_conversation_id, record_of, response_of

_SHORTEST_SWEEP_S = 1
_LONGEST_SWEEP_S = 60  # for a clock that jumps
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


@dataclass(frozen=True)
class Conversation:
    """The turns up to a stored response, or none if it is a new one."""

    id: str = field(default_factory=new_conversation_id)
    response_ids: tuple[str, ...] = ()
    inputs: list[Json] = field(default_factory=list)
    """Every item that led to the last response."""
    output: list[Json] = field(default_factory=list)


class Store:
    """Each method sees only the responses of the current caller's key."""

    def __init__(self, engine: Engine, database: Database, options: Options) -> None:
        self._database = database
        self._eraser = Eraser(engine, database)
        self._retention_s = options.retention_s
        self._most_bytes = options.store_mb * 2**20
        self.enabled = options.store_mb > 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loops = [asyncio.create_task(loop()) for loop in (self._keep_sweeping, self._eraser.run)]
        try:
            yield
        finally:
            for loop in loops:
                loop.cancel()
            await asyncio.gather(*loops, return_exceptions=True)
            with suppress(Unavailable):
                await self._eraser.flush()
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
            number = db.execute(
                "INSERT INTO responses VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                (tenant, response["id"], previous, now, size, conversation_of(response["id"])),
            ).lastrowid
            query = "INSERT INTO bodies (number, input, output, response) VALUES (?, ?, ?, ?)"
            db.execute(query, (number, *texts))
            if self._sweep(db, now):
                return True
            db.rollback()
            return False

        try:
            return await self._database.run(work, writes=True)
        finally:
            self._eraser.wake()

    def turn_ended(self, tenant: str, earlier: Conversation) -> None:
        """Call it when the Engine is done with a turn, however that ended."""
        if earlier.response_ids:
            self._eraser.turn_ended(tenant, earlier.id, earlier.response_ids)

    async def response(self, response_id: str) -> Json:
        tenant = current_caller().tenant

        def work(db: Connection) -> Json:
            key = self._key(tenant, response_id)
            if not (row := db.execute(f"SELECT response, output {_ONE}", key).fetchone()):
                raise self._missing(response_id)
            return {**json.loads(row[0]), "output": json.loads(row[1])}

        return await self._database.run(work)

    async def conversation(self, response_id: str) -> Conversation:
        tenant = current_caller().tenant

        def work(db: Connection) -> Conversation:
            query = (
                f"{_CHAIN} SELECT number, chain.previous, id, conversation "
                "FROM chain JOIN responses USING (number) ORDER BY number"
            )
            chain = db.execute(query, self._key(tenant, response_id)).fetchall()
            if not chain:
                raise self._missing(response_id)
            if chain[0][1]:
                raise self._missing(chain[0][1], ", an earlier turn of this conversation,")
            items: list[Json] = []
            output: list[Json] = []
            for number, *_ in chain:
                query = "SELECT input, output FROM bodies WHERE number = ?"
                own, answer = map(json.loads, db.execute(query, (number,)).fetchone())
                items += output + own
                output = answer
            _, _, ids, conversations = zip(*chain, strict=True)
            return Conversation(conversations[0], ids, items, output)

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

        try:
            await self._database.run(work, writes=True)
        except (NotFound, Unavailable):
            # The Engine may have cached a response that was never stored.
            if conversation := conversation_of(response_id):
                await self._eraser.forget({record_of(tenant, conversation)})
            raise
        finally:
            self._eraser.wake()  # it goes on if the caller hangs up, or if the flush fails
        await self._eraser.flush()

    async def _keep_sweeping(self) -> None:
        def work(db: Connection) -> float:
            """Returns how long it is until the next response expires."""
            now = time.time()
            self._sweep(db, now)
            oldest: float | None = db.execute("SELECT min(used) FROM responses").fetchone()[0]
            return (oldest or now) + self._retention_s - now

        while True:
            pause_s = self._retention_s
            if self._database.exists():
                with suppress(Unavailable):
                    pause_s = await self._database.run(work, writes=True)
                self._eraser.wake()
            await asyncio.sleep(min(max(pause_s, _SHORTEST_SWEEP_S), _LONGEST_SWEEP_S))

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
