"""The SQLite file of stored responses: its name, its format, and the one thread that touches it."""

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

from booster_core import Unavailable

logger = logging.getLogger(__name__)
T = TypeVar("T")

_VERSION = 1
# A response holds only its own turn, and names the one before. The JSON is in a table apart, since
# SQLite writes a whole row again to change `used`.
_SCHEMA = (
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
    f"PRAGMA user_version={_VERSION}",
)
# The file shrinks when rows go, and what a caller deleted does not linger in it.
_PRAGMAS = ("auto_vacuum=FULL", "secure_delete=1", "foreign_keys=1")
_ELSEWHERE = "another `swap` folder (--swap DIR)"


class Database:
    """Whatever is wrong with the file is raised as Unavailable, and logged once."""

    def __init__(self, folder: Path, server_id: str) -> None:
        # The digest keeps apart ids that differ only in letter case or in replaced characters.
        digest = hashlib.sha256(server_id.encode(errors="surrogatepass")).hexdigest()[:8]
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", server_id)[:40]
        self.path = folder / f"responses-{name}-{digest}.sqlite"
        self._thread = ThreadPoolExecutor(1, "responses-database")
        self._logged = ""

    async def run(self, work: Callable[[sqlite3.Connection], T], *, writes: bool = False) -> T:
        """Run `work` as one transaction. If the caller is cancelled, it runs whole or never."""
        return await asyncio.wrap_future(self._thread.submit(self._transact, work, writes))

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)

    def _transact(self, work: Callable[[sqlite3.Connection], T], writes: bool) -> T:
        # The file is opened each time, so servers can share it, and it can be moved or removed.
        try:
            with closing(self._open()) as db, db:
                db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                return work(db)
        except (OSError, sqlite3.Error, ValueError, Unavailable) as error:
            problem = f"stored responses are unavailable: {self._explain(error)}"
        if problem != self._logged:
            self._logged = problem
            logger.warning("%s", problem)
        raise Unavailable(problem)

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)  # SQLite gives its journal the same mode
        with ExitStack() as stack:
            db = stack.enter_context(closing(sqlite3.connect(self.path, isolation_level=None)))
            is_new = self._is_new(db)
            for pragma in _PRAGMAS[0 if is_new else 1 :]:
                db.execute(f"PRAGMA {pragma}")
            if is_new:
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    for statement in _SCHEMA if self._is_new(db) else ():  # another may be first
                        db.execute(statement)
            stack.pop_all()
        return db

    def _is_new(self, db: sqlite3.Connection) -> bool:
        version, tables = db.execute(
            "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        ).fetchone()
        if version > _VERSION:
            raise Unavailable(
                f"{self.path} has format {version}, and this Booster reads only format "
                f"{_VERSION}; upgrade Booster, or use {_ELSEWHERE}"
            )
        if version < 1 and tables:
            raise sqlite3.DatabaseError("it is another program's database")
        return not tables

    def _explain(self, error: Exception) -> str:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
        match error:
            case Unavailable():
                return str(error)
            case OSError():
                cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
                return f"{self.path.parent} cannot be used ({cause}); use {_ELSEWHERE}"
            case sqlite3.OperationalError() if code != sqlite3.SQLITE_ERROR:
                return (
                    f"{self.path} cannot be used ({error}); "
                    f"check the free disk space and the permissions, or use {_ELSEWHERE}"
                )
        return f"{self.path} is damaged ({error}); restore it or move it away"
