"""The stored models: one manifest for each name, over weights kept by their digest.

Readers take no lock: a manifest appears by one rename, after its weights are in place. Writers
hold the name's lock for a whole pull, and the store's lock while they change what is stored.
"""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from .._errors import InvalidModel, ModelNotFound, Unavailable
from .._home import home
from .disk import disk_errors, folder_bytes, move_durably
from .manifest import DIGEST, Manifest, NewerManifest, read_manifest
from .names import one_name, part_names


@dataclass(frozen=True, kw_only=True)
class StoredModel(Manifest):
    path: Path


class Store:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or home() / "models").absolute()

    def list(self) -> Sequence[StoredModel]:
        """The models, by name. `problems` tells of any whose manifest cannot be used."""
        models = (entry for entry in self._scan() if isinstance(entry, StoredModel))
        return sorted(models, key=lambda model: model.name.casefold())

    def problems(self) -> Sequence[str]:
        return [str(entry) for entry in self._scan() if isinstance(entry, InvalidModel)]

    def unfinished(self) -> dict[str, int]:
        """The names of pulls that are running or were interrupted, with the bytes they hold."""
        found = {}
        for label in self.root.glob("pulls/*/name"):
            with suppress(OSError):
                found[label.read_bytes().decode(errors="replace")] = folder_bytes(label.parent)
        return found

    def get(self, name: str) -> StoredModel | None:
        """The model with this full name. InvalidModel if its manifest cannot be used."""
        return self._read(self._manifest(name))

    def find(self, name: str) -> StoredModel:
        """The model with this full or short name, or ModelNotFound with the names that exist."""
        if model := self.get(name):
            return model
        models = {model.name: model for model in self.list()}
        try:
            return models[one_name(name, models)]
        except ModelNotFound as error:
            raise ModelNotFound("; ".join([str(error), *self.problems()])) from None

    def add(self, manifest: Manifest, files: Sequence[Path] = ()) -> StoredModel:
        """Move verified `files` in and list them. With none, share weights already stored."""
        model, path = self._model(manifest), self._manifest(manifest.name)
        with disk_errors(self.root), self._lock("store"):
            if files:
                model.path.parent.mkdir(parents=True, exist_ok=True)
                for file, name in zip(files, part_names("model", model.parts), strict=True):
                    try:
                        move_durably(file, model.path.with_name(name))
                    except PermissionError:
                        # Windows cannot replace a loaded model, but the same bytes are there.
                        if not model.path.with_name(name).exists():
                            raise
            elif not model.path.exists():
                raise Unavailable(f"the weights for {model.name} were just removed; try again")
            replaced = self._digest_of(model.name)
            path.parent.mkdir(exist_ok=True)
            path.with_suffix(".tmp").write_bytes(manifest.encode())
            move_durably(path.with_suffix(".tmp"), path)
            self._sweep(replaced)
        return model

    def remove(self, name: str) -> str:
        """Remove a model, or what its unfinished pull left. Returns its full name."""
        with disk_errors(self.root):
            known = {*(model.name for model in self.list()), *self.unfinished()}
            damaged = self._manifest(name).exists() and _key(name) not in map(_key, known)
            name = name if damaged else one_name(name, known)

            def refuse() -> None:
                raise Unavailable(f"{name} is being pulled; stop that pull first")

            with self.reserve(name, refuse), self._lock("store"):
                removed = self._digest_of(name)
                self._manifest(name).unlink(missing_ok=True)
                self.clear_workspace(name)
                self._sweep(removed)
        return name

    @contextmanager
    def reserve(self, name: str, waiting: Callable[[], None]) -> Iterator[None]:
        """Be the only writer of `name`. While another is, call `waiting`, which may raise."""
        lock = self._lock(_key(name))
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.2)
            except Timeout:
                waiting()
        try:
            yield
        finally:
            lock.release()

    def check_writable(self, name: str) -> None:
        """Raise InvalidModel if a newer Booster stored this name."""
        self._digest_of(name)

    def workspace(self, name: str, fingerprint: str) -> Path:
        """A folder for a reserved name's pull. It keeps what a pull of the same files left."""
        folder = self.root / "pulls" / _key(name) / fingerprint[:16]
        if not folder.exists():
            self.clear_workspace(name)
            folder.mkdir(parents=True)
        folder.with_name("name").write_bytes(name.encode())
        return folder

    def clear_workspace(self, name: str) -> None:
        shutil.rmtree(self.root / "pulls" / _key(name), ignore_errors=True)

    def _scan(self) -> Iterator[StoredModel | InvalidModel | None]:
        with disk_errors(self.root):
            paths = sorted(self.root.glob("manifests/*.json"))
        for path in paths:
            try:
                yield self._read(path)
            except InvalidModel as error:
                yield error

    def _read(self, path: Path) -> StoredModel | None:
        try:
            manifest = read_manifest(path)
        except FileNotFoundError:
            return None
        if path != self._manifest(manifest.name):
            raise InvalidModel(f"{path} was copied or edited: it names {manifest.name!r}")
        return self._model(manifest)

    def _model(self, manifest: Manifest) -> StoredModel:
        path = self.root / "weights" / manifest.digest / part_names("model", manifest.parts)[0]
        return StoredModel(**{**vars(manifest), "path": path})

    def _digest_of(self, name: str) -> str | None:
        try:
            model = self.get(name)
        except NewerManifest:
            raise
        except InvalidModel:
            return None
        return model.digest if model else None

    def _sweep(self, released: str | None) -> None:
        """Delete weights that no name uses, such as those of a pull killed at its last step."""
        used = set()
        for path in self.root.glob("manifests/*.json"):  # as text, to honour unusable ones too
            with suppress(OSError):
                used.update(DIGEST.findall(path.read_text("latin-1")))
        # Unclaimed weights may belong to a manifest that we cannot read.
        cautious = bool(self.problems())
        for folder in self.root.glob("weights/*"):
            ours = DIGEST.fullmatch(folder.name) and not folder.is_symlink()
            if ours and folder.name not in used and (folder.name == released or not cautious):
                with suppress(OSError):  # a stranger's file, or in use on Windows: try next time
                    for file in folder.iterdir():
                        if re.fullmatch(r"model(-\d{5}-of-\d{5})?\.gguf", file.name):
                            file.unlink()
                    folder.rmdir()

    def _manifest(self, name: str) -> Path:
        return self.root / "manifests" / f"{_key(name)}.json"

    def _lock(self, key: str) -> FileLock:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "locks" / f"{key}.lock")


def _key(name: str) -> str:
    """A file name that is legal everywhere, the same in any letter case, and still readable.

    It is short because Windows limits a whole path to 260 characters.
    """
    folded = name.casefold()
    digest = hashlib.sha256(folded.encode(errors="replace")).hexdigest()
    return f"{re.sub('[^a-z0-9]+', '-', folded)[-32:].strip('-') or 'model'}-{digest[:16]}"
