"""The jobs' SQLite file: its connection and lock, then its tables and their migrations."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

import filelock

from booster_core import SqliteFile, Unavailable

T = TypeVar("T")

_VERSION = 4
_FIRST_PADDED_VERSION = 3
_PADDED = ("jobs", "sessions", "messages")
_READER_WAIT_MS = 100


class Database:
    """One server's connection. Any fault of the file is logged once, and raised as Unavailable."""

    def __init__(self, folder: Path, server_id: str) -> None:
        self._file = SqliteFile(folder, server_id, name="jobs", contents="jobs")
        self._path = self._file.path
        self._resources = ExitStack()
        self._connection: sqlite3.Connection | None = None

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` as one durable transaction."""
        return await self._file.run(lambda: self._transact(work))

    async def truncate_wal(self) -> None:
        """Checkpoint and truncate the WAL. Until then, old pages still hold deleted text."""
        await self.run(self._truncate_wal)

    async def close(self) -> None:
        await self._file.run(self._resources.close)
        await self._file.close()

    def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            with self._connected() as db, db:
                return work(db)
        except filelock.Timeout:
            raise self._file.unavailable(
                f"another server holds {self._path}; "
                "give one another `id` or another `swap` folder (--swap DIR)"
            ) from None

    def _connected(self) -> AbstractContextManager[sqlite3.Connection]:
        if not self._connection:
            self._file.create()
            try:
                self._connection = self._resources.enter_context(self._open("NORMAL"))
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_SHMSIZE:
                    raise
                # The disk has no room for the -shm file, which even a reader needs. EXCLUSIVE mode
                # needs no such file but locks backups out, so use it for one transaction only.
                return self._open("EXCLUSIVE")
        return nullcontext(self._connection)

    @contextmanager
    def _open(self, locking_mode: str) -> Iterator[sqlite3.Connection]:
        with (
            filelock.FileLock(f"{self._path}.lock", timeout=0, mode=0o600),
            closing(sqlite3.connect(self._path)) as db,
        ):
            db.execute(f"PRAGMA locking_mode={locking_mode}")
            version = self._file.version(db, _VERSION)
            for pragma in ("secure_delete=1", "synchronous=FULL", "fullfsync=1"):
                db.execute(f"PRAGMA {pragma}")
            if version < _FIRST_PADDED_VERSION:
                self._file.prepare(db, _VERSION, _PADDED)
            if version < _VERSION:
                db.executescript(upgrade_script(version))
            for pragma in ("journal_mode=WAL", "foreign_keys=1"):
                db.execute(f"PRAGMA {pragma}")
            db.row_factory = sqlite3.Row
            yield db

    def _truncate_wal(self, db: sqlite3.Connection) -> None:
        # Wait only briefly for readers: no job can be stored meanwhile, and a backup can be slow.
        (usual_ms,) = db.execute("PRAGMA busy_timeout").fetchone()
        db.execute(f"PRAGMA busy_timeout={_READER_WAIT_MS}")
        try:
            is_blocked = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            db.execute(f"PRAGMA busy_timeout={usual_ms}")
        if is_blocked:
            raise Unavailable(f"another program is reading {self._path}")


# The partial indexes and the counters in `tallies` keep each query's cost independent of the number
# of jobs. Columns with users' text must follow the padding, or deleting a row could leave a copy.
_TABLES = f"""
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    id TEXT NOT NULL,
    session TEXT,
    queue TEXT NOT NULL,
    place INTEGER,
    posted REAL NOT NULL,
    started REAL,
    ended REAL,
    {SqliteFile.PADDING},
    settings TEXT NOT NULL,
    system TEXT,
    prompt TEXT NOT NULL,
    result TEXT,
    UNIQUE (tenant, key)
);
CREATE INDEX jobs_by_place ON jobs (tenant, queue, place) WHERE place IS NOT NULL;
CREATE INDEX jobs_by_session ON jobs (tenant, session, number) WHERE ended IS NULL;
CREATE INDEX jobs_by_posted ON jobs (posted) WHERE started IS NULL AND ended IS NULL;
CREATE INDEX jobs_by_ended ON jobs (ended) WHERE ended IS NOT NULL;
CREATE INDEX ended_jobs_by_session ON jobs (tenant, session)
    WHERE ended IS NOT NULL AND session IS NOT NULL;
CREATE TABLE sessions (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    idle_since REAL,
    trimmed INTEGER NOT NULL DEFAULT 0,
    {SqliteFile.PADDING},
    system TEXT,
    PRIMARY KEY (tenant, name)
);
CREATE INDEX sessions_by_idle_since ON sessions (tenant, idle_since) WHERE idle_since IS NOT NULL;
CREATE TABLE messages (
    tenant TEXT NOT NULL,
    session TEXT NOT NULL,
    position INTEGER NOT NULL,
    role TEXT NOT NULL,
    job INTEGER,
    {SqliteFile.PADDING},
    content TEXT NOT NULL,
    PRIMARY KEY (tenant, session, position),
    FOREIGN KEY (tenant, session) REFERENCES sessions ON DELETE CASCADE
);
CREATE INDEX messages_by_job ON messages (job);
CREATE TABLE erased (number INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE revoked (tenant TEXT PRIMARY KEY NOT NULL, since REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE tallies (
    tenant TEXT PRIMARY KEY NOT NULL,
    unfinished INTEGER NOT NULL DEFAULT 0,
    sessions INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE TRIGGER job_added AFTER INSERT ON jobs WHEN new.ended IS NULL BEGIN
    INSERT INTO tallies (tenant, unfinished) VALUES (new.tenant, 1)
    ON CONFLICT (tenant) DO UPDATE SET unfinished = unfinished + 1;
END;
CREATE TRIGGER job_ended AFTER UPDATE OF ended ON jobs WHEN old.ended IS NULL BEGIN
    UPDATE tallies SET unfinished = unfinished - 1 WHERE tenant = old.tenant;
END;
CREATE TRIGGER job_deleted AFTER DELETE ON jobs WHEN old.ended IS NULL BEGIN
    UPDATE tallies SET unfinished = unfinished - 1 WHERE tenant = old.tenant;
END;
CREATE TRIGGER session_added AFTER INSERT ON sessions BEGIN
    INSERT INTO tallies (tenant, sessions) VALUES (new.tenant, 1)
    ON CONFLICT (tenant) DO UPDATE SET sessions = sessions + 1;
END;
CREATE TRIGGER session_deleted AFTER DELETE ON sessions BEGIN
    UPDATE tallies SET sessions = sessions - 1 WHERE tenant = old.tenant;
END;
"""

# Format 4 adds these to the tables above: the messages of a job that has no prompt, and the orders
# in which jobs are listed.
_FORMAT_4 = """
ALTER TABLE jobs ADD COLUMN messages TEXT;
CREATE INDEX listed_jobs ON jobs (tenant, posted, key);
CREATE INDEX listed_unfinished_jobs ON jobs (tenant, posted, key) WHERE ended IS NULL;
CREATE INDEX listed_turns ON jobs (tenant, session, posted, key) WHERE session IS NOT NULL;
"""

_DROP_TALLIES = """
DROP TRIGGER job_added;
DROP TRIGGER job_ended;
DROP TRIGGER job_deleted;
DROP TRIGGER session_added;
DROP TRIGGER session_deleted;
DROP TABLE tallies;
"""

# Before format 3, a message did not name its job. Turns finish in order and jobs expire in order,
# so a session's last two messages belong to its last finished job, and so on backwards.
_LINK_MESSAGES = """
CREATE TABLE links (message INTEGER PRIMARY KEY, job INTEGER);
INSERT INTO links SELECT message, number FROM (
    SELECT rowid AS message, {tenant} AS tenant, session,
        (row_number() OVER (PARTITION BY {tenant}, session ORDER BY position DESC) + 1) / 2 AS turn
    FROM old_messages
) JOIN (
    SELECT number, tenant, session,
        row_number() OVER (PARTITION BY tenant, session ORDER BY number DESC) AS turn
    FROM jobs WHERE session IS NOT NULL AND json_extract(result, '$.status') = 'finished'
) USING (tenant, session, turn);
"""


def upgrade_script(version: int) -> str:
    """Return the SQL that upgrades a file in one transaction. An empty file has format 0."""
    to_format_3 = {
        0: _TABLES,
        1: _rebuild_tables(tenant="''"),
        2: _DROP_TALLIES + _rebuild_tables(tenant="tenant"),
        3: "",
    }[version]
    return f"BEGIN; {to_format_3} {_FORMAT_4} PRAGMA user_version={_VERSION}; COMMIT;"


def _rebuild_tables(*, tenant: str) -> str:
    """SQLite cannot change a table's keys or the order of its columns, so the rows are copied.

    `tenant` is the SQL for an old row's tenant. Format 1 had none.
    """
    job_columns = (
        "key, id, session, queue, place, posted, started, ended, settings, system, prompt, result"
    )
    return f"""
DROP INDEX jobs_by_place;
DROP INDEX jobs_by_session;
DROP INDEX jobs_by_posted;
DROP INDEX jobs_by_ended;
DROP INDEX sessions_by_idle_since;
ALTER TABLE jobs RENAME TO old_jobs;
ALTER TABLE sessions RENAME TO old_sessions;
ALTER TABLE messages RENAME TO old_messages;
{_TABLES}
INSERT INTO jobs (number, tenant, {job_columns})
    SELECT number, {tenant}, {job_columns} FROM old_jobs;
INSERT INTO sessions (tenant, name, idle_since, trimmed, system)
    SELECT {tenant}, name, idle_since, trimmed, system FROM old_sessions;
{_LINK_MESSAGES.format(tenant=tenant)}
INSERT INTO messages (tenant, session, position, role, job, content)
    SELECT {tenant}, session, position, role, job, content
    FROM old_messages LEFT JOIN links ON message = old_messages.rowid;
DROP TABLE links;
DROP TABLE old_messages;
DROP TABLE old_sessions;
DROP TABLE old_jobs;
"""
