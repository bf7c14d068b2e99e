"""Opens a model's saved prefixes, in a folder whose name stands for the model's exact weights.

Reading all of a large model would delay its first answer, and push its weights out of the page
cache. So a file is known by its status and by a sample of its bytes.
"""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import xxhash

from booster_core import Backend, ModelFile, ModelSettings, Saving
from booster_core._contracts.settings import extra_files
from booster_core._models.manifest import DIGEST
from booster_core._worker.origin import digest

from .connector import Connector
from .disk import Disk
from .store import Store
from .upkeep import DAY_S, root_of

logger = logging.getLogger(__name__)

_SAMPLE_BLOCKS, _BLOCK_BYTES = 64, 256 * 2**10


def prepare_store(
    file: ModelFile, settings: ModelSettings
) -> Callable[[Backend], Connector | None]:
    """Note how a model's files look before they load. The result opens the store afterwards."""
    extras = extra_files(settings)
    paths = [*file.parts, *extras]
    before = [_status(path) for path in paths]

    def connect(backend: Backend) -> Connector | None:
        if not isinstance(backend, Saving):
            return None
        model = identify(file, extras) if settings.prefix_disk_mb else None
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
    content = [_fingerprint(path.resolve()) for path in (*file.parts, *extras)]
    if file.is_corrected:  # the same bytes give another state under other corrections
        content.append(repr(file.metadata))
    return f"{digest(place)[:12]}-{digest(*content)[:12]}"


def _fingerprint(path: Path) -> str:
    """A hash that changes when the file's bytes do. It reads at most about 16 MiB."""
    status, sample = path.stat(), xxhash.xxh3_128()
    stride = max(status.st_size // _SAMPLE_BLOCKS, _BLOCK_BYTES)
    with path.open("rb") as file:
        for offset in range(0, status.st_size, stride):
            file.seek(offset)
            sample.update(file.read(_BLOCK_BYTES))
    if stride == _BLOCK_BYTES:  # the sample is the whole file
        return sample.hexdigest()
    # A store names a file by its digest and never overwrites it, but its links change the ctime.
    if DIGEST.search(f"{path.parent.name}/{path.name}"):
        return digest(sample.hexdigest(), repr((status.st_size, status.st_mtime_ns)))
    return digest(sample.hexdigest(), _status(path))


def _status(path: Path) -> str:
    """The ctime counts, since `cp -p` can leave the size and the mtime as they were."""
    status = path.stat()
    return repr((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
