"""Brings a model into the store: choose the files, fetch or convert them, verify, and then list."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import constants

from booster_core import CatalogModel, InvalidModel, InvalidRequest, Preset, Progress
from booster_core._models.catalogs import choose_template, find_template_problem
from booster_core._models.files import part_names, read_model_file
from booster_core._models.manifest import DIGEST, StoredModel, preset_record
from booster_core._models.names import check_name, fold_name
from booster_core._models.projectors import sees_images

from . import catalog
from .convert import find_converter, input_folder
from .disk import Report, check_space, disk_errors, folder_bytes, link_file
from .download import HeaderWatch
from .hub import HubSource
from .source import (
    LocalSource,
    Source,
    SourceFile,
    UnknownReference,
    fingerprint_of,
    parse_reference,
)
from .staging import HashedFile, Staged, check_adapter, check_projector, errors_naming, new_manifest
from .store import WritableStore
from .variants import Variants, is_draft_file

_WAITING = Progress(stage="waiting for another pull")


class Pulled(NamedTuple):
    """The result of a pull. The model is not `changed` if it was up to date."""

    model: StoredModel
    changed: bool


def pull(
    reference: str,
    store: WritableStore,
    progress: Report = lambda _: None,
    *,
    name: str | None = None,
    local: bool = True,
    on_name: Callable[[str], None] = lambda _: None,
) -> Pulled:
    """Store the model that `reference` names. Without `local`, it is never taken for a path.

    `on_name` is told the model's name before anything is downloaded, and may refuse it by raising.
    """
    if name is not None:
        check_name(name)
    with disk_errors(store.root):
        try:
            parsed = parse_reference(reference, constants.ENDPOINT, local=local)
        except UnknownReference:
            if offered := catalog.look_up(store.plugins, reference):
                name = name or offered.name
                on_name(name)
                return _pull_from_catalog(offered, reference, name, store, progress)
            raise
        source: Source
        if parsed.local:
            source = LocalSource(parsed.local, store.plugins)
        else:
            source = HubSource(parsed, progress)
        return _pull_from_source(source, reference, parsed.quant, name, store, progress, on_name)


def _pull_from_source(
    source: Source,
    reference: str,
    quant: str | None,
    name: str | None,
    store: WritableStore,
    progress: Report,
    on_name: Callable[[str], None],
) -> Pulled:
    variants = Variants(source)
    if variant := variants.choose(quant, progress):
        tag = variants.tag(variant, quant)
        parts, projector = variants.files(variant), variants.projector(variant)
        head = variants.mtp_head(variant)
        fingerprint = fingerprint_of([*parts, *filter(None, (projector, head))])
        stage = partial(_fetch_variant, source, parts, projector, head, store)
    else:
        converter = find_converter(
            source, quant, store.plugins, gguf_types=variants.labels(), drafts=variants.drafts()
        )
        tag = converter.quant
        fingerprint = fingerprint_of(converter.files, converted_to=tag)
        stage = partial(converter.run)
    is_local = isinstance(source, LocalSource)
    is_named_by_its_path = is_local and not name
    name = name or f"{source.name}:{tag}"
    check_name(name)
    on_name(name)

    def has_same_files(model: StoredModel) -> bool:
        if model.fingerprint != fingerprint:
            return False
        return all(map(store.is_intact, filter(None, (model.projector_path, model.mtp_head_path))))

    with store.reserve(name, lambda: progress(_WAITING)):
        current = _current(store, name, Preset(), ())
        if current and current.fingerprint == fingerprint:
            return _unchanged(store, current)
        store.check_writable(name, source.name)
        if is_named_by_its_path:
            _refuse_to_replace_another(store, name, source.origin)
        if same := store.find_intact(has_same_files):
            store.clear_workspace(name)
            shared = replace(same, name=name, source=source.origin, preset=Preset(), adapters=())
            return Pulled(store.add(shared), changed=True)
        with (
            _workspace(store, name, fingerprint, None if is_local else reference) as workspace,
            errors_naming(source.name, input_folder(workspace, source.name), workspace),
        ):
            staged = stage(workspace, progress)
            manifest = new_manifest(staged.weights, name, store.plugins)
            manifest = replace(manifest, source=source.origin, fingerprint=fingerprint)
            new_files = list(staged.weights)
            if staged.projector:
                manifest = replace(manifest, projector=staged.projector.digest)
                new_files.append(staged.projector)
            if staged.mtp_head:
                manifest = replace(manifest, mtp_head=staged.mtp_head.digest)
                new_files.append(staged.mtp_head)
            return Pulled(store.add(manifest, new_files), changed=True)


def _fetch_variant(
    source: Source,
    parts: Sequence[SourceFile],
    projector: SourceFile | None,
    head: SourceFile | None,
    store: WritableStore,
    workspace: Path,
    progress: Report,
) -> Staged:
    """Download or copy a model's files into the workspace, or link those that the store has."""
    projectors = [projector] if projector else []
    if isinstance(source, LocalSource):
        # A bad file is refused under its own name, and before a long copy.
        for path in [source.folder / file.path for file in (parts[0], *projectors)]:
            if problem := read_model_file(path, store.plugins).problem:
                raise InvalidModel(f"{path} cannot run: {problem}")
    # A repository's types share their companions, and a new one leaves the weights as they are.
    files = [*parts, *filter(None, (projector, head))]
    stored = {f: store.find_file(f.version) for f in files if DIGEST.fullmatch(f.version)}
    missing_bytes = sum(file.size_bytes for file in files if not stored.get(file))
    check_space(workspace, missing_bytes - folder_bytes(workspace))

    def fetch(file: SourceFile, filename: str, *, must_run: bool = True) -> HashedFile:
        target = workspace / filename
        if path := stored.get(file):
            target.unlink(missing_ok=True)
            return HashedFile(target, link_file(path, target, file.path, progress) or file.version)
        watch = HeaderWatch(target, file.path, store.plugins, progress) if must_run else progress
        return HashedFile(target, source.fetch(file, target, watch))

    staged = Staged(list(map(fetch, parts, part_names("model", len(parts)))))
    if projector:
        fetched = fetch(projector, "projector.gguf")
        with errors_naming(projector.path, fetched.path):
            if sees_images(read_model_file(fetched.path, store.plugins)):
                staged = staged._replace(projector=fetched)
    if head:
        fetched = fetch(head, "head.gguf", must_run=False)
        if is_draft_file(fetched.path):
            staged = staged._replace(mtp_head=fetched)
        else:
            notice = f"{head.path} is damaged or is no MTP head, so it is left out"
            progress(Progress(stage=notice, is_notice=True))
    return staged


