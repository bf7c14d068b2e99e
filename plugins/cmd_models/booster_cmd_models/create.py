"""Makes a named model from another one or from uploads, with its own preset and adapters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Any

from booster_core import InvalidModel, InvalidRequest, ModelFile, Preset, Progress
from booster_core._models.catalogs import choose_template
from booster_core._models.files import find_format, part_names, read_model_file
from booster_core._models.manifest import Manifest, StoredModel, checked_digest, preset_record
from booster_core._models.names import check_name, fold_name
from booster_core._models.projectors import is_projector, not_a_model
from booster_core._models.store import name_key
from booster_format_gguf.header import read_header

from . import staging
from .convert import find_converter, input_folder, quantize
from .disk import Report, check_space, copy_file, disk_errors, hash_file, link_file
from .in_place import manifest_in_place
from .owners import CREATED_FROM
from .source import LocalSource, fingerprint_of, stays_inside
from .staging import HashedFile, Staged, errors_naming, new_manifest
from .store import WritableStore
from .variants import is_draft_file

_MAX_FILES = 4096
_ONE_SOURCE = "give either a base model or uploaded files to make the model of"


def create(
    store: WritableStore,
    name: str,
    base: StoredModel | None,
    files: Mapping[str, str],
    quant: str | None,
    adapter_digests: Sequence[str] | None,
    preset: Preset | None,
    progress: Report,
) -> None:
    """The blocking work of `Library.create`, which describes the arguments."""
    check_name(name)
    if not (base or files):
        raise InvalidRequest(_ONE_SOURCE)
    _check_file_names(files)
    preset = preset or (base.preset if base else Preset())
    preset_record(preset)  # so that a bad preset is refused before the long work
    plugins = store.plugins
    quant = quant and quant.upper()
    waiting = Progress(stage=f"waiting for another change to {name}")
    with (
        disk_errors(store.root),
        store.reserve(name, lambda: progress(waiting)),
        store.uploads.workspace(name_key(fold_name(name))) as workspace,
    ):
        store.check_writable(name)
        gather = _Gatherer(store, name, base, workspace, progress)
        uploads = {label: gather.find_upload(digest, label) for label, digest in files.items()}
        projector = gather.take_projector(uploads)
        if base and uploads:
            raise InvalidRequest(f"{_ONE_SOURCE}; only a projector can go with a base")
        adapters = gather.adapters(adapter_digests)

        with errors_naming(name, workspace / "model.gguf", workspace):
            staged = Staged([]) if base else gather.weights(uploads, quant)
            weights = staged.weights
            file = read_model_file(base.path if base else weights[0].path, plugins)
            staging.check_runs_alone(file, name)
            for adapter in adapters:
                staging.check_adapter(adapter, file.architecture, plugins)
            if quant and quant != file.quant:
                target = workspace / "quantized.gguf"
                weights = [quantize(file, name, quant, target, plugins, progress)]
            if base and not weights:
                manifest, weights = gather.base_weights(base, file)
            else:
                manifest = new_manifest(weights, name, plugins)

        projector = projector or staged.projector
        if not projector and base and base.projector_path:
            projector = gather.inherit(base, base.projector_path, base.projector, "kept-projector")
        projector_digest = projector.digest if projector else None
        manifest = replace(
            manifest,
            name=name,
            source=f"{CREATED_FROM} {base.name if base else 'uploaded files'}",
            # A pull with the base's fingerprint would get the new projector too.
            fingerprint=manifest.fingerprint if projector_digest == manifest.projector else "",
            adapters=tuple(adapter.digest for adapter in adapters),
            projector=projector_digest,
            mtp_head=manifest.mtp_head or (base.mtp_head if base else None),
            preset=choose_template(preset, file.metadata, plugins),
        )
        progress(Progress(stage="writing the manifest"))  # the last chance to cancel
        used = [*weights, *adapters, projector]
        store.add(manifest, [f for f in used if f and f.path.parent == workspace])
        store.uploads.discard([*files.values(), *(adapter_digests or ())])


@dataclass(frozen=True)
class _Gatherer:
    """Finds the files of one create, and brings those that the store lacks into its workspace."""

    store: WritableStore
    name: str
    base: StoredModel | None
    workspace: Path
    progress: Report

    def find_upload(self, digest: str, label: str) -> HashedFile:
        if path := self.store.find_file(digest):
            return HashedFile(path, checked_digest(digest))
        raise InvalidRequest(
            f"the upload of {label} (SHA-256 {digest}) was not found; upload it first"
        )

    def _link(self, upload: HashedFile, label: str, filename: str) -> HashedFile:
        link_file(upload.path, self.workspace / filename, label, self.progress)
        return HashedFile(self.workspace / filename, upload.digest)

    def _gguf_metadata(self, uploads: Mapping[str, HashedFile]) -> dict[str, Mapping[str, Any]]:
        """The metadata of the uploads that are GGUF files, by their names or their first bytes."""
        found: dict[str, Mapping[str, Any]] = {}
        for label, (path, _) in uploads.items():
            if label.lower().endswith(".gguf") or staging.has_gguf_magic(path):
                with errors_naming(label, path):
                    if find_format(path, self.store.plugins) != "gguf":
                        raise InvalidModel(f"{label} is not GGUF; store it with `booster pull`")
                    found[label] = read_header(path).metadata
        return found

    def take_projector(self, uploads: dict[str, HashedFile]) -> HashedFile | None:
        """Take the image projector out of `uploads`, if one is among them."""
        ggufs = self._gguf_metadata(uploads)
        labels = [label for label, metadata in ggufs.items() if is_projector(metadata)]
        for label in labels:
            staging.check_projector(uploads[label].path, label, self.store.plugins)
        if not labels:
            return None
        if len(labels) > 1:
            raise InvalidModel(f"{', '.join(labels)} are all projectors; send only one of them")
        if len(uploads) == 1 and not self.base:
            raise not_a_model(labels[0])
        return self._link(uploads.pop(labels[0]), labels[0], "kept-projector")

    def adapters(self, digests: Sequence[str] | None) -> list[HashedFile]:
        if digests is not None:
            uploads = enumerate(self.find_upload(digest, "an adapter") for digest in digests)
            return [self._link(upload, "an adapter", f"adapter-{n}") for n, upload in uploads]
        if not self.base:
            return []
        pairs = enumerate(zip_longest(self.base.adapter_paths, self.base.adapters))
        return [
            self.inherit(self.base, path, digest, f"adapter-{n}") for n, (path, digest) in pairs
        ]

    def weights(self, uploads: Mapping[str, HashedFile], quant: str | None) -> Staged:
        """Uploaded GGUF files as they are, or else the folder of the uploads, converted."""
        if ggufs := self._gguf_metadata(uploads):
            # A folder may hold draft files beside its model. One sent alone is refused later.
            models = {key: ggufs[key] for key in ggufs if not is_draft_file(uploads[key].path)}
            labels = _order_parts(models or ggufs)
            pairs = zip(labels, part_names("model", len(labels)), strict=True)
            return Staged([self._link(uploads[label], label, part) for label, part in pairs])
        safe_name = re.sub(r"(?a)\W+", "-", self.name)[-64:].strip("-") or "model"
        folder = input_folder(self.workspace, safe_name)
        for label, upload in uploads.items():
            link_file(upload.path, folder / label, label, self.progress)
        with errors_naming(self.name, folder):
            source = LocalSource(folder, self.store.plugins)
            converter = find_converter(source, quant, self.store.plugins, default="F16")
            return converter.run(self.workspace, self.progress)

    def base_weights(self, base: StoredModel, file: ModelFile) -> tuple[Manifest, list[HashedFile]]:
        """A manifest for the base's weights, and those of their files that the store lacks."""
        if not base.read_only:
            return base, []
        if file.path.is_dir():  # the store holds no folders, so the new name points there too
            return manifest_in_place(file, base.name), []
        plugins = self.store.plugins
        fingerprint = base.fingerprint
        if not fingerprint:
            fingerprint = fingerprint_of(LocalSource(file.path, plugins).files.values())
        digest = base.digest if base.fingerprint and len(file.parts) == 1 else None
        same = self.store.find_intact(lambda m: m.fingerprint == fingerprint or m.digest == digest)
        if same:
            return same, []
        pairs = zip(file.parts, part_names("model", len(file.parts)), strict=True)
        weights = [self.inherit(base, path, digest, part) for path, part in pairs]
        return replace(new_manifest(weights, base.name, plugins), fingerprint=fingerprint), weights

    def inherit(
        self, base: StoredModel, path: Path, digest: str | None, filename: str
    ) -> HashedFile:
        """Use a file of the base. One that lies outside the store is brought into the workspace."""
        if digest and not base.read_only:
            return HashedFile(path, digest)
        target = self.workspace / filename
        # A catalog's files are known by their digests and never edited, so only they are linked.
        if not (digest and base.fingerprint):
            check_space(self.workspace, path.stat().st_size)
            return HashedFile(target, copy_file(path, target, path.name, self.progress))
        found = link_file(path, target, digest[:12], self.progress)
        found = found or hash_file(target, f"verifying {digest[:12]}", self.progress)
        if found != digest:  # other names will trust this digest
            raise InvalidModel(f"{path} does not match its digest; download that model again")
        return HashedFile(target, digest)


