"""Where a pull's files come from, and the simple case: this machine."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from booster_core._contracts.errors import Unavailable
from booster_core._contracts.importer import Progress
from booster_core._hooks.registry import Plugins
from booster_core._models.files import read_model_file
from booster_core._models.names import split_part

from .disk import check_space

Report = Callable[[Progress], None]
Parts = dict[Path, str]  # each file of a model, in order, with its SHA-256
CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Made:
    """The new files of a model, ready to be moved into the store."""

    parts: Parts
    projector: Path | None = None
    projector_digest: str | None = None


@dataclass(frozen=True)
class SourceFile:
    path: str  # relative, with `/`
    size: int
    version: str  # changes whenever the content does


class Source(ABC):
    name: str
    """The stored name, less its type."""
    origin: str
    files: dict[str, SourceFile]
    chosen: str | None = None
    """The GGUF file that the user pointed at, if any."""
    folder: Path | None = None
    """Where the files can be read without fetching them."""

    @abstractmethod
    def fetch(self, file: SourceFile, target: Path, progress: Report) -> str:
        """Put a whole, checked copy at `target`. Returns its SHA-256."""


class LocalSource(Source):
    folder: Path

    def __init__(self, path: Path, plugins: Plugins) -> None:
        self.origin = str(path)
        if path.is_dir():
            self.name, self.folder = path.name, path
            if path.parent.name == "snapshots":  # the hub's cache: models--OWNER--REPO/snapshots/ID
                self.name = path.parent.parent.name.rpartition("--")[2]
            paths = [*path.glob("[!.]*"), *path.glob("[!.]*/[!.]*")]
        else:
            paths = list(read_model_file(path, plugins).parts)
            self.name, self.folder = split_part(path.name)[0], path.parent
            self.chosen = paths[0].name
        self.files = {}
        for file in sorted(filter(Path.is_file, paths)):
            relative, stat = file.relative_to(self.folder).as_posix(), file.stat()
            self.files[relative] = SourceFile(relative, stat.st_size, f"{file} {stat.st_mtime_ns}")

    def fetch(self, file: SourceFile, target: Path, progress: Report) -> str:
        # A copy, not a link: editing or deleting the original must not change a stored model.
        digest = copy_file(self.folder / file.path, target, file.path, progress)
        if target.stat().st_size != file.size:
            raise Unavailable(f"{self.folder / file.path} changed while it was being copied")
        return digest


def copy_file(path: Path, target: Path, label: str, progress: Report) -> str:
    """Returns the SHA-256 of the copy."""
    digest, total = hashlib.sha256(), path.stat().st_size
    target.unlink(missing_ok=True)  # never write through a link
    with path.open("rb") as reader, target.open("wb") as writer:
        while chunk := reader.read(CHUNK_BYTES):
            writer.write(chunk)
            digest.update(chunk)
            progress(Progress(stage=f"copying {label}", done=writer.tell(), total=total))
    return digest.hexdigest()


def link_file(path: Path, target: Path, label: str, progress: Report) -> str | None:
    """Share a file that nobody edits. If it must be copied, returns the copy's SHA-256."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(path.resolve())
    except OSError:  # another disk, another owner, or a file system without links
        check_space(target.parent, path.stat().st_size)
        return copy_file(path, target, label, progress)
    return None


def hash_file(path: Path, stage: str, progress: Report, *digests: "hashlib._Hash") -> None:
    total = path.stat().st_size
    with path.open("rb") as reader:
        while chunk := reader.read(CHUNK_BYTES):
            for digest in digests:
                digest.update(chunk)
            progress(Progress(stage=stage, done=reader.tell(), total=total))
