"""Writing that survives a crash, and disk trouble put in plain words."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from booster_core._contracts.errors import Unavailable

_ADVICE = "free some space, or set BOOSTER_HOME to a folder on another disk"


def move_durably(source: Path, target: Path) -> None:
    """Rename, such that after a power cut `target` is either what it was or whole."""
    if source.stat().st_nlink <= 1:  # a link's bytes are old, and may not be ours to open so
        with source.open("r+b") as file:  # Windows syncs only files that are open for writing
            os.fsync(file.fileno())
    source.replace(target)
    for folder in (target.parent, target.parent.parent):  # the first may be new itself
        with suppress(OSError):  # Windows and some network disks cannot sync a folder
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def folder_bytes(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):  # a running pull renames and deletes its files
            total += path.stat().st_size if path.is_file() else 0
    return total


def check_space(folder: Path, needed_bytes: int) -> None:
    if needed_bytes > (free := shutil.disk_usage(folder).free):
        raise Unavailable(
            f"this needs about {needed_bytes / 1e6:,.0f} MB of disk space and only "
            f"{free / 1e6:,.0f} MB is free; {_ADVICE}"
        )


@contextmanager
def disk_errors(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Unavailable(f"the disk that holds {root} is full; {_ADVICE}") from None
        reason = error.strerror or error
        raise Unavailable(f"cannot use {error.filename or root}: {reason}") from None
