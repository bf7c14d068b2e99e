"""Opens, locks and upgrades the jobs' SQLite file, and runs transactions on it."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

import filelock

from booster_core import SqliteFile, Unavailable

from ._schema import PADDED, VERSION, upgrade_script

T = TypeVar("T")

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
            version = self._file.version(db, VERSION)
            for pragma in ("secure_delete=1", "synchronous=FULL", "fullfsync=1"):
                db.execute(f"PRAGMA {pragma}")
            if version < VERSION:
                self._file.prepare(db, VERSION, PADDED)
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
