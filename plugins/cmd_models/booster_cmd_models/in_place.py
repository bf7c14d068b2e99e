"""Gives a name to a model that stays where it is. The store keeps only the manifest."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from booster_core import InvalidModel, InvalidRequest, ModelFile, Unavailable
from booster_core._models.files import read_model_file
from booster_core._models.manifest import Manifest, StoredModel
from booster_core._models.names import check_name, name_from_path
from booster_core._system.home import expand

from .disk import disk_errors
from .staging import check_runs_alone, hash_lines
from .store import WritableStore


def add_in_place(typed_path: str, store: WritableStore, name: str | None = None) -> StoredModel:
    """List the model at a local path. Only a `name` that is given replaces another model."""
    file = read_model_file(_absolute(expand(typed_path)), store.plugins)
    may_replace = name is not None
    if name is None:
        name = name_from_path(file.path)
    check_name(name)
    check_runs_alone(file, name)
    if any(part.resolve().is_relative_to(store.root.resolve()) for part in file.parts):
        raise InvalidRequest(
            f"{file.path} is in the store, which deletes its files with their last name; "
            "pull it without --in-place"
        )

    def refuse_to_wait() -> None:
        raise Unavailable(f"{name} is being pulled or created; stop that first")

    manifest = manifest_in_place(file, name)
    with disk_errors(store.root), store.reserve(name, refuse_to_wait):
        store.check_writable(name)
        with suppress(InvalidModel):  # a damaged manifest is replaced
            stored = store.get(name)
            if stored and stored.location == manifest.location:
                manifest = replace(stored, size_bytes=file.size_bytes, quant=file.quant)
            elif stored and not may_replace:
                raise InvalidRequest(
                    f"{name} is already stored, from {stored.source}; give this one another name "
                    f"with --name, or replace that one with --name {name}"
                )
        return store.add(manifest)


def manifest_in_place(file: ModelFile, name: str) -> Manifest:
    """The files may change at any time, so the digest is only that of their path."""
    return Manifest(
        name=name,
        digest=hash_lines(["in place", str(file.path)]),
        parts=len(file.parts),
        size_bytes=file.size_bytes,
        quant=file.quant,
        source=str(file.path),
        location=str(file.path),
    )


def _absolute(path: Path) -> Path:
    """A path with `..` would stop working once the folder that it leads through is removed."""
    return path.resolve() if ".." in path.parts else path.absolute()
