"""One model's parts on disk. One thread writes them, and holds all models to one size cap.

The cache leaves a reserve of the disk free, whoever has filled it, since jobs and pulls need the
space more. Several processes may share the folder, so any file may be gone at any time.
"""

import contextlib
import errno
import logging
import os
import shutil
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from booster_core._contracts.prefix_store import Origin
from booster_core._system.resources import yield_to_other_threads

from .part import SUFFIX, Part, read_part, read_state, write_part
from .upkeep import DAY_S, expire, list_files, model_folders, was_erased

logger = logging.getLogger(__name__)

RESERVE_BYTES = 256 * 2**20
# A file counts as at least this, which bounds the number of files and so the time to list them.
LEAST_BYTES = 128 * 2**10
_MAX_BACKLOG_BYTES = 128 * 2**20
_WATCH_S = 0.5
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
_NEARLY_FULL = "the disk is nearly full, so they make way until it has room"


class Disk:
    """The folder `name` under `root`. Opening it raises OSError if it cannot be made private."""

    def __init__(self, root: Path, name: str, max_bytes: int, max_age_s: float) -> None:
        self._root, self._folder = root, root / name
        self._max_bytes, self._max_age_s = max_bytes, max_age_s
        self.backlog: dict[str, memoryview] = {}  # states that wait to be written, by id
        self._backlog_bytes = 0
        self._paths: dict[str, Path] = {}  # by id
        self._lock = threading.Lock()  # for changes to the backlog and the paths
        self._writer = ThreadPoolExecutor(1, initializer=yield_to_other_threads)
        self._room_bytes = 0  # what may be written before the folder is measured again
        self._usable_bytes = max_bytes  # the cap, or what the disk has for the cache if less
        self._troubled_at: dict[str | None, float] = {}
        try:
            self._make_folder()
        except OSError as error:
            if error.errno not in _NO_SPACE:  # each write tries again
                raise
        place, content, _ = name.split("-")
        for folder in model_folders(root):  # delete what earlier weights at this path have left
            if folder.name.startswith(place) and not folder.name.startswith(f"{place}-{content}"):
                shutil.rmtree(folder, ignore_errors=True)
        self._prune(0)
        threading.Thread(target=self._watch, args=[weakref.ref(self)], daemon=True).start()

    @property
    def capacity_bytes(self) -> int:
        """How much the cache could hold now: nothing while the disk is full, or too far behind."""
        return self._usable_bytes if self._backlog_bytes < _MAX_BACKLOG_BYTES else 0

    @property
    def chain_bytes(self) -> int:
        """The largest chain that pruning would leave whole."""
        return self.capacity_bytes * 7 // 8

    @property
    def num_parts(self) -> int:
        return len(self.backlog) + len(self._paths)

    def has(self, part_id: str) -> bool:
        """Whether a part waits to be written, or had a file when that was last checked."""
        return part_id in self.backlog or part_id in self._paths

    def accepts(self, origin: Origin) -> bool:
        """Whether a request's text may be stored, and would not have been erased by now."""
        is_recent = origin.arrived > time.time() - self._max_age_s
        return origin.store and is_recent and not was_erased(self._root, origin)

    def new_parts(self) -> list[Part]:
        """Read the headers of the files that are not known yet."""
        parts = []
        for part_id, path in self._list().items():
            if part_id not in self._paths:
                with _deleting_if_damaged(path):
                    parts.append(read_part(path))
                    with self._lock:
                        self._paths[part_id] = path
        return parts

    def write(self, part: Part, state: memoryview, origin: Origin) -> None:
        """Queue a part, unless it may not be written or there is no capacity for it."""
        if self.accepts(origin) and len(state) <= self.capacity_bytes:
            with self._lock:
                if part.id not in self.backlog:
                    self.backlog[part.id] = state
                    self._backlog_bytes += len(state)
                    self._writer.submit(self._write, part, origin)

    def read(self, part: Part) -> memoryview | None:
        state = self.backlog.get(part.id)
        if state is None and (path := self._paths.get(part.id)):
            with _deleting_if_damaged(path):
                state = read_state(path)
        return state

    def verify(self, ids: Iterable[str]) -> bool:
        """False if any of these parts' files was erased or renamed. Then all are listed again."""
        if all(os.path.exists(path) for path in map(self._paths.get, ids) if path):  # noqa: PTH110
            return True
        with self._lock:
            self._paths = {id_: path for id_, path in self._list().items() if id_ in self._paths}
        return False

    def touch(self, ids: list[str]) -> None:
        """Mark these parts as used, the last one most recently."""
        self._writer.submit(self._each, lambda path: os.utime(path, ns=(time.time_ns(),) * 2), ids)

    def remove(self, part_id: str) -> None:
        self._writer.submit(self._each, Path.unlink, [part_id])

    def wait(self) -> None:
        self._writer.submit(lambda: None).result()

    def _write(self, part: Part, origin: Origin) -> None:
        state = self.backlog[part.id]
        size_bytes = max(len(state), LEAST_BYTES)
        try:
            if was_erased(self._root, origin):
                return
            self._make_folder()  # the user may have deleted it
            if size_bytes > min(self._room_bytes, self._spare_bytes()):
                self._prune(size_bytes)
            if size_bytes > self._spare_bytes():
                raise OSError(0, _NEARLY_FULL)
            path = write_part(self._folder, part, state, origin.labels)
            self._room_bytes -= size_bytes
            if was_erased(self._root, origin):  # meanwhile, by someone who may have missed the file
                path.unlink()
                return
            with self._lock:
                self._paths[part.id] = path
        except FileNotFoundError:  # the file was erased while it was being written
            pass
        except OSError as error:
            self._warn(_NEARLY_FULL if error.errno in _NO_SPACE else error.strerror)
            if error.errno in _NO_SPACE:  # a quota, or no inodes: the free space does not show it
                self._prune(0, missing_bytes=RESERVE_BYTES)
        finally:
            with self._lock:
                self._backlog_bytes -= len(self.backlog.pop(part.id))

    @staticmethod
    def _watch(reference: "weakref.ref[Disk]") -> None:
        """Notice what other programs do to the free space, for as long as the Disk is in use."""
        while disk := reference():
            try:
                disk._writer.submit(disk._follow_free_space).exception()
            except RuntimeError:  # the process is ending
                return
            del disk
            time.sleep(_WATCH_S)

    def _follow_free_space(self) -> None:
        spare_bytes = self._spare_bytes()
        if spare_bytes < 0:
            self._prune(0)
        self._usable_bytes = min(max(self._usable_bytes, spare_bytes), self._max_bytes)

    def _spare_bytes(self) -> int:
        """The free space beyond the reserve. It is negative if the reserve is not all free."""
        for folder in (self._folder, self._root, *self._root.parents):
            with contextlib.suppress(OSError):
                return shutil.disk_usage(folder).free - RESERVE_BYTES
        return 0

    def _prune(self, needed_bytes: int, *, missing_bytes: int = 0) -> None:
        """Delete the least recently used files, of any model, to make room for the next few."""
        files = sorted(expire(self._root, self._max_age_s), reverse=True)
        for folder in model_folders(self._root):
            if folder != self._folder:
                with contextlib.suppress(OSError):
                    folder.rmdir()  # only if it is empty
        spare_bytes = -missing_bytes if missing_bytes else self._spare_bytes()
        usable_bytes = spare_bytes + sum(file.size_bytes for file in files)
        self._usable_bytes = usable_bytes = min(max(usable_bytes, 0), self._max_bytes)
        if needed_bytes > usable_bytes:
            needed_bytes = 0  # that part will not be written, so nothing need go for it
        self._room_bytes = max(needed_bytes, usable_bytes // 16)
        under_cap_bytes = self._max_bytes - sum(max(file.size_bytes, LEAST_BYTES) for file in files)
        if spare_bytes < min(self._room_bytes, under_cap_bytes):
            self._warn(_NEARLY_FULL)
        while files and min(under_cap_bytes, spare_bytes) < self._room_bytes:
            oldest = files.pop()
            with contextlib.suppress(OSError):
                oldest.path.unlink()
            under_cap_bytes += max(oldest.size_bytes, LEAST_BYTES)
            spare_bytes += oldest.size_bytes
        kept = {file.id for file in files}
        with self._lock:
            self._paths = {id_: path for id_, path in self._paths.items() if id_ in kept}

    def _list(self) -> dict[str, Path]:
        """The finished files, by id."""
        try:
            files = list_files(self._folder).items()
        except OSError:
            return {}
        return {n.id: self._folder / text for text, n in files if n and text.endswith(SUFFIX)}

    def _warn(self, cause: str | None) -> None:
        """A trouble is logged again only after a day without it."""
        if time.monotonic() > self._troubled_at.get(cause, -DAY_S) + DAY_S:
            logger.warning("prefixes cannot be kept in %s: %s", self._root, cause)
        self._troubled_at[cause] = time.monotonic()

    def _make_folder(self) -> None:
        for folder in (self._root, self._folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if sys.platform != "win32":
                status = folder.stat()
                if status.st_uid != os.getuid():
                    raise PermissionError(0, "it belongs to another user")
                if status.st_mode & 0o077:
                    folder.chmod(0o700)

    def _each(self, action: Callable[[Path], object], ids: list[str]) -> None:
        for part_id in ids:
            if path := self._paths.get(part_id):
                with contextlib.suppress(OSError):
                    action(path)


@contextlib.contextmanager
def _deleting_if_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        pass
    except (OSError, ValueError) as error:
        logger.warning("the cached prefix %s is discarded: %s", path, error)
        with contextlib.suppress(OSError):
            path.unlink()
