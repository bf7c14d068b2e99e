"""The jobs' SQLite file, which one server holds open and locked, and its upgrade."""

import math
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from pathlib import Path
from typing import TypeVar

import filelock

from booster_core import SqliteFile

from ._schema import VERSION, upgrade_script

T = TypeVar("T")


class Database:
    """Whatever is wrong with the file is raised as Unavailable, and logged once."""

    def __init__(self, folder: Path, server_id: str) -> None:
        self._file = SqliteFile(folder, server_id, name="jobs", contents="jobs")
        self._path = self._file.path
        self._held = ExitStack()
        self._connection: sqlite3.Connection | None = None

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` as one durable transaction."""
        return await self._file.run(lambda: self._transact(work))

    async def close(self) -> None:
        await self._file.run(self._held.close)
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
                self._connection = self._held.enter_context(self._open("NORMAL"))
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_SHMSIZE:
                    raise
                # The disk has no room for the -shm file, which even a reader needs. This mode does
                # without, but it would keep backups out, so it lasts for one transaction.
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
            for pragma in ("journal_mode=WAL", "synchronous=FULL", "fullfsync=1"):
                db.execute(f"PRAGMA {pragma}")
            if version < VERSION:
                self._upgrade(db, version)
            db.execute("PRAGMA foreign_keys=1")
            db.row_factory = sqlite3.Row
            yield db

    def _upgrade(self, db: sqlite3.Connection, version: int) -> None:
        # Each request tries again, so an upgrade that is sure to fail must not fill the disk.
        size_bytes = self._path.stat().st_size
        if version and shutil.disk_usage(self._path.parent).free < 2 * size_bytes:
            raise self._file.unavailable(
                f"{self._path} is unchanged, as its upgrade to format {VERSION} needs "
                f"{math.ceil(2 * size_bytes / 2**20)} MiB of free disk space; make room"
            )
        (erases,) = db.execute("PRAGMA secure_delete").fetchone()
        db.execute("PRAGMA secure_delete=0")  # to erase the old tables would take that much again
        db.executescript(upgrade_script(version))
        db.execute(f"PRAGMA secure_delete={erases}")
        with suppress(sqlite3.OperationalError):  # it is durable as it is
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
