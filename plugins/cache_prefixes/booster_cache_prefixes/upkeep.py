"""Erases and expires saved prefixes, for all models and without loading any.

A root is a prefix folder, and has a folder for each model. Several processes may share a root, so
any file may be gone at any time.
"""

import asyncio
import contextlib
import json
import logging
import os
import re
import time
from collections.abc import Iterable, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from booster_core import ModelSettings, Unavailable
from booster_core._contracts.prefix_store import EVERYTHING, Origin, PrefixUpkeep
from booster_core._system.home import home
from booster_core._worker.origin import RECORD_LABEL_START, digest, model_label

from .part import SHORT_ID, SUFFIX, UNFINISHED, FileName, parse_name

logger = logging.getLogger(__name__)

DAY_S = 86400
_DEFAULT_DAYS: float = ModelSettings.model_fields["prefix_days"].default
_LONGEST_PAUSE_S = 600  # between two looks for expired files
_ABANDONED_S = 600  # after which an unfinished file is deleted
_ERASE_ATTEMPTS = 4
_MODEL_FOLDER = re.compile(r"[0-9a-f]{12}-[0-9a-f]{12}-[0-9a-f]{12}")
_ROOT_NOTES = "prefix-folders"  # in the home; each file there names one root


class Upkeep(PrefixUpkeep):
    """Looks after one Engine's roots, and after any that were used with another `--swap`."""

    def __init__(self, given: Sequence[ModelSettings], defaults: ModelSettings) -> None:
        self._pods = {root_of(defaults): [defaults]}
        for root in map(root_of, given):
            self._pods[root] = [pod for pod in given if root_of(pod) == root]
        self._max_ages_s = {
            root: DAY_S * max(pod.prefix_days for pod in pods) for root, pods in self._pods.items()
        }

    def start(self) -> None:
        """Empty the roots whose cap is 0, and note the others for `known_roots`."""
        for root, pods in self._pods.items():
            if any(pod.prefix_disk_mb for pod in pods):
                note = home() / _ROOT_NOTES / digest(os.fsencode(root))
                with contextlib.suppress(OSError):  # a home may be read-only
                    note.parent.mkdir(0o700, parents=True, exist_ok=True)
                    note.write_text(json.dumps([str(root), self._max_ages_s[root]]))
            else:
                try:
                    erase([root], {EVERYTHING})
                except Unavailable as error:
                    logger.warning("%s", error)

    async def keep_expiring(self) -> None:
        shortest_age_s = min(self._max_ages_s.values())
        while True:
            await asyncio.to_thread(self._expire)
            await asyncio.sleep(min(max(shortest_age_s / 10, 0.1), _LONGEST_PAUSE_S))

    def erase(self, labels: Set[str]) -> None:
        erase(known_roots() | self._max_ages_s, labels)

    def _expire(self) -> None:
        for root, max_age_s in (known_roots() | self._max_ages_s).items():
            expire(root, max_age_s)


def root_of(settings: ModelSettings) -> Path:
    return (settings.prefix_folder or home() / "prefixes").absolute()


def known_roots() -> dict[Path, float]:
    """Each root that was used with this home, and the maximum age in seconds last set for it."""
    roots = {home() / "prefixes": _DEFAULT_DAYS * DAY_S}
    for note in sorted((home() / _ROOT_NOTES).glob("*")):
        with contextlib.suppress(OSError, ValueError):
            path, max_age_s = json.loads(note.read_bytes())
            roots[Path(path)] = max_age_s
    return {root: age_s for root, age_s in roots.items() if os.path.isdir(root)}  # noqa: PTH112


def model_folders(root: Path) -> list[Path]:
    return [path for path in root.glob("*") if _MODEL_FOLDER.fullmatch(path.name)]


