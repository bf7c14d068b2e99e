"""The stored models: one manifest for each name, over files kept by their digest.

Readers take no lock: a manifest appears by one rename, after its files are in place. Writers
hold the name's lock for a whole pull, and the store's lock while they change what is stored.
A name's owner is checked under the name's lock, so two keys cannot both take one name.
"""

import copy
import hashlib
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from booster_cmd_models.contents import Contents, checked_digest
from booster_cmd_models.describe import intact
from booster_cmd_models.disk import disk_errors, folder_bytes, move_durably
from booster_cmd_models.owners import Writer, belongs_to_another, check_no_takeover
from booster_cmd_models.source import Parts
from booster_cmd_models.uploads import Uploads

from .._contracts.errors import Forbidden, InvalidModel, ModelNotFound, Unavailable
from .._hooks.registry import Plugins
from .._system.home import home
from . import catalogs
from .manifest import DIGEST, Manifest, NewerManifest, UnreadableManifest, read_manifest, unreadable
from .manifest import StoredModel as StoredModel
from .names import fold_name, not_found, one_name, spellings
from .privacy import close_to_others, make_folder, write_private


class Store:
    def __init__(self, root: Path | None = None, *, plugins: Plugins) -> None:
        self.root = (root or home() / "models").absolute()
        self.uploads = Uploads(self.root)
        self._contents, self.plugins = Contents(self.root), plugins
        self.writer = Writer()
        for path in self.private_paths():  # earlier releases left them readable
            close_to_others(path, self.root)

    def for_writer(self, writer: Writer) -> Self:
        """The same store, with each change made in this writer's name and within its rights."""
        store = copy.copy(self)
        store.writer = writer
        return store

    def private_paths(self) -> Sequence[Path]:
        """The folders that may hold a user's text, and the manifests."""
        paths = [self.root / "manifests", self.root / "pulls", self.uploads.folder]
        with suppress(OSError):
            paths += (self.root / "manifests").iterdir()
        return paths

    def list(self) -> Sequence[StoredModel]:
        """The stored models and the catalogs', by name. `problems` tells of any left out."""
        models = [*self.own()]
        taken = {fold_name(model.name) for model in models}
        for entry in catalogs.installed(self.plugins):
            if isinstance(entry, StoredModel) and fold_name(entry.name) not in taken:
                taken.add(fold_name(entry.name))
                models.append(entry)
        return sorted(models, key=lambda model: model.name.casefold())

    def own(self) -> Sequence[StoredModel]:
        """The models that Booster stored."""
        return [entry for _, entry in self._scan() if isinstance(entry, StoredModel)]

    def problems(self) -> Sequence[str]:
        entries = [*(entry for _, entry in self._scan()), *catalogs.installed(self.plugins)]
        return [str(entry) for entry in entries if isinstance(entry, InvalidModel)]

    def unfinished(self) -> dict[str, int]:
        """The names of pulls that are running or were interrupted, with the bytes they hold."""
        found = {}
        for label in self.root.glob("pulls/*/name"):
            with suppress(OSError):
                found[label.read_bytes().decode(errors="replace")] = folder_bytes(label.parent)
        return found

    def get(self, name: str) -> StoredModel | None:
        """Booster's own model with this full name. InvalidModel if its manifest cannot be used."""
        return next(filter(None, map(self._read, self._manifests(name))), None)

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
        """The model that has both this full name and this file."""
        return next((m for m in self.list() if (m.name, m.path) == (name, path)), None)

    def sharing(self, wanted: Callable[[StoredModel], bool]) -> StoredModel | None:
        """One of Booster's own models whose weights are whole, so that a new name can use them."""
        return next(
            (m for m in self.own() if wanted(m) and intact(m.path, self.plugins, m.size_bytes)),
            None,
        )

    def adapter(self, digest: str) -> Path | None:
        path = self._contents.adapter(digest)
        return path if intact(path, self.plugins) else None

    def projector(self, digest: str) -> Path | None:
        path = self._contents.projector(digest)
        return path if intact(path, self.plugins) else None

    def file(self, digest: str) -> Path | None:
        """An upload, an adapter, a projector or a file of weights, by its SHA-256."""
        digest = checked_digest(digest)
        if path := self.uploads.find(digest) or self.adapter(digest) or self.projector(digest):
            return path
        if model := self.sharing(lambda m: (m.digest, m.parts) == (digest, 1)):
            return model.path
        if model := self.sharing(lambda m: digest in m.part_digests):
            return self._contents.weights(model)[model.part_digests.index(digest)]
        return None

    def add(
        self,
        manifest: Manifest,
        files: Sequence[Path] = (),
        adapters: Parts | None = None,
        projector: Path | None = None,
    ) -> StoredModel:
        """Move verified files in, and list them. Any not given are shared."""
        manifest = replace(manifest, owner=self.writer.owner)
        model, record = self._contents.model(manifest), manifest.encode()
        path, *other_spellings = self._manifests(manifest.name)
        with disk_errors(self.root), self._lock("store"):
            replaced = self._digests_of(model.name)
            self._contents.put(model, files, adapters or {}, projector)
            make_folder(path.parent, private=True)
            write_private(path.with_suffix(".tmp"), record)
            move_durably(path.with_suffix(".tmp"), path)
            for other in other_spellings:
                other.unlink(missing_ok=True)
            self._sweep(replaced)
        return model

    def remove(self, name: str, *, short: bool = True) -> str:
        """Remove a model, or what its unfinished pull left. Returns its full name."""
        with disk_errors(self.root):
            models, unfinished = {model.name: model for model in self.list()}, self.unfinished()
            known = {*models, *unfinished}
            is_full = fold_name(name) in map(fold_name, known)
            if is_full or not self._manifest_of(name):  # else its manifest is damaged
                if not (short or is_full):
                    raise not_found(name, known)
                name = one_name(name, known, default_type=False)  # too costly to guess
            ours = self._manifest_of(name) or fold_name(name) in map(fold_name, unfinished)
            if not ours and name in models and models[name].read_only:
                raise not_ours(models[name])

            def refuse() -> None:
                raise Unavailable(f"{name} is being pulled or created; stop that first")

            with self.reserve(name, refuse), self._lock("store"):
                removed = self._digests_of(name)
                self._check_owner(name)
                if path := self._manifest_of(name):
                    path.unlink()
                self.clear_workspace(name)
                self._sweep(removed)
        return name

    @contextmanager
    def reserve(self, name: str, waiting: Callable[[], None]) -> Iterator[None]:
        """Be the only writer of `name`. While another is, call `waiting`, which may raise."""
        lock = self._lock(_key(fold_name(name)))
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.2)
            except Timeout:
                waiting()
        try:
            yield
        finally:
            lock.release()

    def check_writable(self, name: str, pulled_from: str = "") -> None:
        """Call it with the name reserved. `pulled_from` is the source's own name for the model.

        It raises InvalidModel if a newer Booster stored this name, and Forbidden if storing it
        would replace or hide a model that the writer may not change.
        """
        self._digests_of(name)
        self._check_owner(name)
        if self.writer.only_own:
            models = self.list()
            for model in models:  # a stored model would hide a catalog's
                is_same_name = fold_name(model.name) == fold_name(name)
                if is_same_name and not self.writer.may_change(model.owner):
                    raise belongs_to_another(name)
            check_no_takeover(name, models, self.writer, pulled_from)

    def workspace(self, name: str, fingerprint: str) -> Path:
        """A folder for a reserved name's pull. It keeps what a pull of the same files left."""
        folder = self.root / "pulls" / _key(fold_name(name)) / checked_digest(fingerprint)[:16]
        if not folder.exists():
            self.clear_workspace(name)
            make_folder(self.root / "pulls", private=True)
            folder.mkdir(parents=True)
        folder.with_name("owner").write_bytes(self.writer.owner.encode())
        folder.with_name("name").write_bytes(name.encode())
        return folder

    def clear_workspace(self, name: str) -> None:
        for folder in self._pulls(name):
            shutil.rmtree(folder, ignore_errors=True)

    def scratch(self, name: str) -> AbstractContextManager[Path]:
        """A folder for a reserved name, for work that cannot be resumed."""
        return self.uploads.workspace(_key(fold_name(name)))

    def _check_owner(self, name: str) -> None:
        if self.writer.only_own and not all(map(self.writer.may_change, self._owners_of(name))):
            raise belongs_to_another(name)

    def _owners_of(self, name: str) -> set[str]:
        """Those of its manifests, or else of its unfinished pull. In doubt, the operator."""
        owners = set()
        for path in self._manifests(name):
            try:
                if model := self._read(path):
                    owners.add(model.owner)
            except InvalidModel:
                owners.add("")
        if owners:
            return owners
        for folder in self._pulls(name):
            if (folder / "name").exists():
                label = folder / "owner"
                owners.add(label.read_text("latin-1") if label.exists() else "")
        return owners

    def _scan(self) -> Iterator[tuple[Path, StoredModel | InvalidModel | None]]:
        folder = self.root / "manifests"
        try:
            # A glob would take a folder that cannot be read for an empty one.
            paths = sorted(path for path in folder.iterdir() if path.suffix == ".json")
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            yield folder, unreadable(folder, error)
            return
        for path in paths:
            try:
                yield path, self._read(path)
            except InvalidModel as error:
                yield path, error

    def _read(self, path: Path) -> StoredModel | None:
        try:
            manifest = read_manifest(path)
        except FileNotFoundError:
            return None
        if path != self._manifests(manifest.name)[0]:
            raise InvalidModel(f"{path} was copied or edited: it names {manifest.name!r}")
        return self._contents.model(manifest)

    def _digests_of(self, name: str) -> set[str]:
        digests: set[str] = set()
        for path in self._manifests(name):
            try:
                if model := self._read(path):
                    digests.update(model.digests)
            except NewerManifest:
                raise
            except InvalidModel:
                continue
        return digests

    def _sweep(self, released: set[str]) -> None:
        """Delete files that no name uses, such as those of a pull killed at its last step."""
        self.uploads.sweep()
        for leftover in self.root.glob("manifests/*.tmp"):  # of a writer that failed or was killed
            with suppress(OSError):
                leftover.unlink()
        if not (self.root / "manifests").is_dir():  # it may be a link to a disk that is absent
            return
        used, cautious = set[str](), False
        for path, entry in self._scan():
            if isinstance(entry, StoredModel):
                used.update(entry.digests)
            elif entry is None or isinstance(entry, UnreadableManifest):
                return  # it may need any file, so a later sweep must decide
            else:
                cautious = True  # unclaimed files may belong to a manifest that we cannot parse
                try:
                    used.update(DIGEST.findall(path.read_text("latin-1")))
                except OSError:
                    return
        self._contents.sweep(lambda d: d not in used and (d in released or not cautious))

    def _manifests(self, name: str) -> Sequence[Path]:
        """Where a name's manifest may be, the place for this spelling first."""
        return [self.root / "manifests" / f"{_key(spelling)}.json" for spelling in spellings(name)]

    def _pulls(self, name: str) -> Sequence[Path]:
        """Where a name's unfinished pull may be."""
        return [self.root / "pulls" / _key(spelling) for spelling in spellings(name)]

    def _manifest_of(self, name: str) -> Path | None:
        return next(filter(Path.exists, self._manifests(name)), None)

    def _lock(self, key: str) -> FileLock:
        make_folder(self.root, private=False)
        (self.root / "locks").mkdir(exist_ok=True)
        return FileLock(self.root / "locks" / f"{key}.lock")


def not_ours(model: StoredModel) -> Forbidden:
    return Forbidden(
        f"{model.name} is used in place, from {model.source}, and Booster removes only what it "
        "stored; remove it with the program that put it there"
    )


def _key(name: str) -> str:
    """A file name that is legal everywhere, the same in any letter case, and still readable.

    It is short because Windows limits a whole path to 260 characters.
    """
    folded = name.casefold()
    digest = hashlib.sha256(folded.encode(errors="replace")).hexdigest()
    return f"{re.sub('[^a-z0-9]+', '-', folded)[-32:].strip('-') or 'model'}-{digest[:16]}"
