"""Keeps the parts of the store that hold users' text from the machine's other accounts.

Windows has no such modes. There the store is as private as the user's profile that holds it.
"""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def make_folder(folder: Path, *, private: bool) -> None:
    """Make a folder unless it exists. The folders above it get the usual mode."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        folder.mkdir(0o700 if private else 0o777)
    except FileExistsError:
        return
    _give_to_folders_owner(folder)


def write_private(path: Path, data: bytes) -> None:
    """The file is always a new one, so that nobody has it open from a time when it was readable."""
    path.unlink(missing_ok=True)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
    _give_to_folders_owner(path)


def close_to_others(path: Path, root: Path) -> None:
    """Make an existing file or folder of the store at `root` private, if this account can."""
    if sys.platform == "win32":
        return
    with suppress(OSError):  # the store may be on a read-only disk
        found = path.stat()
        # If root put it in another account's store, that account could not read it any more.
        was_left_by_sudo = found.st_uid == 0 and root.stat().st_uid != 0
        if found.st_mode & _OTHERS and not was_left_by_sudo:
            path.chmod(stat.S_IMODE(found.st_mode) & ~_OTHERS)


def _give_to_folders_owner(path: Path) -> None:
    """After `sudo booster pull` into a service's home, the service can read the manifest."""
    if sys.platform != "win32" and os.geteuid() == 0:
        with suppress(OSError):  # a network disk or a container may not let root do this
            folder = path.parent.stat()
            os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)