def list_files(folder: Path) -> dict[str, FileName | None]:
    """The files that Booster wrote, finished or not. A name of an older format parses as None."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (there may be tens of thousands)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return {name: parse_name(name) for name in names if name.endswith((SUFFIX, UNFINISHED))}


class KeptFile(NamedTuple):
    """A file that has not expired. These sort by their last use."""

    used_ns: int
    size_bytes: int
    path: Path
    id: str


def expire(root: Path, max_age_s: float) -> list[KeptFile]:
    """Delete the files that are too old, abandoned or of another format, and return the rest."""
    now = time.time()
    kept = []
    for folder in model_folders(root):
        with contextlib.suppress(OSError):
            for text, name in list_files(folder).items():
                path = folder / text
                limit_s = _ABANDONED_S if text.endswith(UNFINISHED) else max_age_s
                with contextlib.suppress(OSError):
                    status = path.stat()
                    if not name or status.st_mtime < now - limit_s:
                        path.unlink()
                    else:
                        kept.append(KeptFile(status.st_mtime_ns, status.st_size, path, name.id))
    return kept


def erase_model(name: str) -> None:
    erase(known_roots(), {model_label(name)})


def erase(roots: Iterable[Path], labels: Set[str]) -> int:
    """Delete the parts that have any of the labels, and return their size in bytes.

    Tombstones keep every worker from writing what it still holds in memory under these labels.
    """
    size_bytes = 0
    problems = []
    for root in roots:
        for label in labels:
            with contextlib.suppress(OSError):  # no root, or a full disk, stops the workers too
                _tombstone(root, label).touch(0o600)
                os.utime(_tombstone(root, label), ns=(time.time_ns(),) * 2)
        try:
            size_bytes += sum(_erase_in(folder, labels) for folder in model_folders(root))
        except OSError as error:
            problems.append(f"{root} ({error.strerror})")
    if problems:
        raise Unavailable(
            f"saved prompts and answers could not be erased from {', '.join(problems)}; "
            "check the permissions, or delete the folder"
        )
    return size_bytes


def _erase_in(folder: Path, labels: Set[str]) -> int:
    size_bytes = 0
    for _ in range(_ERASE_ATTEMPTS):
        files = list_files(folder)
        new_labels = _inherited_labels([name for name in files.values() if name], labels)
        has_missed_one = False
        for text, name in files.items():
            if name and not name.labels & labels:
                continue
            path = folder / text
            try:
                if name and name.id in new_labels and text.endswith(SUFFIX):
                    path.replace(folder / str(name._replace(labels=new_labels[name.id])))
                else:  # a file of an older format has no labels, and may hold anybody's text
                    size_bytes += path.stat().st_size
                    path.unlink()
            except FileNotFoundError:  # another process may have renamed it
                has_missed_one = True
        if not has_missed_one:
            break
    return size_bytes


def _inherited_labels(names: list[FileName], labels: Set[str]) -> dict[str, frozenset[str]]:
    """New labels, by id, for the erased parts that a surviving part continues.

    Such a part, a shared system prompt for example, is the survivor's text too, and so stays.
    """
    erased = {name.id[:SHORT_ID]: name for name in names if name.labels & labels}
    inherited = {}
    for survivor in names:
        if not survivor.labels & labels:
            ancestor = erased.pop(survivor.short_parent, None)
            while ancestor:
                inherited[ancestor.id] = survivor.labels
                ancestor = erased.pop(ancestor.short_parent, None)
    return inherited


def was_erased(root: Path, origin: Origin) -> bool:
    """Whether one of a request's labels was erased after the request arrived."""
    if origin.erased:
        return True
    for label in origin.labels:
        with contextlib.suppress(OSError):
            if _tombstone(root, label).stat().st_mtime >= origin.arrived:
                return True
    return False


def _tombstone(root: Path, label: str) -> Path:
    """The empty file whose time says when this label was last erased.

    Records whose hashes begin with the same three hex digits share a file, so that there are at
    most 4,096 such files. A collision only leaves a prefix unsaved.
    """
    if label.startswith(RECORD_LABEL_START):
        label = label[: len(RECORD_LABEL_START) + 3]
    return root / f"erased-{label}"