def _check_file_names(files: Mapping[str, str]) -> None:
    """A client chose these names, and they become paths in the workspace."""
    if len(files) > _MAX_FILES:
        raise InvalidRequest(f"a model may have {_MAX_FILES} files, not {len(files)}")
    for label in files:
        if not stays_inside(label) or len(label.encode()) > 255:
            raise InvalidRequest(
                f"{label[:300]!r} cannot be a file's name; give a short relative path without `..`"
            )
    # Some file systems ignore letter case, and a dot or space at the end of a name.
    paths = [PurePosixPath(re.sub(r"[. ]+(?=/|$)", "", label.casefold())) for label in files]
    taken = {folder for path in paths for folder in path.parents}
    for label, path in zip(files, paths, strict=True):
        if path in taken:
            raise InvalidRequest(f"{label!r} is also the name of another file or folder; rename it")
        taken.add(path)


def _order_parts(ggufs: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The names of one model's parts, in the order in which their metadata numbers them."""
    labels = list(ggufs)
    counts = [metadata.get("split.count") or 1 for metadata in ggufs.values()]
    if len(labels) > 1 and any(count == 1 or count != counts[0] for count in counts):
        raise InvalidModel(
            f"{', '.join(labels)} are not parts of one model; send one, and one projector at most"
        )
    numbers = [metadata.get("split.no", 0) for metadata in ggufs.values()]
    if counts[0] != len(labels) or any(number not in numbers for number in range(len(labels))):
        raise InvalidModel(f"{labels[0]} is one of {counts[0]} parts; send each of them, once")
    return [labels[numbers.index(number)] for number in range(len(labels))]
