"""One model's parts on disk. A thread writes them, and holds all models to one size cap."""

import contextlib
import logging
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

from .._machine import yield_to_other_threads
from .._models.model_file import ModelFile
from . import part_file
from .part import Part, digest

logger = logging.getLogger(__name__)

# The cache never takes the last of a disk, which jobs and pulls need more.
_RESERVE_BYTES = 256 * 2**20
# A file counts as at least this, which bounds their number and so the time to list them.
LEAST_BYTES = 128 * 2**10
_BACKLOG_BYTES = 128 * 2**20
_ABANDONED_S = 600
_FOLDER = re.compile(r"[0-9a-f]{12}-[0-9a-f]{12}-[0-9a-f]{12}")


def identify(file: ModelFile, extras: Sequence[Path] = ()) -> str:
    """Stands for the file's place, and for its content as far as the file system knows it."""
    stats = map(os.stat, (*file.parts, *extras))
    marks = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in stats]
    place = "\n".join(str(path.resolve()) for path in (file.path, *extras))
    return f"{digest(place)[:12]}-{digest(repr(marks))[:12]}"


class Disk:
    """Several processes may share the folder, so any file may be gone at any time."""

    def __init__(self, root: Path, name: str, max_bytes: int) -> None:
        """Raises OSError if `root` cannot be made private."""
        self.max_bytes = max_bytes
        self._root, self._folder = root, root / name
        self._make_folder()
        self._backlog: dict[str, memoryview] = {}
        self._backlog_bytes = 0
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, initializer=yield_to_other_threads)
        self._lost: SimpleQueue[str] = SimpleQueue()
        self._known: set[str] = set()
        self._room_bytes = 0  # what may be written before the folder is measured again
        self._warned = False

    def open(self) -> list[Part]:
        """Clear away what is stale or over the cap, and describe the rest."""
        place, content, _ = self._folder.name.split("-")
        for folder in self._folders():
            if folder.name.startswith(place) and not folder.name.startswith(f"{place}-{content}"):
                shutil.rmtree(folder, ignore_errors=True)
        self._prune(0)
        parts = []
        for path in self._folder.glob(f"*{part_file.SUFFIX}"):
            with self._discarding(path):
                parts.append(part_file.read_part(path))
        self._known = {part.id for part in parts}
        return parts

    @property
    def busy(self) -> bool:
        return bool(self._backlog)

    @property
    def keeps_up(self) -> bool:
        return self._backlog_bytes < _BACKLOG_BYTES

    def write(self, part: Part, state: memoryview) -> bool:
        """Queue a part. False if it is too large, or the disk is too far behind."""
        with self._lock:
            if len(state) > self.max_bytes or not self.keeps_up:
                return False
            if part.id not in self._backlog:
                self._backlog[part.id] = state
                self._backlog_bytes += len(state)
                self._writer.submit(self._write, part)
        return True

    def read(self, part: Part) -> memoryview | None:
        if (state := self._backlog.get(part.id)) is None:
            with self._discarding(path := self._path(part.id)):
                state = part_file.read_state(path)
        return state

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

    def _write(self, part: Part) -> None:
        state = self._backlog[part.id]
        size_bytes = max(len(state), LEAST_BYTES)
        try:
            self._make_folder()  # the user may have deleted it
            if size_bytes > self._room_bytes:
                self._prune(size_bytes)
            if shutil.disk_usage(self._folder).free < size_bytes + _RESERVE_BYTES:
                raise OSError(0, "the disk is nearly full")
            part_file.write(self._folder, part, state)
            self._room_bytes -= size_bytes
            self._known.add(part.id)
        except OSError as error:
            self._lost.put(part.id)
            if not self._warned:
                self._warned = True
                logger.warning("prefixes cannot be kept in %s: %s", self._root, error.strerror)
        finally:
            with self._lock:
                self._backlog_bytes -= len(self._backlog.pop(part.id))

    def _prune(self, needed_bytes: int) -> None:
        """Delete the least recently used files, of any model, to make room for the next few."""
        files = []
        for folder in self._folders():
            for path in folder.glob("*.*"):
                with contextlib.suppress(OSError):
                    status = path.stat()
                    unfinished = path.suffix == part_file.UNFINISHED
                    if unfinished and status.st_mtime < time.time() - _ABANDONED_S:
                        path.unlink()
                    elif unfinished or path.suffix == part_file.SUFFIX:
                        files.append((status.st_mtime_ns, max(status.st_size, LEAST_BYTES), path))
            if folder != self._folder:
                with contextlib.suppress(OSError):
                    folder.rmdir()  # only if it is empty
        self._room_bytes = max(needed_bytes, self.max_bytes // 16)
        excess = sum(size for _, size, _ in files) + self._room_bytes - self.max_bytes
        files.sort(reverse=True)
        while files and excess > 0:
            _, size, path = files.pop()
            with contextlib.suppress(OSError):
                path.unlink()
            excess -= size
        kept = {path.stem for _, _, path in files}
        for part_id in self._known - kept:
            self._lost.put(part_id)
        self._known &= kept

    def _make_folder(self) -> None:
        for folder in (self._root, self._folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if sys.platform != "win32":
                status = folder.stat()
                if status.st_uid != os.getuid():
                    raise PermissionError(0, "it belongs to another user")
                if status.st_mode & 0o077:
                    folder.chmod(0o700)

    def _folders(self) -> list[Path]:
        return [path for path in self._root.iterdir() if _FOLDER.fullmatch(path.name)]

    def _path(self, part_id: str) -> Path:
        return self._folder / f"{part_id}{part_file.SUFFIX}"

    def _each(self, action: Callable[[Path], object], ids: list[str]) -> None:
        for part_id in ids:
            with contextlib.suppress(OSError):
                action(self._path(part_id))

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
