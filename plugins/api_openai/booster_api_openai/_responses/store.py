"""The store keeps responses so that a later request can continue their conversation.

Each row holds one turn and names the turn before it. Responses expire, and a full store evicts the
least recently used response of the API key that holds the most.

When a response is deleted, its whole conversation must leave the prefix cache too. A trigger lists
the response in the table `erased`, where it stays until the Engine has forgotten that conversation.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from sqlite3 import Connection

from pydantic import BaseModel, ConfigDict, Field

from booster_core import Eraser, Float, FrontendSetup, NotFound, Unavailable, current_caller

from .._parsing import Json
from .database import Database
from .ids import cache_record, conversation_of, item_id, new_conversation_id, response_of

_MIN_SWEEP_INTERVAL_S = 1
_MAX_SWEEP_INTERVAL_S = 60  # in case the clock jumps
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
_FROM_RESPONSE = f"FROM responses JOIN bodies USING (number) WHERE id = :id AND {_LIVE}"


class StoreOptions(BaseModel):
    """The settings under `frontends.openai`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    retention_s: Float = Field(default=30 * 24 * 3600, gt=0)
    """How long a response is kept after it was made or last continued."""
    store_mb: Float = Field(default=1024, ge=0)
    """The size past which responses are evicted. With 0, no response is stored."""


@dataclass(frozen=True)
class Conversation:
    """The turns up to and including a stored response. A new conversation has none."""

    id: str = field(default_factory=new_conversation_id)
    response_ids: tuple[str, ...] = ()
    inputs: list[Json] = field(default_factory=list)
    """Every item that led to the last response."""
    output: list[Json] = field(default_factory=list)


