"""Reads the model store: one manifest for each name, over files that are kept by their digest.

Reading takes no lock, because a manifest appears by one rename after its files are in place. The
code that changes the store is a subclass in a bundled plugin. docs/models.md shows the layout.
"""

import hashlib
import re
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._contracts.errors import InvalidModel, ModelNotFound
from .._hooks.registry import Plugins
from .._system.home import home
from .catalogs import installed_models
from .files import part_names
from .manifest import Manifest, StoredModel, UnreadableManifest, checked_digest, read_manifest
from .names import fold_name, one_name, spellings

ManifestEntry = StoredModel | InvalidModel | None
"""A manifest's model, or the reason why it cannot be used, or None if the file does not exist."""


class Store:
    """The models that have a name: those that Booster stored, and those of plugins' catalogs."""

    def __init__(self, root: Path | None = None, *, plugins: Plugins) -> None:
        self.root = (root or home() / "models").absolute()
        self.plugins = plugins
        if sys.platform != "win32":  # there the store is as private as the folder that holds it
            self._make_private()

    def list(self) -> Sequence[StoredModel]:
        """All models, sorted by name. `problems` tells of any that are left out."""
        models = [*self.own()]
        taken = {fold_name(model.name) for model in models}
        for entry in installed_models(self.plugins):
            if isinstance(entry, StoredModel) and fold_name(entry.name) not in taken:
                taken.add(fold_name(entry.name))
                models.append(entry)
        return sorted(models, key=lambda model: model.name.casefold())

    def own(self) -> Sequence[StoredModel]:
        """The models that have a manifest, which those of catalogs lack."""
        return [entry for entry in self.read_entries().values() if isinstance(entry, StoredModel)]

    def problems(self) -> Sequence[str]:
        """A message for each manifest, catalog or catalog's model that cannot be used."""
        entries = [*self.read_entries().values(), *installed_models(self.plugins)]
        return [str(entry) for entry in entries if isinstance(entry, InvalidModel)]

    def get(self, name: str) -> StoredModel | None:
        """Booster's own model with this full name. Raises InvalidModel for a bad manifest."""
        for path in self.manifest_paths(name):
            entry = self.read_entry(path)
            if isinstance(entry, InvalidModel):
                raise entry
            if entry:
                return entry
        return None

    def find(self, name: str) -> StoredModel:
        """The model with this full or short name, or ModelNotFound with the names that exist."""
        if model := self.get(name):
            return model
        models = {model.name: model for model in self.list()}
        try:
            return models[one_name(name, models)]
        except ModelNotFound as error:
            raise ModelNotFound("; ".join([str(error), *self.problems()])) from None

    def listed(self, name: str, path: Path) -> StoredModel | None:
        """The model that has both this full name and this file of weights."""
        return next((m for m in self.list() if m.name == name and m.path == path), None)

    def read_entries(self) -> dict[Path, ManifestEntry]:
        """Read all manifests."""
        folder = self.root / "manifests"
        try:
            # A glob would take a folder that cannot be read for an empty one.
            paths = sorted(path for path in folder.iterdir() if path.suffix == ".json")
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            return {folder: UnreadableManifest.from_os_error(folder, error)}
        return {path: self.read_entry(path) for path in paths}

    def read_entry(self, path: Path) -> ManifestEntry:
        try:
            manifest = read_manifest(path)
        except FileNotFoundError:
            return None
        except InvalidModel as error:
            return error
        if path != self.manifest_paths(manifest.name)[0]:
            return InvalidModel(f"{path} was copied or edited: it names {manifest.name!r}")
        return self.with_paths(manifest)

    def with_paths(self, manifest: Manifest) -> StoredModel:
        """The manifest's model, with the places of its files in this store."""
        paths: dict[str, Any] = {
            "path": self.weight_paths(manifest.digest, manifest.parts)[0],
            "adapter_paths": tuple(map(self.adapter_path, manifest.adapters)),
            "projector_path": manifest.projector and self.projector_path(manifest.projector),
            "mtp_head_path": manifest.mtp_head and self.mtp_head_path(manifest.mtp_head),
            "read_only": False,
        }
        if manifest.location:
            paths |= {"path": Path(manifest.location), "read_only": True}
        return StoredModel(**(vars(manifest) | paths))

    def manifest_paths(self, name: str) -> Sequence[Path]:
        """Where a name's manifest may be. The place for this very spelling comes first."""
        return [self.root / "manifests" / f"{name_key(each)}.json" for each in spellings(name)]

    def weight_paths(self, digest: str, parts: int) -> Sequence[Path]:
        folder = self.root / "weights" / checked_digest(digest)
        return [folder / name for name in part_names("model", parts)]

    def adapter_path(self, digest: str) -> Path:
        return self.root / "adapters" / f"{checked_digest(digest)}.gguf"

    def projector_path(self, digest: str) -> Path:
        return self.root / "projectors" / f"{checked_digest(digest)}.gguf"

    def mtp_head_path(self, digest: str) -> Path:
        return self.root / "heads" / f"{checked_digest(digest)}.gguf"

    def private_paths(self) -> Sequence[Path]:
        """The folders that may hold a user's text, and the manifests."""
        paths = [self.root / name for name in ("manifests", "pulls", "uploads")]
        with suppress(OSError):
            paths += (self.root / "manifests").iterdir()
        return paths

    def _make_private(self) -> None:
        """Close the private paths to other accounts, since earlier releases left them readable."""
        group_and_others = stat.S_IRWXG | stat.S_IRWXO
        for path in self.private_paths():
            with suppress(OSError):  # the store may be on a read-only disk
                status = path.stat()
                # Closing a file that root put in another account's store locks that account out.
                was_left_by_sudo = status.st_uid == 0 and self.root.stat().st_uid != 0
                if status.st_mode & group_and_others and not was_left_by_sudo:
                    path.chmod(stat.S_IMODE(status.st_mode) & ~group_and_others)


def name_key(name: str) -> str:
    """A model's name as a file name that is legal everywhere and the same in any letter case.

    The key is short because Windows limits a whole path to 260 characters.
    """
    folded = name.casefold()
    readable = re.sub("[^a-z0-9]+", "-", folded)[-32:].strip("-") or "model"
    digest = hashlib.sha256(folded.encode(errors="replace")).hexdigest()
    return f"{readable}-{digest[:16]}"
