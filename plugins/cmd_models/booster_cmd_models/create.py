"""Makes a named model from another one or from uploads, with its own preset and adapters."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from booster_core._contracts.errors import InvalidModel, InvalidRequest
from booster_core._contracts.importer import Progress
from booster_core._contracts.model_file import ModelFile
from booster_core._contracts.request import Preset
from booster_core._models.files import read_model_file
from booster_core._models.manifest import CREATED_FROM, Manifest, preset_record
from booster_core._models.names import check_name, part_names
from booster_core._models.projectors import not_a_model
from booster_core._models.store import Store, StoredModel
from booster_core._models.templates import settle_template

from .contents import checked_digest
from .convert import find_quantizer, quantize
from .describe import check_adapter, check_runs_alone, describe, fingerprint_of, naming, now
from .disk import check_space, disk_errors
from .source import LocalSource, Made, Parts, Report, copy_file, hash_file, link_file
from .uploaded import find_projector, find_upload, uploaded_weights

_ONE_SOURCE = "give either a base model or uploaded files to make the model of"


@dataclass(frozen=True, kw_only=True)
class Order:
    """The arguments of `Library.create`, with the base found."""

    name: str
    base: StoredModel | None
    files: Mapping[str, str]
    quant: str | None
    adapters: Sequence[str] | None
    preset: Preset | None


def create(order: Order, store: Store, progress: Report) -> None:
    """Blocks; `progress` may raise to cancel."""
    check_name(order.name)
    if not (order.base or order.files):
        raise InvalidRequest(_ONE_SOURCE)
    preset = order.preset or (order.base.preset if order.base else Preset())
    preset_record(preset)  # so that it is refused before the long work

    def waiting() -> None:
        progress(Progress(stage=f"waiting for another change to {order.name}"))

    with (
        disk_errors(store.root),
        store.reserve(order.name, waiting),
        store.scratch(order.name) as workspace,
    ):
        store.check_writable(order.name)
        _Creation(order, store, workspace, progress).run(preset)
        store.uploads.discard([*order.files.values(), *(order.adapters or ())])


@dataclass(frozen=True)
class _Creation:
    order: Order
    store: Store
    workspace: Path
    progress: Report

    def run(self, preset: Preset) -> None:
        order, name, base = self.order, self.order.name, self.order.base
        quant = order.quant.upper() if order.quant else None
        sent = find_projector(self.store, order.files)
        files = {label: digest for label, digest in order.files.items() if label != sent}
        if base and files:
            raise InvalidRequest(f"{_ONE_SOURCE}; only a projector can go with a base")
        if sent and not (base or files):
            raise not_a_model(sent)
        adapters, made = self._adapters(), Made({})
        with naming({self.workspace / "model.gguf": name, self.workspace: name}):
            if not base:
                made = uploaded_weights(
                    self.store, name, files, quant, self.workspace, self.progress
                )
            parts = made.parts
            file = read_model_file(base.path if base else next(iter(parts)), self.store.plugins)
            check_runs_alone(file, name)
            for path, digest in adapters.items():
                check_adapter(path, digest, file.architecture, self.store.plugins)
            if quant and quant != file.quant:
                quantizer = find_quantizer(file, name, quant, self.store.plugins)
                parts = quantize(quantizer, file, quant, self.workspace / "out", self.progress)
            if base and not parts:
                manifest, parts = self._weights_of(base, file)
            else:
                manifest = describe(parts, name, "", "", self.store.plugins)
        new_projector, projector = self._projector(sent, made)
        manifest = replace(
            manifest,
            # A pull with this fingerprint would share the projector too.
            fingerprint=manifest.fingerprint if projector == manifest.projector else "",
            projector=projector,
            name=name,
            created=now(),
            source=f"{CREATED_FROM} {base.name if base else 'uploaded files'}",
            preset=settle_template(preset, file.metadata, self.store.plugins),
            adapters=tuple(adapters.values()),
        )
        self.progress(Progress(stage="writing the manifest"))  # the last chance to cancel
        new = {path: digest for path, digest in adapters.items() if path.parent == self.workspace}
        self.store.add(manifest, list(parts), new, new_projector)

    def _projector(self, sent: str | None, made: Made) -> tuple[Path | None, str | None]:
        """The file to move in, if the store may lack it, and the digest."""
        base, target = self.order.base, self.workspace / "kept-projector.gguf"
        if sent:
            digest = checked_digest(self.order.files[sent])
            link_file(find_upload(self.store, digest, sent), target, sent, self.progress)
            return target, digest
        if not base:
            return made.projector, made.projector_digest
        if not (base.read_only and base.projector_path):
            return None, base.projector
        known = base.projector if base.fingerprint else None
        return target, self._take(base.projector_path, target, known)

    def _adapters(self) -> Parts:
        base, adapters = self.order.base, Parts()
        if self.order.adapters is not None:
            for number, digest in enumerate(map(checked_digest, self.order.adapters)):
                upload = find_upload(self.store, digest, "an adapter")
                link_file(upload, self.workspace / f"adapter-{number}", "an adapter", self.progress)
                adapters[self.workspace / f"adapter-{number}"] = digest
        elif base and not base.read_only:
            adapters.update(zip(base.adapter_paths, base.adapters, strict=True))
        elif base:
            for number, path in enumerate(base.adapter_paths):
                target = self.workspace / f"adapter-{number}"
                known = base.adapters[number] if base.fingerprint else None
                adapters[target] = self._take(path, target, known)
        return adapters

    def _weights_of(self, base: StoredModel, file: ModelFile) -> tuple[Manifest, Parts]:
        """With the files to move in, which are none if the store has these weights."""
        if not base.read_only:
            return base, {}
        fingerprint = base.fingerprint or fingerprint_of(
            LocalSource(file.path, self.store.plugins).files.values()
        )
        digest = base.digest if base.fingerprint and len(file.parts) == 1 else None
        if same := self.store.sharing(lambda m: m.fingerprint == fingerprint or m.digest == digest):
            return same, {}
        parts = Parts()
        for path, part in zip(file.parts, part_names("model", len(file.parts)), strict=True):
            parts[self.workspace / part] = self._take(path, self.workspace / part, digest)
        return describe(parts, base.name, "", fingerprint, self.store.plugins), parts

    def _take(self, path: Path, target: Path, digest: str | None) -> str:
        """Keep another program's file. Only one that it knows by `digest` is never edited."""
        if not digest:
            check_space(self.workspace, path.stat().st_size)
            return copy_file(path, target, path.name, self.progress)
        if not (found := link_file(path, target, digest[:12], self.progress)):
            sha256 = hashlib.sha256()  # other names will trust this digest
            hash_file(target, f"verifying {digest[:12]}", self.progress, sha256)
            found = sha256.hexdigest()
        if found != digest:
            raise InvalidModel(f"{path} does not match its digest; download that model again")
        return found
