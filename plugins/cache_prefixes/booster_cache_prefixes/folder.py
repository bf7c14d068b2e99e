"""Lists, erases and expires the files of a prefix folder, for all models and without loading any.

Several processes may share the folder, so any file may be gone at any time.
"""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Set
from dataclasses import replace
from pathlib import Path

from booster_core._contracts.prefix_store import Origin
from booster_core._worker.origin import RECORD_LABEL_START

from . import part_file
from .part_file import FileName

_MODEL_FOLDER = re.compile(r"[0-9a-f]{12}-[0-9a-f]{12}-[0-9a-f]{12}")
_ABANDONED_S = 600
_ATTEMPTS = 4


def model_folders(root: Path) -> list[Path]:
    return [path for path in root.glob("*") if _MODEL_FOLDER.fullmatch(path.name)]


def file_names(folder: Path) -> list[str]:
    """Those that Booster wrote, finished or not, in any version of the format."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (there may be tens of thousands)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [name for name in names if name.endswith((part_file.SUFFIX, part_file.UNFINISHED))]


def erase(root: Path, labels: Set[str]) -> int:
    """Delete the parts that have any of the labels, and return their size. Raises OSError.

    A part that another request's parts continue is that request's text too, such as a shared
    system prompt. It stays, under the other request's labels.
    """
    return sum(_erase_in(folder, labels) for folder in model_folders(root))


def _erase_in(folder: Path, labels: Set[str]) -> int:
    size_bytes = 0
    for _ in range(_ATTEMPTS):
        names = {text: FileName.parse(text) for text in file_names(folder)}
        heirs = _heirs([name for name in names.values() if name], labels)
        has_missed_one = False
        for text, name in names.items():
            if name and not name.labels & labels:
                continue
            path = folder / text
            try:
                if name and text.endswith(part_file.SUFFIX) and (heir := heirs.get(name.id)):
                    path.replace(folder / str(replace(name, labels=heir.labels)))
                else:  # a file of an older format has no labels, and may be anybody's
                    size_bytes += path.stat().st_size
                    path.unlink()
            except FileNotFoundError:  # another process may have renamed it
                has_missed_one = True
        if not has_missed_one:
            break
    return size_bytes


def _heirs(names: list[FileName], labels: Set[str]) -> dict[str, FileName]:
    """For each erased part that a surviving part continues, that survivor."""
    erased: defaultdict[str, list[FileName]] = defaultdict(list)
    for name in names:
        if name.labels & labels:
            erased[name.short_id].append(name)
    heirs = {}
    for survivor in (name for name in names if not name.labels & labels):
        parent = survivor.parent
        while ancestors := erased.pop(parent, None):
            heirs[ancestors[0].id], parent = survivor, ancestors[0].parent
    return heirs


def expire(root: Path, max_age_s: float) -> list[tuple[int, int, Path]]:
    """Delete what is too old, abandoned or of another format.

    Returns each other file's last use in nanoseconds, its size and its path.
    """
    now, kept = time.time(), []
    for folder in model_folders(root):
        with contextlib.suppress(OSError):
            for name in file_names(folder):
                path = folder / name
                limit_s = _ABANDONED_S if name.endswith(part_file.UNFINISHED) else max_age_s
                with contextlib.suppress(OSError):
                    status = path.stat()
                    if status.st_mtime < now - limit_s or not FileName.parse(name):
                        path.unlink()
                    else:
                        kept.append((status.st_mtime_ns, status.st_size, path))
    return kept


def mark_erased(root: Path, label: str) -> None:
    """Tell all workers not to write what they still hold in memory under that label."""
    with contextlib.suppress(OSError):  # no folder, or a full disk: then they write nothing either
        _mark(root, label).touch(0o600)
        os.utime(_mark(root, label), ns=(time.time_ns(),) * 2)


def was_erased(root: Path, origin: Origin) -> bool:
    """Whether one of its labels was erased after its request had arrived."""
    if origin.erased:
        return True
    for label in origin.labels:
        with contextlib.suppress(OSError):
            if _mark(root, label).stat().st_mtime >= origin.arrived:
                return True
    return False


def _mark(root: Path, label: str) -> Path:
    """The empty file whose time says when this label was last erased.

    Records whose hashes begin with the same three hex digits share a file, so that there are at
    most 4,096 such files. A collision only leaves a prefix unsaved.
    """
    if label.startswith(RECORD_LABEL_START):
        label = label[: len(RECORD_LABEL_START) + 3]
    return root / f"erased-{label}"
