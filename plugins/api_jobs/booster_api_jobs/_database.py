"""The SQLite file: its name, format, lock, and the one thread that touches it."""

import asyncio
import hashlib
import logging
import re
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypeVar

import filelock

from booster_core import Unavailable

logger = logging.getLogger(__name__)
T = TypeVar("T")

_VERSION = 1
# The partial indexes keep each query's cost apart from the backlog and from the ended jobs.
_SCHEMA = """
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    id TEXT NOT NULL,
    session TEXT,
    queue TEXT NOT NULL,
    place INTEGER,
    posted REAL NOT NULL,
    started REAL,
    ended REAL,
    settings TEXT NOT NULL,
    system TEXT,
    prompt TEXT NOT NULL,
    result TEXT
);
CREATE INDEX jobs_by_place ON jobs (queue, place) WHERE place IS NOT NULL;
CREATE INDEX jobs_by_session ON jobs (session, number) WHERE ended IS NULL;
CREATE INDEX jobs_by_posted ON jobs (posted) WHERE started IS NULL AND ended IS NULL;
CREATE INDEX jobs_by_ended ON jobs (ended) WHERE ended IS NOT NULL;
CREATE TABLE sessions (
    name TEXT PRIMARY KEY NOT NULL,
    idle_since REAL,
    trimmed INTEGER NOT NULL DEFAULT 0,
    system TEXT
);
CREATE INDEX sessions_by_idle_since ON sessions (idle_since) WHERE idle_since IS NOT NULL;
CREATE TABLE messages (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    role TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (session, position)
);
"""
_ELSEWHERE = "another `swap` folder (--swap DIR)"


class Database:
    """Whatever is wrong with the file is raised as Unavailable, and logged once."""

    def __init__(self, folder: Path, server_id: str) -> None:
        # The digest keeps apart ids that differ only in letter case or in replaced characters.
        digest = hashlib.sha256(server_id.encode(errors="surrogatepass")).hexdigest()[:8]
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", server_id)[:40]
        self._path = folder / f"jobs-{name}-{digest}.sqlite"
        self._thread = ThreadPoolExecutor(1, "jobs-database")
        self._held = ExitStack()
        self._connection: sqlite3.Connection | None = None
        self._logged = ""

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` as one durable transaction, after all that were asked for before it.

        If the caller is cancelled, it runs either whole or not at all.
        """
        return await asyncio.wrap_future(self._thread.submit(self._transact, work))

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._held.close))
        self._thread.shutdown()

    def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            self._connection = self._connection or self._open()
            with self._connection:
                return work(self._connection)
        except (OSError, sqlite3.Error, Unavailable) as error:
            problem = f"jobs are unavailable: {self._explain(error)}"
        if problem != self._logged:
            self._logged = problem
            logger.warning("%s", problem)
        raise Unavailable(problem)

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.enter_context(filelock.FileLock(f"{self._path}.lock", timeout=0, mode=0o600))
            if not self._path.exists():
                self._path.touch(0o600)  # SQLite gives its side files the same mode
            db = stack.enter_context(closing(sqlite3.connect(self._path)))
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise Unavailable(
                    f"{self._path} has format {version}, and this Booster reads only format "
                    f"{_VERSION}; upgrade Booster, or use {_ELSEWHERE}"
                )
            if version < 1 and db.execute("SELECT 1 FROM sqlite_master").fetchall():
                raise sqlite3.DatabaseError("it is another program's database")
            for pragma in ("journal_mode=WAL", "synchronous=FULL", "fullfsync=1", "foreign_keys=1"):
                db.execute(f"PRAGMA {pragma}")
            if version < 1:
                db.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version={_VERSION}; COMMIT;")
            db.row_factory = sqlite3.Row
            self._held.push(stack.pop_all())
        return db

    def _explain(self, error: Exception) -> str:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)  # bad UTF-8 has none
        match error:
            case Unavailable():
                return str(error)
            case filelock.Timeout():
                return f"another server holds {self._path}; give one another `id` or {_ELSEWHERE}"
            case OSError():
                cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
                return f"{self._path.parent} cannot be used ({cause}); use {_ELSEWHERE}"
            case sqlite3.OperationalError() if code != sqlite3.SQLITE_ERROR:
                return (
                    f"{self._path} cannot be written ({error}); "
                    f"check the free disk space and the permissions, or use {_ELSEWHERE}"
                )
        return f"{self._path} is damaged ({error}); restore it or move it away, and restart"
