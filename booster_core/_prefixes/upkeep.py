"""Which prefix folders exist, and how an Engine and the commands keep them clean."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from .._contracts.settings import ModelSettings
from .._errors import Unavailable
from .._home import home
from . import folder
from .origin import EVERYTHING, model_label
from .part import digest

logger = logging.getLogger(__name__)

DAY_S = 86400
_LONGEST_PAUSE_S = 600


def root_of(settings: ModelSettings) -> Path:
    return (settings.prefix_folder or home() / "prefixes").absolute()


def known_roots() -> list[Path]:
    """The home's prefix folder, and each other one that an Engine of this home has used."""
    roots = [home() / "prefixes"]
    for note in sorted(_notes().glob("*")):
        with contextlib.suppress(OSError):
            roots.append(Path(os.fsdecode(note.read_bytes())))
    return [root for root in dict.fromkeys(roots) if os.path.isdir(root)]  # noqa: PTH112


def erase(roots: Iterable[Path], labels: Set[str]) -> int:
    """Returns the bytes that were freed. One folder's fault does not spare the others."""
    size_bytes, problems = 0, []
    for root in roots:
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


def erase_for_good(roots: Sequence[Path], labels: Set[str]) -> int:
    """As `erase`, for when some worker cannot be told: what it has yet to save is not written."""
    for root in roots:
        for label in labels:
            folder.mark_erased(root, label)
    return erase(roots, labels)


def erase_model(name: str) -> None:
    erase_for_good(known_roots(), {model_label(name)})


class Upkeep:
    """Looks after the folders of one Engine, whether or not a model is loaded."""

    def __init__(self, given: Sequence[ModelSettings], defaults: ModelSettings) -> None:
        self._settings = {root_of(defaults): [defaults]}
        for root in map(root_of, given):
            self._settings[root] = [pod for pod in given if root_of(pod) == root]
        self.roots = list(self._settings)

    def begin(self) -> None:
        """Empty the folders whose cap is 0, and note the others for `known_roots`."""
        for root, pods in self._settings.items():
            if not any(pod.prefix_disk_mb for pod in pods):
                try:
                    erase_for_good([root], {EVERYTHING})
                except Unavailable as error:
                    logger.warning("%s", error)
            elif root != home() / "prefixes":
                with contextlib.suppress(OSError):  # a home may be read-only
                    _notes().mkdir(0o700, parents=True, exist_ok=True)
                    (_notes() / digest(os.fsencode(root))).write_bytes(os.fsencode(root))

    async def keep_expiring(self) -> None:
        ages_s = {
            root: DAY_S * max(pod.prefix_days for pod in pods)
            for root, pods in self._settings.items()
        }
        while True:
            for root, age_s in ages_s.items():
                await asyncio.to_thread(list, folder.expire(root, age_s))
            await asyncio.sleep(min(max(min(ages_s.values()) / 10, 0.1), _LONGEST_PAUSE_S))


def _notes() -> Path:
    return home() / "prefix-folders"
