"""Responses are stored in a SQLite file, which servers may share. Its migrations are here."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from itertools import chain
from typing import TypeVar

from booster_core import SqliteFile

T = TypeVar("T")

# A response holds only its own turn, and names the one before. The JSON is in a table apart, since
# SQLite writes a whole row again to change `used`.
_FORMAT_1 = (
    """CREATE TABLE responses (
        number INTEGER PRIMARY KEY,
        tenant TEXT NOT NULL,
        id TEXT NOT NULL,
        previous TEXT,
        used REAL NOT NULL,
        size INTEGER NOT NULL,
        UNIQUE (tenant, id)
    )""",
    "CREATE INDEX responses_by_use ON responses (used, number DESC)",
    """CREATE TABLE bodies (
        number INTEGER PRIMARY KEY REFERENCES responses ON DELETE CASCADE,
        input TEXT NOT NULL,
        output TEXT NOT NULL,
        response TEXT NOT NULL
    )""",
)
# `shares` sums up each key's bytes, so that a full store can pick a key without a table scan.
_FORMAT_2 = (
    "CREATE INDEX responses_by_tenant ON responses (tenant, used, number DESC)",
    "CREATE TABLE shares (tenant TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID",
    "INSERT INTO shares SELECT tenant, sum(size) FROM responses GROUP BY tenant",
    """CREATE TRIGGER share_grows AFTER INSERT ON responses BEGIN
        INSERT INTO shares VALUES (new.tenant, new.size)
        ON CONFLICT (tenant) DO UPDATE SET size = size + new.size;
    END""",
    """CREATE TRIGGER share_shrinks AFTER DELETE ON responses BEGIN
        UPDATE shares SET size = size - old.size WHERE tenant = old.tenant;
    END""",
)
# The text moves behind padding, so that deleting it leaves no copy (see SqliteFile). `erased`
# lists the deleted responses whose conversations are still in the prefix cache.
_FORMAT_3 = (
    "ALTER TABLE bodies RENAME TO old_bodies",
    f"""CREATE TABLE bodies (
        number INTEGER PRIMARY KEY REFERENCES responses ON DELETE CASCADE,
        {SqliteFile.PADDING},
        input TEXT NOT NULL,
        output TEXT NOT NULL,
        response TEXT NOT NULL
    )""",
    "INSERT INTO bodies (number, input, output, response) SELECT * FROM old_bodies",
    "DROP TABLE old_bodies",
    # Older ids do not begin with their conversation's, so all turns take that of the first one.
    "ALTER TABLE responses ADD COLUMN conversation TEXT NOT NULL DEFAULT ''",
    "CREATE INDEX responses_by_previous ON responses (tenant, previous)",
    "CREATE TABLE turns (number INTEGER PRIMARY KEY, conversation TEXT)",
    """WITH RECURSIVE turn(number, tenant, id, conversation) AS (
        SELECT number, tenant, id, substr(id, 6, 16) FROM responses r WHERE NOT EXISTS (
            SELECT 1 FROM responses
            WHERE tenant = r.tenant AND id = r.previous AND number < r.number
        )
        UNION ALL
        SELECT r.number, r.tenant, r.id, turn.conversation FROM turn JOIN responses r
        ON r.tenant = turn.tenant AND r.previous = turn.id AND r.number > turn.number
    ) INSERT INTO turns SELECT number, conversation FROM turn""",
    """UPDATE responses
    SET conversation = (SELECT conversation FROM turns WHERE number = responses.number)""",
    "DROP TABLE turns",
    "DROP INDEX responses_by_previous",
    """CREATE TABLE erased (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL
    )""",
    """CREATE TRIGGER response_erased AFTER DELETE ON responses BEGIN
        INSERT INTO erased (tenant, conversation) VALUES (old.tenant, old.conversation);
    END""",
)
_MIGRATIONS = (_FORMAT_1, _FORMAT_2, _FORMAT_3)
_LATEST = len(_MIGRATIONS)


class Database(SqliteFile):
    """Runs transactions on the file. Any fault of the file is logged once, and is Unavailable."""

    def exists(self) -> bool:
        """Background tasks ask this first, since a transaction would create the file."""
        return os.access(self.path, os.F_OK)

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return await self.run(lambda: self._transact(work, "BEGIN"))

    async def write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return await self.run(lambda: self._transact(work, "BEGIN IMMEDIATE"))

    def _transact(self, work: Callable[[sqlite3.Connection], T], begin: str) -> T:
        # The file is opened each time, so servers can share it, and it can be moved or removed.
        self.create()
        with closing(sqlite3.connect(self.path, isolation_level=None)) as db, db:
            self._set_up(db)
            db.execute(begin)
            try:
                return work(db)
            except ValueError as error:  # a row that is not JSON
                raise sqlite3.DataError(error) from None

    def _set_up(self, db: sqlite3.Connection) -> None:
        version = self.version(db, _LATEST)
        if version == 0:
            db.execute("PRAGMA auto_vacuum=FULL")  # the file shrinks when rows are deleted
        db.execute("PRAGMA secure_delete=1")
        db.execute("PRAGMA foreign_keys=1")
        if version < _LATEST:
            self.prepare(db, _LATEST, ["bodies"])
            with db:
                db.execute("BEGIN IMMEDIATE")
                version = self.version(db, _LATEST)  # another server may have migrated
                for statement in chain(*_MIGRATIONS[version:]):
                    db.execute(statement)
                db.execute(f"PRAGMA user_version={_LATEST}")
