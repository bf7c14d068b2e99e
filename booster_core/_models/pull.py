"""Brings a model into the store: choose, fetch or convert, verify, and only then list."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from huggingface_hub import constants

from .._contracts.importer import Progress
from .._contracts.library import CatalogModel
from .._contracts.request import Preset
from .._errors import InvalidModel
from .._plugins.registry import Plugins
from . import catalogs
from .catalog_files import fetch_files
from .convert import find_recipe
from .describe import check_adapter, describe, fingerprint_of, intact, naming, now
from .disk import check_space, disk_errors, folder_bytes
from .hub import HubSource
from .manifest import preset_record
from .model_file import read_model_file
from .names import check_name, part_names
from .reference import Reference, UnknownReference, parse_reference
from .source import LocalSource, Parts, Report, Source, SourceFile
from .store import Store, StoredModel
from .variants import Variants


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
    local: bool = True,
) -> Pulled:
    """Store the model that `reference` names. Blocks; `progress` may raise to cancel.

    Without `local`, the reference is never taken for a path.
    """
    if name is not None:
        check_name(name)
    with disk_errors(store.root):
        try:
            parsed = parse_reference(reference, constants.ENDPOINT, local=local)
        except UnknownReference:
            if not (offered := catalogs.look_up(plugins, reference)):
                raise
        else:
            return _pull_source(parsed, name, plugins, store, progress)
        return _pull_offered(offered, name or offered.name, store, progress)


def _pull_source(
    reference: Reference, name: str | None, plugins: Plugins, store: Store, progress: Report
) -> Pulled:
    source = LocalSource(reference.local) if reference.local else HubSource(reference)
    variants = Variants(source)
    make: Callable[[Path, Report], Parts]
    if variant := variants.choose(reference.quant):
        files, label = variants.files(variant), variants.label(variant)
        make = partial(_fetch, source, files)
    else:
        recipe = find_recipe(source, reference.quant, plugins, variants.labels())
        files, label, make = recipe.files, recipe.quant, recipe.run
    name = name or f"{source.name}:{label}"
    check_name(name)
    fingerprint = fingerprint_of(files, "" if variant else label)

    with _reserved(store, name, progress):
        current = _current(store, name, Preset(), ())
        if current and current.fingerprint == fingerprint:
            store.clear_workspace(name)
            return Pulled(current, changed=False)
        if same := store.sharing(lambda model: model.fingerprint == fingerprint):
            store.clear_workspace(name)
            plain = replace(same, preset=Preset(), adapters=())
            manifest = replace(plain, name=name, created=now(), source=source.origin)
            return Pulled(store.add(manifest), changed=True)
        with _workspace(store, name, fingerprint, resumable=not source.folder) as workspace:
            inputs = workspace / "source" / source.name.rpartition("/")[2]
            with naming({inputs: source.name, workspace: source.name}):
                parts = make(workspace, progress)
                stored = store.add(describe(parts, name, source.origin, fingerprint), list(parts))
    return Pulled(stored, changed=True)


def _pull_offered(offered: CatalogModel, name: str, store: Store, progress: Report) -> Pulled:
    digest, adapters = offered.weights.digest, tuple(file.digest for file in offered.adapters)
    with _reserved(store, name, progress):
        current = _current(store, name, offered.preset, adapters)
        if current and current.digest == digest:
            store.clear_workspace(name)
            return Pulled(current, changed=False)
        with _workspace(store, name, digest, resumable=True) as workspace:
            paths = fetch_files(offered, store, workspace, progress)
            with naming({paths[digest]: offered.name}):
                manifest = describe({paths[digest]: digest}, name, offered.source, digest)
            architecture = read_model_file(paths[digest]).architecture
            for adapter in adapters:
                check_adapter(paths[adapter], adapter, architecture)
            stored = store.add(
                replace(manifest, preset=offered.preset, adapters=adapters),
                [paths[digest]] if paths[digest].parent == workspace else [],
                {paths[one]: one for one in adapters if paths[one].parent == workspace},
            )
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


def _current(
    store: Store, name: str, preset: Preset, adapters: tuple[str, ...]
) -> StoredModel | None:
    """The model of this name, if it is whole and adds just this to its weights."""
    wanted = preset_record(preset), adapters
    try:
        model = store.get(name)
    except InvalidModel:
        return None
    if not model or (preset_record(model.preset), model.adapters) != wanted:
        return None
    whole = intact(model.path, model.size_bytes) and all(map(intact, model.adapter_paths))
    return model if whole else None


@contextmanager
def _reserved(store: Store, name: str, progress: Report) -> Iterator[None]:
    with store.reserve(name, lambda: progress(Progress(stage="waiting for another pull"))):
        store.check_writable(name)
        yield


@contextmanager
def _workspace(store: Store, name: str, fingerprint: str, *, resumable: bool) -> Iterator[Path]:
    workspace = store.workspace(name, fingerprint)
    try:
        yield workspace
        resumable = False
    except InvalidModel:  # it would only fail again
        resumable = False
        raise
    finally:
        if not (resumable and folder_bytes(workspace)):
            store.clear_workspace(name)
