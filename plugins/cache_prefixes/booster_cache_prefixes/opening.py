"""Opens a model's saved prefixes, in a folder whose name stands for the model's exact weights.

Size and mtime do not identify weights, since `cp -p` can keep both. Nor does ctime, which a new
hard link changes. So each file is hashed, and is hashed again only when its status has changed.
"""

import contextlib
import hashlib
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import xxhash

from booster_core import Backend, ModelFile, ModelSettings, Saving
from booster_core._contracts.settings import extra_files
from booster_core._system.home import home
from booster_core._worker.origin import digest

from .connector import Connector
from .disk import Disk
from .store import Store
from .upkeep import DAY_S, root_of

logger = logging.getLogger(__name__)


def prepare_store(
    file: ModelFile, settings: ModelSettings
) -> Callable[[Backend], Connector | None]:
    """Identify a model while its weights load. The result opens the store once they have."""
    extras = extra_files(settings)
    paths = [*file.parts, *extras]
    before = [_status(path) for path in paths]
    identity = None
    if settings.prefix_disk_mb and file.task == "generate":
        identity = ThreadPoolExecutor(1).submit(identify, file, extras)

    def connect(backend: Backend) -> Connector | None:
        if not isinstance(backend, Saving):
            return None
        model = identity.result() if identity else None
        if [_status(path) for path in paths] != before:
            model = None  # there is no telling which weights were read
        return Connector(backend, open_store(model, backend.state_format, settings))

    return connect


def open_store(model: str | None, state_format: str, settings: ModelSettings) -> Store:
    """`model` is the result of `identify`. Without it, prefixes are kept in memory only."""
    name = f"{model}-{digest(state_format)[:12]}"
    disk = None
    if model:
        root = root_of(settings)
        try:
            disk = Disk(root, name, settings.prefix_disk_mb * 2**20, settings.prefix_days * DAY_S)
        except OSError as error:
            logger.warning(
                "prefixes will not outlive this process, as %s cannot be used: %s; "
                "choose another folder with --swap, or set --prefix-disk-mb 0",
                *(root, error.strerror),
            )
    return Store(name, settings.prefix_memory_mb * 2**20, disk)


def identify(file: ModelFile, extras: Sequence[Path] = ()) -> str:
    """A hash of the model's paths, and a hash of its content."""
    place = "\n".join(str(path.resolve()) for path in (file.path, *extras))
    content = [_content_hash(path) for path in (*file.parts, *extras)]
    if file.is_corrected:  # the same bytes give another state under other corrections
        content.append(repr(file.metadata))
    return f"{digest(place)[:12]}-{digest(*content)[:12]}"


def _content_hash(path: Path) -> str:
    """A file's hash is remembered in the name of an empty file, PLACE-STATUS-HASH."""
    folder, place, status = home() / "file-hashes", digest(str(path.resolve())), _status(path)
    with contextlib.suppress(OSError):
        for note in folder.glob(f"{place}-*"):
            if note.name.startswith(f"{place}-{status}-"):
                return note.name.rpartition("-")[2]
            note.unlink()
    with path.open("rb") as file:
        content = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    with contextlib.suppress(OSError):  # a home may be read-only
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / f"{place}-{status}-{content}").touch()
    return content


def _status(path: Path) -> str:
    status = path.stat()
    return digest(repr((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)))