def _refuse_to_replace_another(store: WritableStore, name: str, origin: str) -> None:
    """Unrelated files are often called `model.gguf`, and replacing a model deletes its weights."""
    with suppress(InvalidModel):
        stored = store.get(name)
        if stored and stored.source != origin:
            raise InvalidRequest(
                f"{name} is already stored, from {stored.source}; give this one another name "
                f"with --name, or replace that one with --name {name}"
            )


def _pull_from_catalog(
    offered: CatalogModel, reference: str, name: str, store: WritableStore, progress: Report
) -> Pulled:
    plugins = store.plugins
    digest = offered.weights.digest
    adapters = tuple(file.digest for file in offered.adapters)
    projector = offered.projector.digest if offered.projector else None
    with store.reserve(name, lambda: progress(_WAITING)):
        current = _current(store, name, offered.preset, adapters)
        if current and current.digest == digest and current.projector == projector:
            return _unchanged(store, current)
        if store.writer.only_own:
            # A key may not hide a catalog's installed model, and has no need to if it is the same.
            for model in store.list():
                is_same = fold_name(model.name) == fold_name(name) and model.digest == digest
                if is_same and model.read_only and not store.writer.may_change(model.owner):
                    return Pulled(model, changed=False)
        store.check_writable(name, offered.name)
        with _workspace(store, name, digest, reference) as workspace:
            files = catalog.fetch_files(offered, store, workspace, progress)
            with errors_naming(offered.name, files[digest].path):
                manifest = new_manifest([files[digest]], name, plugins)
            header = read_model_file(files[digest].path, plugins)
            advice = header.replacement_advice()
            if problem := find_template_problem(
                offered.template_elsewhere, header.metadata, advice
            ):
                raise InvalidModel(f"{offered.name} cannot run: {problem}")
            for adapter in adapters:
                check_adapter(files[adapter], header.architecture, plugins)
            if projector:
                check_projector(files[projector].path, f"the projector of {offered.name}", plugins)
            manifest = replace(
                manifest,
                source=offered.source,
                fingerprint=digest,
                adapters=adapters,
                projector=projector,
                preset=choose_template(offered.preset, header.metadata, plugins),
            )
            new_files = [file for file in files.values() if file.path.parent == workspace]
            return Pulled(store.add(manifest, new_files), changed=True)


def _current(
    store: WritableStore, name: str, preset: Preset, adapters: tuple[str, ...]
) -> StoredModel | None:
    """The model of this name, if it is intact and has just this preset and these adapters."""
    try:
        model = store.get(name)
    except InvalidModel:
        return None
    if not model or not store.is_intact(model.path, model.size_bytes):
        return None
    if model.adapters != adapters or not all(map(store.is_intact, model.companions)):
        return None
    metadata = read_model_file(model.path, store.plugins).metadata
    wanted = choose_template(preset, metadata, store.plugins)
    return model if preset_record(model.preset) == preset_record(wanted) else None


def _unchanged(store: WritableStore, model: StoredModel) -> Pulled:
    """Any key may pull a model that is up to date, as many clients do at each start."""
    if store.writer.may_change(model.owner):
        store.clear_workspace(model.name)
    return Pulled(model, changed=False)


@contextmanager
def _workspace(
    store: WritableStore, name: str, fingerprint: str, reference: str | None
) -> Iterator[Path]:
    """The pull's folder, which stays only if the pull fails and a later one could resume it.

    `reference` is what that later pull would ask for. A local import has none, as it never resumes.
    """
    workspace = store.workspace(name, fingerprint, reference)
    resumable = reference is not None
    try:
        yield workspace
        resumable = False
    except InvalidModel:  # the same files would only be refused again
        resumable = False
        raise
    finally:
        if not (resumable and folder_bytes(workspace)):
            store.clear_workspace(name)
