"""One model's parts on disk. A thread writes them, and holds all models to one size cap.

The cache never keeps the last of a disk, which jobs and pulls need more, whoever has filled it.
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
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

from booster_core._contracts.model_file import ModelFile
from booster_core._contracts.prefix_store import Origin
from booster_core._system.resources import yield_to_other_threads
from booster_core._worker.origin import digest

from . import part_file
from .folder import expire, file_names, model_folders, was_erased
from .part import Part
from .part_file import FileName

logger = logging.getLogger(__name__)

RESERVE_BYTES = 256 * 2**20
_WATCH_S = 0.5
_QUIET_S = 24 * 3600  # a trouble that was gone for this long is logged anew
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
_SHORT = "the disk is nearly full, so they make way until it has room"
# A file counts as at least this, which bounds their number and so the time to list them.
LEAST_BYTES = 128 * 2**10
_BACKLOG_BYTES = 128 * 2**20


def identify(file: ModelFile, extras: Sequence[Path] = ()) -> str:
    """Stands for the file's place, and for its content as far as the file system knows it."""
    stats = map(os.stat, (*file.parts, *extras))
    marks = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in stats]
    # What was computed from the same bytes under other corrections, or none, is of no use.
    content = repr(marks) + (repr(file.metadata) if file.is_corrected else "")
    place = "\n".join(str(path.resolve()) for path in (file.path, *extras))
    return f"{digest(place)[:12]}-{digest(content)[:12]}"


