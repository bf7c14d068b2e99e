"""Brings a model into the store: choose, fetch or convert, verify, and only then list."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from huggingface_hub import constants

from booster_core._contracts.errors import InvalidModel, InvalidRequest
from booster_core._contracts.importer import Progress
from booster_core._contracts.library import CatalogModel
from booster_core._contracts.request import Preset
from booster_core._hooks.registry import Plugins
from booster_core._models import catalogs
from booster_core._models.files import read_model_file
from booster_core._models.manifest import DIGEST, preset_record
from booster_core._models.names import check_name, fold_name, part_names
from booster_core._models.projectors import check_projector, sees_images
from booster_core._models.store import Store, StoredModel
from booster_core._models.templates import find_template_problem, settle_template
from booster_format_gguf.gguf_file import read_gguf

from .catalog_files import fetch_files
from .convert import find_recipe
from .describe import check_adapter, describe, fingerprint_of, intact, naming, now
from .disk import check_space, disk_errors, folder_bytes
from .header_watch import HeaderWatch
from .hub import HubSource
from .reference import Reference, UnknownReference, parse_reference
from .source import LocalSource, Made, Report, Source, SourceFile, link_file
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
    source = (
        LocalSource(reference.local, plugins) if reference.local else HubSource(reference, progress)
    )
    variants = Variants(source)
    make: Callable[[Path, Report], Made]
    if variant := variants.choose(reference.quant):
        files, label = variants.files(variant), variants.tag(variant, reference.quant)
        if notice := variants.notice(variant, reference.quant):
            progress(Progress(stage=notice))
        projector = variants.projector(variant)
        make = partial(_fetch, source, store, files, projector)
        files = [*files, projector] if projector else files
    else:
        ready, drafts = variants.labels(), variants.drafts()
        recipe = find_recipe(source, reference.quant, plugins, ready, drafts=drafts)
        files, label, make = recipe.files, recipe.quant, recipe.run
    is_named_by_its_file = bool(reference.local) and not name
    name = name or f"{source.name}:{label}"
    check_name(name)
    fingerprint = fingerprint_of(files, "" if variant else label)

    with _reserved(store, name, progress):
        current = _current(store, name, Preset(), ())
        if current and current.fingerprint == fingerprint:
            return _unchanged(store, current)
        store.check_writable(name, source.name)
        if is_named_by_its_file:
            _refuse_to_replace_another(store, name, source.origin)
        if same := store.sharing(
            lambda m: m.fingerprint == fingerprint and _projector_is_whole(m, store.plugins)
        ):
            store.clear_workspace(name)
            plain = replace(same, preset=Preset(), adapters=())
            shared = replace(plain, name=name, created=now(), source=source.origin)
            return Pulled(store.add(shared), changed=True)
        with _workspace(store, name, fingerprint, resumable=not source.folder) as workspace:
            inputs = workspace / "source" / source.name.rpartition("/")[2]
            with naming({inputs: source.name, workspace: source.name}):
                made = make(workspace, progress)
                manifest = describe(made.parts, name, source.origin, fingerprint, plugins)
                manifest = replace(manifest, projector=made.projector_digest)
                stored = store.add(manifest, list(made.parts), projector=made.projector)
    return Pulled(stored, changed=True)


def _refuse_to_replace_another(store: Store, name: str, origin: str) -> None:
    """Unrelated files are often called `model.gguf`, and replacing a model deletes its weights."""
    with suppress(InvalidModel):
        if (stored := store.get(name)) and stored.source != origin:
            raise InvalidRequest(
                f"{name} is already stored, from {stored.source}; give this one another name "
                f"with --name, or replace that one with --name {name}"
            )


def _pull_offered(offered: CatalogModel, name: str, store: Store, progress: Report) -> Pulled:
    digest, adapters = offered.weights.digest, tuple(file.digest for file in offered.adapters)
    projector = offered.projector.digest if offered.projector else None
    with _reserved(store, name, progress):
        current = _current(store, name, offered.preset, adapters)
        if current and (current.digest, current.projector) == (digest, projector):
            return _unchanged(store, current)
        if in_place := _installed_for_another(store, name, digest):
            return Pulled(in_place, changed=False)
        store.check_writable(name, offered.name)
        with _workspace(store, name, digest, resumable=True) as workspace:
            paths = fetch_files(offered, store, workspace, progress)
            with naming({paths[digest]: offered.name}):
                manifest = describe(
                    {paths[digest]: digest}, name, offered.source, digest, store.plugins
                )
            file = read_model_file(paths[digest], store.plugins)
            cause = offered.template_elsewhere
            if problem := find_template_problem(cause, file.metadata, file.replacement_advice()):
                raise InvalidModel(f"{offered.name} cannot run: {problem}")
            preset = settle_template(offered.preset, file.metadata, store.plugins)
            for adapter in adapters:
                check_adapter(paths[adapter], adapter, file.architecture, store.plugins)
            if projector:
                label = f"the projector of {offered.name}"
                with naming({paths[projector]: label}):
                    check_projector(read_gguf(paths[projector]), label)
            new = {one: path for one, path in paths.items() if path.parent == workspace}
            stored = store.add(
                replace(manifest, preset=preset, adapters=adapters, projector=projector),
                [new[digest]] if digest in new else [],
                {new[one]: one for one in adapters if one in new},
                new.get(projector or ""),
            )
    return Pulled(stored, changed=True)


def _fetch(
    source: Source,
    store: Store,
    files: Sequence[SourceFile],
    projector: SourceFile | None,
    workspace: Path,
    progress: Report,
) -> Made:
    wanted = [*files, projector] if projector else files
    if source.folder:  # a bad file is refused under its own name, and before a long copy
        for file in filter(None, (files[0], projector)):
            if problem := read_gguf(source.folder / file.path).problem:
                raise InvalidModel(f"{source.folder / file.path} cannot run: {problem}")
    # A repository's types share one projector, and a new projector leaves the weights as they are.
    held = {file: store.file(file.version) for file in wanted if DIGEST.fullmatch(file.version)}
    missing_bytes = sum(file.size for file in wanted if not held.get(file))
    check_space(workspace, missing_bytes - folder_bytes(workspace))

    def fetch(file: SourceFile, target: Path) -> str:
        if not (path := held.get(file)):
            return source.fetch(file, target, HeaderWatch(target, file.path, progress))
        target.unlink(missing_ok=True)
        return link_file(path, target, file.path, progress) or file.version

    targets = (workspace / name for name in part_names("model", len(files)))
    parts = {target: fetch(file, target) for file, target in zip(files, targets, strict=True)}
    if not projector:
        return Made(parts)
    target = workspace / "projector.gguf"
    digest = fetch(projector, target)
    with naming({target: projector.path}):
        return Made(parts, target, digest) if sees_images(read_gguf(target)) else Made(parts)


def _projector_is_whole(model: StoredModel, plugins: Plugins) -> bool:
    return not model.projector_path or intact(model.projector_path, plugins)


def _current(
    store: Store, name: str, preset: Preset, adapters: tuple[str, ...]
) -> StoredModel | None:
    """The model of this name, if it is whole and adds just this to its weights."""
    try:
        model = store.get(name)
    except InvalidModel:
        return None
    plugins = store.plugins
    if not model or not intact(model.path, plugins, model.size_bytes):
        return None
    if not all(intact(path, plugins) for path in model.companions):
        return None
    metadata = read_model_file(model.path, plugins).metadata
    wanted = preset_record(settle_template(preset, metadata, plugins))
    return model if (preset_record(model.preset), model.adapters) == (wanted, adapters) else None


def _unchanged(store: Store, model: StoredModel) -> Pulled:
    """Any key may pull a model that is up to date, as many clients do at each start."""
    if store.writer.may_change(model.owner):
        store.clear_workspace(model.name)
    return Pulled(model, changed=False)


def _installed_for_another(store: Store, name: str, digest: str) -> StoredModel | None:
    """A catalog's model with this name and these weights, if the writer may not hide it."""
    if store.writer.only_own:
        for model in store.list():
            is_same = (fold_name(model.name), model.digest) == (fold_name(name), digest)
            if is_same and model.read_only and not store.writer.may_change(model.owner):
                return model
    return None


def _reserved(store: Store, name: str, progress: Report) -> AbstractContextManager[None]:
    return store.reserve(name, lambda: progress(Progress(stage="waiting for another pull")))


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
