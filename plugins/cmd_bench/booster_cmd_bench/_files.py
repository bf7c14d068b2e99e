"""Checks and writes the report files that the commands' flags name."""

import os
from pathlib import Path

from booster_core import InvalidSettings


def check_writable(flag: str, path: Path) -> None:
    """Refuse a bad path before the measurement begins. An existing file is left unchanged."""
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
