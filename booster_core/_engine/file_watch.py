"""Notices when a model's files change under the worker that has loaded them."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


class FileWatch:
    """Remembers how some files look now. A file that is deleted later counts as unchanged.

    A worker keeps the bytes of a file that is deleted or replaced by a rename. But the weights are
    memory-mapped, so it sees at once what is written into the same file, as `cp` does.

    Folders are left out, since any unrelated file that appears in one changes its status.
    """

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._before: dict[Path, os.stat_result] = {}
        self.add(paths)

    def add(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with suppress(OSError):  # whoever reads it says what is wrong
                status = path.stat()
                if not stat.S_ISDIR(status.st_mode):
                    self._before.setdefault(path, status)

    def overwritten(self) -> Path | None:
        """A file whose bytes were changed in place."""
        for path, before, now in self._compare():
            if os.path.samestat(before, now) and _content(before) != _content(now):
                return path
        return None

    def has_changed(self) -> bool:
        """Whether loading the same paths now might give other bytes."""
        for _, before, now in self._compare():
            if not os.path.samestat(before, now) or _content(before) != _content(now):
                return True
            # `cp -p` can leave only the ctime changed. A new hard link changes it harmlessly.
            if before.st_ctime_ns != now.st_ctime_ns and before.st_nlink == now.st_nlink:
                return True
        return False

    def _compare(self) -> Iterator[tuple[Path, os.stat_result, os.stat_result]]:
        for path, before in self._before.items():
            with suppress(OSError):
                yield path, before, path.stat()


def _content(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
