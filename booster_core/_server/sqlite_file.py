"""A frontend's SQLite file: its name, its one thread, its format version and its errors."""

import asyncio
import errno
import hashlib
import logging
import math
import re
import shutil
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from .._contracts.errors import Unavailable

logger = logging.getLogger(__name__)
T = TypeVar("T")

_OTHER_FOLDER = "another `swap` folder (--swap DIR)"
_MAKE_ROOM = f"check the free disk space and the permissions, or use {_OTHER_FOLDER}"
_LOG_AGAIN_S = 600  # a problem that was gone for this long is logged again
_PAGE_BYTES = 1024  # small, as each padded row costs one page more


class SqliteFile:
    """One server's file in `FrontendSetup.folder`. Its owner connects, and chooses the pragmas.

    `name` begins the file's name. `contents` is a plural for messages, such as "notes".

    `PRAGMA secure_delete` alone does not erase a row. When SQLite rebalances a B-tree, it leaves
    copies of the rows that it moved in the pages that they came from. It never moves the part of a
    row that overflows its page. So a table with users' text puts the column `PADDING` before that
    text, in a file that `prepare` has given pages no larger than the padding.
    """

    PADDING = f"padding BLOB NOT NULL DEFAULT (zeroblob({_PAGE_BYTES}))"

    def __init__(self, folder: Path, server_id: str, *, name: str, contents: str) -> None:
        # The digest keeps apart ids that differ only in letter case or in replaced characters.
        digest = hashlib.sha256(server_id.encode(errors="surrogatepass")).hexdigest()[:8]
        plain_id = re.sub(r"[^A-Za-z0-9_-]+", "_", server_id)[:40]
        self.path = folder / f"{name}-{plain_id}-{digest}.sqlite"
        self._contents = contents
        self._thread = ThreadPoolExecutor(1, f"{name}-database")
        self._last_problem, self._last_problem_at = "", 0.0

    async def run(self, work: Callable[[], T]) -> T:
        """Call `work` on the file's thread, after all work that was submitted earlier.

        If the caller is cancelled, `work` runs either whole or not at all. An OSError or a
        sqlite3.Error is raised as Unavailable.
        """
        return await asyncio.wrap_future(self._thread.submit(self._call, work))

    async def close(self) -> None:
        """Return once all work is done."""
        await asyncio.to_thread(self._thread.shutdown)

    def create(self) -> None:
        """Make the folder and the file if they are missing, for this user alone."""
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)  # SQLite gives its side files the same mode

    def version(self, db: sqlite3.Connection, latest: int) -> int:
        """The file's `user_version`, 0 if it is new. A later format or foreign file is refused."""
        version, tables = db.execute(
            "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        ).fetchone()
        if version > latest:
            raise self.unavailable(
                f"{self.path} has format {version}, and this Booster reads only formats up to "
                f"{latest}; upgrade Booster, or use {_OTHER_FOLDER}"
            )
        if version < 1 and tables:
            raise sqlite3.DatabaseError("it is another program's database")
        return max(int(version), 0)

    def prepare(self, db: sqlite3.Connection, latest: int, padded: Sequence[str]) -> None:
        """Call this before making or upgrading the tables. The file leaves WAL mode.

        The file is rewritten with small pages, which also drops any deleted text that lingers in
        it. If the disk lacks room for that and for a copy of the tables, nothing is changed.
        `padded` names the tables that will gain `PADDING`.
        """
        if self.version(db, latest):
            # Each request tries again, so an upgrade that is sure to fail must not fill the disk.
            rows = sum(db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in padded)
            pages, page_bytes = db.execute(
                "SELECT page_count, page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
            # The journal and the copy each take the file's size, with slack for half-full pages.
            needed_bytes = 2.5 * pages * page_bytes + 1.5 * rows * _PAGE_BYTES
            if shutil.disk_usage(self.path.parent).free < needed_bytes:
                raise self.unavailable(
                    f"{self.path} is unchanged, as its upgrade to format {latest} needs "
                    f"{math.ceil(needed_bytes / 2**20)} MiB of free disk space; make room"
                )
        db.execute("PRAGMA journal_mode=DELETE")  # in WAL mode the page size cannot change
        db.execute(f"PRAGMA page_size={_PAGE_BYTES}")
        db.execute("VACUUM")

    def unavailable(self, cause: str) -> Unavailable:
        """Make the error to raise, and log it. A problem that persists is logged once."""
        problem = f"{self._contents} are unavailable: {cause}"
        now = time.monotonic()
        if problem != self._last_problem or now > self._last_problem_at + _LOG_AGAIN_S:
            logger.warning("%s", problem)
        self._last_problem, self._last_problem_at = problem, now
        return Unavailable(problem)

    def _call(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except (OSError, sqlite3.Error) as error:
            cause = self._explain(error)
        raise self.unavailable(cause)  # raised here, so that it holds no frames of `work`

    def _explain(self, error: Exception) -> str:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)  # bad UTF-8 has none
        match error:
            case OSError(errno=errno.ENOSPC | errno.EDQUOT):
                return f"{self.path} cannot be written ({error.strerror}); {_MAKE_ROOM}"
            case OSError():
                cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
                return f"{self.path.parent} cannot be used ({cause}); use {_OTHER_FOLDER}"
            case sqlite3.OperationalError() if code != sqlite3.SQLITE_ERROR:
                return f"{self.path} cannot be written ({error}); {_MAKE_ROOM}"
        return f"{self.path} is damaged ({error}); restore it or move it away, and restart"
