"""File operations for the store: durable moves, private files, copies and hashes with progress."""

import errno
import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from booster_core import Progress, Unavailable

Report = Callable[[Progress], None]
"""Receives the progress of blocking work, and may raise to cancel that work."""

CHUNK_BYTES = 1 << 20
_BRIEF_HASH_BYTES = 100_000_000
_SPACE_ADVICE = "free some space, or set BOOSTER_HOME to a folder on another disk"


@contextmanager
def disk_errors(root: Path) -> Iterator[None]:
    """Turn the system's errors in writing under `root` into Booster's."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Unavailable(f"the disk that holds {root} is full; {_SPACE_ADVICE}") from None
        reason = error.strerror or error
        raise Unavailable(f"cannot use {error.filename or root}: {reason}") from None


def check_space(folder: Path, needed_bytes: int, advice: str = _SPACE_ADVICE) -> None:
    free_bytes = shutil.disk_usage(folder).free
    if needed_bytes > free_bytes:
        raise Unavailable(
            f"this needs about {needed_bytes / 1e6:,.0f} MB of disk space and only "
            f"{free_bytes / 1e6:,.0f} MB is free; {advice}"
        )


def folder_bytes(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):  # a running pull renames and deletes its files
            total += path.stat().st_size if path.is_file() else 0
    return total


def move_durably(source: Path, target: Path) -> None:
    """Rename, such that after a power cut `target` is either what it was or whole."""
    # A hard link's bytes are on the disk already, and its file may be read-only.
    if source.stat().st_nlink <= 1:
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


def make_folder(folder: Path, *, private: bool) -> None:
    """Make a folder unless it exists. The folders above it get the usual mode."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        folder.mkdir(0o700 if private else 0o777)
        _give_to_folders_owner(folder)


def write_private(path: Path, data: bytes) -> None:
    """The file is always a new one, so that nobody has it open from a time when it was readable."""
    path.unlink(missing_ok=True)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
    _give_to_folders_owner(path)


def _give_to_folders_owner(path: Path) -> None:
    """After `sudo booster pull` into a service's home, the service can still read the manifest."""
    if sys.platform != "win32" and os.geteuid() == 0:
        with suppress(OSError):  # a network disk or a container may not let root do this
            folder = path.parent.stat()
            os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


def copy_file(path: Path, target: Path, label: str, progress: Report) -> str:
    """Copy a file, and return the SHA-256 of the copy."""
    step = Progress(stage=f"copying {label}", counts_bytes=True)
    target.unlink(missing_ok=True)  # never write through a link
    with target.open("wb") as writer:
        return _hash(path, step, progress, writer.write)


def link_file(path: Path, target: Path, label: str, progress: Report) -> str | None:
    """Hard-link a file that nobody edits. If it must be copied, return the copy's SHA-256."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(path.resolve())
    except OSError:  # another disk, another owner, or a file system without links
        check_space(target.parent, path.stat().st_size)
        return copy_file(path, target, label, progress)
    return None


def hash_file(path: Path, stage: str, progress: Report, *sinks: Callable[[bytes], object]) -> str:
    """Return a file's SHA-256, and feed its bytes to any `sinks` in the same pass."""
    step = Progress(stage=stage, is_brief=path.stat().st_size < _BRIEF_HASH_BYTES)
    return _hash(path, step, progress, *sinks)


def _hash(path: Path, step: Progress, progress: Report, *sinks: Callable[[bytes], object]) -> str:
    sha256 = hashlib.sha256()
    total = path.stat().st_size
    with path.open("rb") as reader:
        while chunk := reader.read(CHUNK_BYTES):
            for sink in (sha256.update, *sinks):
                sink(chunk)
            progress(replace(step, done=reader.tell(), total=total))
    return sha256.hexdigest()
