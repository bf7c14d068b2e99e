"""Which prefix folders exist, and how an Engine and the commands keep them clean."""

import asyncio
import contextlib
import json
import logging
import os
from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from booster_core._contracts.errors import Unavailable
from booster_core._contracts.prefix_store import EVERYTHING
from booster_core._contracts.settings import ModelSettings
from booster_core._system.home import home
from booster_core._worker.origin import digest, model_label

from . import folder

logger = logging.getLogger(__name__)

DAY_S = 86400
_DEFAULT_DAYS: float = ModelSettings.model_fields["prefix_days"].default
_LONGEST_PAUSE_S = 600


def root_of(settings: ModelSettings) -> Path:
    return (settings.prefix_folder or home() / "prefixes").absolute()


def known_roots() -> dict[Path, float]:
    """Each prefix folder used with this home, and the maximum age in seconds last set for it."""
    roots = {home() / "prefixes": _DEFAULT_DAYS * DAY_S}
    for note in sorted(_notes().glob("*")):
        with contextlib.suppress(OSError, ValueError):
            path, max_age_s = json.loads(note.read_bytes())
            roots[Path(path)] = max_age_s
    return {root: age_s for root, age_s in roots.items() if os.path.isdir(root)}  # noqa: PTH112


def erase(roots: Iterable[Path], labels: Set[str]) -> int:
    """Returns the bytes that were freed. One folder's fault does not spare the others.

    What any worker still holds in memory under these labels will not be written either.
    """
    size_bytes, problems = 0, []
    for root in roots:
        for label in labels:
            folder.mark_erased(root, label)
        try:
            size_bytes += folder.erase(root, labels)
        except OSError as error:
            problems.append(f"{root} ({error.strerror})")
    if problems:
        raise Unavailable(
            f"saved prompts and answers could not be erased from {', '.join(problems)}; "
            "check the permissions, or delete the folder"
        )
    return size_bytes


def erase_model(name: str) -> None:
    erase(known_roots(), {model_label(name)})


class Upkeep:
    """Looks after the folders of one Engine, whether or not a model is loaded."""

    def __init__(self, given: Sequence[ModelSettings], defaults: ModelSettings) -> None:
        self._settings = {root_of(defaults): [defaults]}
        for root in map(root_of, given):
            self._settings[root] = [pod for pod in given if root_of(pod) == root]
        self._ages_s = {
            root: DAY_S * max(pod.prefix_days for pod in pods)
            for root, pods in self._settings.items()
        }

    def roots(self) -> dict[Path, float]:
        """This Engine's prefix folders, and any that were used with another `--swap`."""
        return known_roots() | self._ages_s

    def begin(self) -> None:
        """Empty the folders whose cap is 0, and note the others for `known_roots`."""
        for root, pods in self._settings.items():
            if any(pod.prefix_disk_mb for pod in pods):
                with contextlib.suppress(OSError):  # a home may be read-only
                    _notes().mkdir(0o700, parents=True, exist_ok=True)
                    note = json.dumps([str(root), self._ages_s[root]])
                    (_notes() / digest(os.fsencode(root))).write_text(note)
            else:
                try:
                    erase([root], {EVERYTHING})
                except Unavailable as error:
                    logger.warning("%s", error)

    async def keep_expiring(self) -> None:
        pause_s = min(max(min(self._ages_s.values()) / 10, 0.1), _LONGEST_PAUSE_S)
        while True:
            await asyncio.to_thread(self._expire)
            await asyncio.sleep(pause_s)

    def _expire(self) -> None:
        for root, max_age_s in self.roots().items():
            folder.expire(root, max_age_s)


def _notes() -> Path:
    return home() / "prefix-folders"