class Disk:
    """Several processes may share the folder, so any file may be gone at any time."""

    def __init__(self, root: Path, name: str, max_bytes: int, max_age_s: float) -> None:
        """Raises OSError if `root` cannot be made private."""
        self._max_bytes, self._max_age_s = max_bytes, max_age_s
        self._root, self._folder = root, root / name
        try:
            self._make_folder()
        except OSError as error:
            if error.errno not in _NO_SPACE:  # each write tries again
                raise
        self._backlog: dict[str, memoryview] = {}
        self._backlog_bytes = 0
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, initializer=yield_to_other_threads)
        self._lost: SimpleQueue[str] = SimpleQueue()
        self._paths: dict[str, Path] = {}  # by id; changed under the lock
        self._room_bytes = 0  # what may be written before the folder is measured again
        self._usable_bytes = max_bytes  # the cap, or what the disk has for the cache if less
        self._troubled_at: dict[str | None, float] = {}

    def open(self) -> list[Part]:
        """Clear away what is stale or over the cap, and describe the rest."""
        place, content, _ = self._folder.name.split("-")
        for folder in model_folders(self._root):
            if folder.name.startswith(place) and not folder.name.startswith(f"{place}-{content}"):
                shutil.rmtree(folder, ignore_errors=True)
        self._prune(0)
        parts = self.new_parts()
        threading.Thread(target=self._watch, args=[weakref.ref(self)], daemon=True).start()
        return parts

    def new_parts(self) -> list[Part]:
        """Read the part files that are not known yet, such as those of another process."""
        parts = []
        for part_id, path in self._list().items():
            if part_id not in self._paths:
                with self._discarding(path):
                    parts.append(part_file.read_part(path))
                    with self._lock:
                        self._paths[part_id] = path
        return parts

    @property
    def busy(self) -> bool:
        return bool(self._backlog)

    @property
    def capacity_bytes(self) -> int:
        """How much it could hold now: nothing while the disk is full, or too far behind."""
        return self._usable_bytes if self._backlog_bytes < _BACKLOG_BYTES else 0

    def accepts(self, origin: Origin) -> bool:
        """Not if its caller said so, nor if it would have been erased from the disk by now."""
        is_recent = origin.arrived > time.time() - self._max_age_s
        return origin.store and is_recent and not was_erased(self._root, origin)

    def write(self, part: Part, state: memoryview, origin: Origin) -> bool:
        """Queue a part. False if it may not be written, or there is no capacity for it."""
        if not self.accepts(origin):
            return False
        with self._lock:
            if len(state) > self.capacity_bytes:
                return False
            if part.id not in self._backlog:
                self._backlog[part.id] = state
                self._backlog_bytes += len(state)
                self._writer.submit(self._write, part, origin)
        return True

    def read(self, part: Part) -> memoryview | None:
        if (state := self._backlog.get(part.id)) is None and (path := self._paths.get(part.id)):
            with self._discarding(path):
                state = part_file.read_state(path)
        return state

    def verify(self, ids: Iterable[str]) -> None:
        """If any of them was erased or renamed, catch up with the folder. See `lost`."""
        if all(os.path.exists(path) for path in map(self._paths.get, ids) if path):  # noqa: PTH110
            return
        with self._lock:
            known = list(self._paths)
        listed = self._list()
        self._note_lost(part_id for part_id in known if part_id not in listed)
        with self._lock:
            self._paths |= {part_id: listed[part_id] for part_id in known if part_id in listed}

    def touch(self, ids: Iterable[str]) -> None:
        """Mark them as used, the last one most recently."""

        def touch(path: Path) -> None:
            os.utime(path, ns=(time.time_ns(),) * 2)

        self._writer.submit(self._each, touch, list(ids))

    def remove(self, ids: Iterable[str]) -> None:
        self._writer.submit(self._each, Path.unlink, list(ids))

    def lost(self) -> Iterator[str]:
        """The parts that have left the disk, or never reached it, since the last call."""
        while not self._lost.empty():
            yield self._lost.get()

    def wait(self) -> None:
        self._writer.submit(lambda: None).result()

    def _write(self, part: Part, origin: Origin) -> None:
        state = self._backlog[part.id]
        size_bytes = max(len(state), LEAST_BYTES)
        try:
            if was_erased(self._root, origin):
                self._lost.put(part.id)
                return
            self._make_folder()  # the user may have deleted it
            if size_bytes > min(self._room_bytes, self._spare_bytes()):
                self._prune(size_bytes)
            if size_bytes > self._spare_bytes():
                raise OSError(0, _SHORT)
            path = part_file.write(self._folder, part, state, origin)
            self._room_bytes -= size_bytes
            with self._lock:
                self._paths[part.id] = path
            if was_erased(self._root, origin):  # meanwhile, by someone who may have missed this
                path.unlink()
                self._lost.put(part.id)
        except FileNotFoundError:  # it was erased while it was being written
            self._lost.put(part.id)
        except OSError as error:
            self._lost.put(part.id)
            self._warn(_SHORT if error.errno in _NO_SPACE else error.strerror)
            if error.errno in _NO_SPACE:  # a quota, or no inodes: the free space does not show it
                self._prune(0, owed_bytes=RESERVE_BYTES)
        finally:
            with self._lock:
                self._backlog_bytes -= len(self._backlog.pop(part.id))

    @staticmethod
    def _watch(reference: "weakref.ref[Disk]") -> None:
        """Notice what others do to the free space, for as long as the Disk is in use."""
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
        """The free space beyond the reserve, which is negative if that has been eaten into."""
        for folder in (self._folder, self._root, *self._root.parents):
            with contextlib.suppress(OSError):
                return shutil.disk_usage(folder).free - RESERVE_BYTES
        return 0

    def _prune(self, needed_bytes: int, *, owed_bytes: int = 0) -> None:
        """Delete the least recently used files, of any model, to make room for the next few."""
        files = sorted(expire(self._root, self._max_age_s), reverse=True)
        for folder in model_folders(self._root):
            if folder != self._folder:
                with contextlib.suppress(OSError):
                    folder.rmdir()  # only if it is empty
        spare_bytes = -owed_bytes or self._spare_bytes()
        usable_bytes = spare_bytes + sum(size for _, size, _ in files)
        self._usable_bytes = usable_bytes = min(max(usable_bytes, 0), self._max_bytes)
        if needed_bytes > usable_bytes:
            needed_bytes = 0  # it will not be written, so nothing need go for it
        self._room_bytes = max(needed_bytes, usable_bytes // 16)
        over_cap = sum(max(size, LEAST_BYTES) for _, size, _ in files) - self._max_bytes
        if spare_bytes < min(self._room_bytes, -over_cap):
            self._warn(_SHORT)
        while files and self._room_bytes > min(-over_cap, spare_bytes):
            _, size, path = files.pop()
            with contextlib.suppress(OSError):
                path.unlink()
            over_cap -= max(size, LEAST_BYTES)
            spare_bytes += size
        kept = {name.id for _, _, path in files if (name := FileName.parse(path.name))}
        with self._lock:
            gone = self._paths.keys() - kept
        self._note_lost(gone)

    def _list(self) -> dict[str, Path]:
        with contextlib.suppress(OSError):
            return {
                name.id: self._folder / text
                for text in file_names(self._folder)
                if text.endswith(part_file.SUFFIX) and (name := FileName.parse(text))
            }
        return {}

    def _note_lost(self, ids: Iterable[str]) -> None:
        with self._lock:
            for part_id in ids:
                if self._paths.pop(part_id, None) and part_id not in self._backlog:
                    self._lost.put(part_id)

    def _warn(self, cause: str | None) -> None:
        if time.monotonic() > self._troubled_at.get(cause, -_QUIET_S) + _QUIET_S:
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
        for path in filter(None, map(self._paths.get, ids)):
            with contextlib.suppress(OSError):
                action(path)

    @contextlib.contextmanager
    def _discarding(self, path: Path) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass
        except (OSError, ValueError) as error:
            logger.warning("the cached prefix %s is discarded: %s", path, error)
            with contextlib.suppress(OSError):
                path.unlink()