class ResponseStore:
    """The stored responses. Each method sees only those of the current caller's key."""

    def __init__(self, setup: FrontendSetup) -> None:
        options: StoreOptions = setup.options
        self._database = Database(
            setup.folder, setup.server_id, name="responses", contents="stored responses"
        )
        self._engine = setup.engine
        self._eraser = Eraser(self._purge_cache)
        self._ended_turns: set[tuple[str, str, tuple[str, ...]]] = set()
        self._retention_s = options.retention_s
        self._max_bytes = options.store_mb * 2**20
        self.enabled = options.store_mb > 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with self._eraser.running(self._keep_sweeping):
                yield
        finally:
            await self._database.close()

    async def check_writable(self) -> None:
        """Raise Unavailable if the file cannot be written."""
        await self._database.write(lambda db: None)

    async def save(self, response: Json, items: list[Json]) -> bool:
        """Keep a response and its input. Return False if there is no room, or the file fails."""
        tenant = current_caller().tenant

        def work(db: Connection) -> bool:
            now = time.time()
            previous = response["previous_response_id"]
            inputs = [
                item | {"id": item_id(response["id"], item["type"], f"in{index}")}
                for index, item in enumerate(items)
            ]
            parts = inputs, response["output"], response | {"output": None}
            texts = [json.dumps(part, separators=(",", ":")) for part in parts]
            size = sum(map(len, texts))
            params = self._params(tenant, previous)
            (chain_size,) = db.execute(f"{_CHAIN} SELECT total(size) FROM chain", params).fetchone()
            if chain_size + size > self._max_bytes:
                return False
            db.execute(
                f"{_CHAIN} UPDATE responses SET used = :now "
                "WHERE number IN (SELECT number FROM chain)",
                params | {"now": now},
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
            return await self._database.write(work)
        except Unavailable:  # the cause is logged, and the answer is still worth sending
            return False
        finally:
            self._eraser.wake()

    def turn_ended(self, tenant: str, conversation: Conversation) -> None:
        """Call this when the Engine is done with a turn, however the turn ended.

        A response that the turn's prompt held may have been deleted and purged after the turn read
        it, but before the turn put its text back in the cache. It is then purged again.
        """
        if conversation.response_ids:
            self._ended_turns.add((tenant, conversation.id, conversation.response_ids))
            self._eraser.wake()

    async def response(self, response_id: str) -> Json:
        params = self._params(current_caller().tenant, response_id)

        def work(db: Connection) -> Json:
            row = db.execute(f"SELECT response, output {_FROM_RESPONSE}", params).fetchone()
            if not row:
                raise self._missing(response_id)
            return {**json.loads(row[0]), "output": json.loads(row[1])}

        return await self._database.read(work)

    async def conversation(self, response_id: str) -> Conversation:
        tenant = current_caller().tenant

        def work(db: Connection) -> Conversation:
            query = (
                f"{_CHAIN} SELECT number, chain.previous, id, conversation "
                "FROM chain JOIN responses USING (number) ORDER BY number"
            )
            chain = db.execute(query, self._params(tenant, response_id)).fetchall()
            if not chain:
                raise self._missing(response_id)
            numbers, previous_ids, ids, conversation_ids = zip(*chain, strict=True)
            if previous_ids[0]:
                raise self._missing(previous_ids[0], ", an earlier turn of this conversation,")
            items: list[Json] = []
            output: list[Json] = []
            for number in numbers:
                query = "SELECT input, output FROM bodies WHERE number = ?"
                turn_input, turn_output = map(json.loads, db.execute(query, (number,)).fetchone())
                items += output + turn_input
                output = turn_output
            return Conversation(conversation_ids[0], ids, items, output)

        return await self._database.read(work)

    async def items(self, item_ids: Collection[str]) -> dict[str, Json]:
        """Map each of these ids to its stored item. An id that is not stored is left out."""
        tenant = current_caller().tenant

        def work(db: Connection) -> dict[str, Json]:
            found: dict[str, Json] = {}
            for response_id in set(map(response_of, item_ids)):
                params = self._params(tenant, response_id)
                if row := db.execute(f"SELECT input, output {_FROM_RESPONSE}", params).fetchone():
                    items = json.loads(row[0]) + json.loads(row[1])
                    found |= {item["id"]: item for item in items if item["id"] in item_ids}
            return found

        return await self._database.read(work)

    async def delete(self, response_id: str) -> None:
        tenant = current_caller().tenant
        query = f"DELETE FROM responses WHERE id = :id AND {_LIVE}"
        params = self._params(tenant, response_id)
        try:
            if not await self._database.write(lambda db: db.execute(query, params).rowcount):
                raise self._missing(response_id)
        except (NotFound, Unavailable):
            # The Engine may have cached a response that was never stored.
            if conversation := conversation_of(response_id):
                with self._eraser.reporting():
                    await self._engine.forget({cache_record(tenant, conversation)})
            raise
        finally:
            self._eraser.wake()  # the eraser goes on if the client hangs up or the flush fails
        await self._eraser.flush()

    async def _purge_cache(self) -> None:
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

        records, last_row = await self._database.read(read)
        if records:
            with self._eraser.reporting():
                await self._engine.forget(records)
        self._ended_turns -= ended_turns
        if last_row:
            query = "DELETE FROM erased WHERE number <= ?"
            await self._database.write(lambda db: db.execute(query, (last_row,)).close())

    async def _keep_sweeping(self) -> None:
        def work(db: Connection) -> float:
            """Sweep, and return the seconds until the next response expires."""
            now = time.time()
            self._sweep(db, now)
            oldest: float | None = db.execute("SELECT min(used) FROM responses").fetchone()[0]
            return (oldest or now) + self._retention_s - now

        while True:
            pause_s = self._retention_s
            if self._database.exists():
                with suppress(Unavailable):
                    pause_s = await self._database.write(work)
                self._eraser.wake()
            await asyncio.sleep(min(max(pause_s, _MIN_SWEEP_INTERVAL_S), _MAX_SWEEP_INTERVAL_S))

    def _sweep(self, db: Connection, now: float) -> bool:
        """Delete expired responses, then evict from the key that holds the most until all fits.

        A conversation loses its last turn first, so the rest can still be continued. Return False
        if the conversation used at `now` would have to take the room of keys that hold less.
        """
        db.execute("DELETE FROM responses WHERE used <= ?", (now - self._retention_s,))
        used_bytes = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        victim = (
            "SELECT number FROM responses WHERE used != ? "
            "AND tenant = (SELECT tenant FROM shares ORDER BY size DESC LIMIT 1) "
            "ORDER BY used, number DESC LIMIT 1"
        )
        while db.execute(used_bytes).fetchone()[0] > self._max_bytes:
            if not db.execute(f"DELETE FROM responses WHERE number = ({victim})", (now,)).rowcount:
                keys = db.execute("SELECT tenant FROM shares WHERE size > 0").fetchall()
                return len(keys) < 2  # a key that has the store to itself takes nobody's room
        return True

    def _params(self, tenant: str, response_id: str | None) -> Json:
        return {"tenant": tenant, "id": response_id, "oldest": time.time() - self._retention_s}

    def _missing(self, response_id: str, which: str = "") -> NotFound:
        return NotFound(
            f"the response {response_id[:80]!r}{which} is not stored: it expired, was deleted, or "
            "was never stored, as when the disk is full "
            "(see `retention_s` and `store_mb` under `frontends.openai`)"
        )
