"""Brings a model into the store: choose, fetch or convert, verify, and only then list."""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from huggingface_hub import constants

from .._contracts.importer import Progress
from .._errors import BoosterError, InvalidModel
from .._plugins.registry import Plugins
from .convert import Recipe, find_recipe
from .disk import check_space, disk_errors, folder_bytes
from .hub import HubSource
from .manifest import Manifest
from .model_file import read_model_file
from .names import check_name, part_names
from .reference import parse_reference
from .source import LocalSource, Report, Source, SourceFile, hash_file
from .store import Store, StoredModel
from .variants import Variants

Parts = dict[Path, str]  # each file of a model, in order, with its SHA-256


@dataclass(frozen=True)
class Pulled:
    model: StoredModel
    changed: bool


def pull(
    reference: str,
    plugins: Plugins,
    store: Store,
    progress: Report = lambda _: None,
    *,
    name: str | None = None,
) -> Pulled:
    """Store the model that `reference` names. Blocks; `progress` may raise to cancel."""
    if name is not None:
        check_name(name)
    with disk_errors(store.root):
        parsed = parse_reference(reference, constants.ENDPOINT)
        source = LocalSource(parsed.local) if parsed.local else HubSource(parsed)
        variants = Variants(source)
        make: Callable[[Path, Report], Parts]
        if variant := variants.choose(parsed.quant):
            files, label = variants.files(variant), variants.label(variant)
            make = partial(_fetch, source, files)
        else:
            recipe = find_recipe(source, parsed.quant, plugins, variants.labels())
            files, label, make = recipe.files, recipe.quant, partial(_convert, recipe)
        name = name or f"{source.name}:{label}"
        check_name(name)
        # From the files and not the commit, so that an edit to a README changes nothing.
        fingerprint = _sha256(["" if variant else label, *sorted(file.version for file in files)])

        with store.reserve(name, lambda: progress(Progress(stage="waiting for another pull"))):
            store.check_writable(name)
            same = [m for m in store.list() if m.fingerprint == fingerprint and _intact(m)]
            for model in same:
                if model.name.casefold() == name.casefold():
                    store.clear_workspace(name)
                    return Pulled(model, changed=False)
            if same:
                manifest = replace(same[0], name=name, created=_now(), source=source.origin)
                store.clear_workspace(name)
                return Pulled(store.add(manifest), changed=True)
            workspace, resumable = store.workspace(name, fingerprint), not source.folder
            try:
                parts = make(workspace, progress)
                stored = store.add(_describe(parts, name, source, fingerprint), list(parts))
                resumable = False
            except InvalidModel as error:  # it would only fail again
                resumable = False
                raise InvalidModel(_without_workspace(str(error), workspace, source)) from None
            finally:
                if not (resumable and folder_bytes(workspace)):
                    store.clear_workspace(name)
    return Pulled(stored, changed=True)


def _fetch(source: Source, files: Sequence[SourceFile], workspace: Path, progress: Report) -> Parts:
    if source.folder:  # a bad file is refused under its own name, and before a long copy
        read_model_file(source.folder / files[0].path)
    check_space(workspace, sum(file.size for file in files) - folder_bytes(workspace))
    targets = (workspace / name for name in part_names("model", len(files)))
    return {
        target: source.fetch(file, target, progress)
        for file, target in zip(files, targets, strict=True)
    }


def _convert(recipe: Recipe, workspace: Path, progress: Report) -> Parts:
    target, digest = recipe.run(workspace, progress), hashlib.sha256()
    hash_file(target, "storing", progress, digest)
    return {target: digest.hexdigest()}


def _describe(parts: Parts, name: str, source: Source, fingerprint: str) -> Manifest:
    file, digests = read_model_file(next(iter(parts))), list(parts.values())
    companion = file.metadata.get("general.type") in ("adapter", "imatrix", "mmproj")
    if companion or file.architecture == "clip" or not file.parameters:
        raise InvalidModel(f"{name} is a companion file, not a model that can run alone")
    return Manifest(
        name=name,
        digest=digests[0] if len(digests) == 1 else _sha256(digests),
        parts=len(parts),
        size_bytes=sum(path.stat().st_size for path in parts),
        quant=file.quant,
        created=_now(),
        source=source.origin,
        fingerprint=fingerprint,
    )


def _intact(model: StoredModel) -> bool:
    with suppress(BoosterError):
        return read_model_file(model.path).size_bytes == model.size_bytes
    return False


def _without_workspace(message: str, workspace: Path, source: Source) -> str:
    """Name the source in an error, not a scratch folder that is about to go."""
    for folder in (workspace / "source" / source.name.rpartition("/")[2], workspace):
        message = message.replace(str(folder), source.name)
    return message


def _sha256(lines: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()


def _now() -> int:
    return int(time.time())
