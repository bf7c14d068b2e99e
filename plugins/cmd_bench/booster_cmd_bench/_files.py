"""The files that commands write."""

import os
from pathlib import Path

from booster_core import InvalidSettings


def check_writable(flag: str, path: Path) -> None:
    """Fail before minutes of work and not after, leaving an earlier file as it is."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        raise InvalidSettings(f"{flag}: {path} is a folder; name a file")
    existed = os.path.lexists(path)
    try:
        path.open("ab").close()
    except OSError as error:
        raise InvalidSettings(f"{flag}: {path} cannot be written: {error.strerror}") from None
    if not existed:
        path.unlink()


def write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidSettings(f"{path} cannot be written: {error.strerror}") from None
