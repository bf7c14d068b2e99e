"""Changes the model store, which the core only reads.

A writer holds the name's lock for a whole pull or create, and the store's lock while it moves
files in or deletes them. Owners are checked under the name's lock, so two keys cannot both take a
name. After each change, a sweep deletes the files that no manifest uses.
"""

import re
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from booster_core import BoosterError, Forbidden, InvalidModel, Unavailable, UnfinishedPull
from booster_core._models.files import read_model_file
from booster_core._models.manifest import (
    DIGEST,
    Manifest,
    NewerManifest,
    StoredModel,
    UnreadableManifest,
    checked_digest,
)
from booster_core._models.names import check_name, fold_name, not_found, one_name, spellings
from booster_core._models.store import Store, name_key

from .disk import disk_errors, folder_bytes, make_folder, move_durably, write_private
from .owners import OPERATOR, Writer
from .staging import HashedFile
from .uploads import Uploads


class WritableStore(Store):
    """A store that can be changed, in the name of its `writer` and within that writer's rights."""

    writer = Writer()

    @property
    def uploads(self) -> Uploads:
        return Uploads(self.root / "uploads")

    def unfinished(self) -> dict[str, int]:
        """The names of pulls that are running or were interrupted, with the bytes they hold."""
        return {name: size_bytes for name, _, size_bytes in self._scan_pulls()}

    def unfinished_pulls(self) -> Sequence[UnfinishedPull]:
        """The unfinished pulls that the writer may change, with what it takes to resume each."""
        pulls = []
        for name, folder, size_bytes in self._scan_pulls():
            with suppress(OSError):  # the pull may end meanwhile
                if name and self.writer.may_change(_pull_owner(folder)):
                    pull = UnfinishedPull(
                        name=name,
                        reference=_read_label(folder / "reference"),
                        size_bytes=size_bytes,
                        is_running=self._is_reserved(name),
                    )
                    pulls.append(pull)
        return pulls

    def discard(self, name: str) -> None:
        """Delete what an interrupted pull left, if anything. A model of that name stays."""
        check_name(name)
        with disk_errors(self.root), self._reserve_now(name):
            self.writer.check_may_change(name, self._pull_owners(name))
            self.clear_workspace(name)

    def is_intact(self, path: Path, size_bytes: int | None = None) -> bool:
        """Whether a model's file is there with a sound header, and of this size if one is given."""
        with suppress(BoosterError):
            file = read_model_file(path, self.plugins)
            return size_bytes is None or file.size_bytes == size_bytes
        return False

    def find_intact(self, wanted: Callable[[StoredModel], bool]) -> StoredModel | None:
        """A stored model whose weights are intact, so that a new name can share them."""
        models = [model for model in self.own() if not model.location and wanted(model)]
        return next((m for m in models if self.is_intact(m.path, m.size_bytes)), None)

    def find_file(self, digest: str) -> Path | None:
        """An upload, a model's companion file or a file of weights, by its SHA-256."""
        digest = checked_digest(digest)
        if upload := self.uploads.find(digest):
            return upload
        for place in (self.adapter_path, self.projector_path, self.mtp_head_path):
            if self.is_intact(place(digest)):
                return place(digest)
        model = self.find_intact(lambda model: digest in self._weights_by_digest(model))
        return self._weights_by_digest(model)[digest] if model else None

    def reserve(self, name: str, waiting: Callable[[], None]) -> AbstractContextManager[object]:
        """Lock `name` for a `with` block. While another has it, call `waiting`, which may raise."""
        lock = self._lock(name_key(fold_name(name)))
        while True:
            try:
                return lock.acquire(timeout=0.2)
            except Timeout:
                waiting()

    def check_writable(self, name: str, pulled_from: str = "") -> None:
        """Refuse a reserved name if storing it would replace or hide what the writer may not.

        `pulled_from` is the source's own name for the model.
        """
        self._check_replaceable(name)
        if self.writer.only_own:
            self.writer.check_hides_nothing(name, self.list(), pulled_from)

    def workspace(self, name: str, fingerprint: str, reference: str | None = None) -> Path:
        """A folder for a reserved name's pull. It keeps what a pull of the same files left."""
        folder = self.root / "pulls" / name_key(fold_name(name)) / checked_digest(fingerprint)[:16]
        if not folder.exists():
            self.clear_workspace(name)
            make_folder(self.root / "pulls", private=True)
            folder.mkdir(parents=True)
        folder.with_name("owner").write_bytes(self.writer.owner.encode())
        if reference:
            # A pasted link's query means nothing to a pull, and may hold a token.
            folder.with_name("reference").write_bytes(re.split("[?#]", reference)[0].encode())
        folder.with_name("name").write_bytes(name.encode())
        return folder

    def clear_workspace(self, name: str) -> None:
        for folder in self._pull_folders(name):
            shutil.rmtree(folder, ignore_errors=True)

    def add(self, manifest: Manifest, new_files: Iterable[HashedFile] = ()) -> StoredModel:
        """Move verified files in, and list the model. Its other files must be in the store."""
        model = self.with_paths(
            replace(manifest, owner=self.writer.owner, created=int(time.time()))
        )
        record = model.encode()
        path, *other_spellings = self.manifest_paths(model.name)
        with disk_errors(self.root), self._lock("store"):
            released = self._digests_of(model.name)
            self._move_in(model, new_files)
            make_folder(path.parent, private=True)
            write_private(path.with_suffix(".tmp"), record)
            move_durably(path.with_suffix(".tmp"), path)
            for other in other_spellings:
                other.unlink(missing_ok=True)
            self._sweep(released)
        return model

    def remove(self, name: str, *, short: bool = True) -> str:
        """Remove a model, or what its unfinished pull left, and return its full name."""
        with disk_errors(self.root):
            name = self._removable_name(name, short)
            with self._reserve_now(name), self._lock("store"):
                self._check_replaceable(name)
                released = self._digests_of(name)
                if path := self._existing_manifest(name):
                    path.unlink()
                self.clear_workspace(name)
                self._sweep(released)
        return name

    def _scan_pulls(self) -> Sequence[tuple[str, Path, int]]:
        """The name, the folder and the bytes of each unfinished pull, whoever owns it."""
        found = []
        for label in sorted(self.root.glob("pulls/*/name")):
            with suppress(OSError):  # the pull may end meanwhile
                name = label.read_bytes().decode(errors="replace")
                found.append((name, label.parent, folder_bytes(label.parent)))
        return found

    def _reserve_now(self, name: str) -> AbstractContextManager[object]:
        def refuse_to_wait() -> None:
            raise Unavailable(f"{name} is being pulled or created; stop that first")

        return self.reserve(name, refuse_to_wait)

    def _is_reserved(self, name: str) -> bool:
        try:
            with self._lock(name_key(fold_name(name))).acquire(timeout=0):
                return False
        except Timeout:
            return True

    def _removable_name(self, name: str, short: bool) -> str:
        models = {model.name: model for model in self.list()}
        unfinished = self.unfinished()
        known = {*models, *unfinished}
        is_full_name = fold_name(name) in map(fold_name, known)
        if not is_full_name and self._existing_manifest(name):  # which must be damaged
            return name
        if not (is_full_name or short):
            raise not_found(name, known)
        name = one_name(name, known, default_type=False)  # a wrong guess would delete a model
        is_ours = self._existing_manifest(name) or fold_name(name) in map(fold_name, unfinished)
        if not is_ours and models[name].read_only:
            raise not_ours(models[name])
        return name

    def _check_replaceable(self, name: str) -> None:
        """Check the owner of the name's manifest, or else of its unfinished pull."""
        entries = self._entries_of(name)
        if not self.writer.only_own:
            return
        owners = [each.owner if isinstance(each, StoredModel) else OPERATOR for each in entries]
        self.writer.check_may_change(name, owners or self._pull_owners(name))

    def _pull_owners(self, name: str) -> Sequence[str]:
        folders = self._pull_folders(name)
        return [_pull_owner(folder) for folder in folders if (folder / "name").exists()]

    def _entries_of(self, name: str) -> Sequence[StoredModel | InvalidModel]:
        """What a change to this name would replace. Raises if a newer Booster stored it."""
        entries = [entry for entry in map(self.read_entry, self.manifest_paths(name)) if entry]
        for entry in entries:
            if isinstance(entry, NewerManifest):
                raise entry
        return entries

    def _digests_of(self, name: str) -> set[str]:
        models = [entry for entry in self._entries_of(name) if isinstance(entry, StoredModel)]
        return {digest for model in models for digest in model.digests}

    def _weights_by_digest(self, model: Manifest) -> dict[str, Path]:
        """This is empty for a split model of format 1, which did not record its parts' digests."""
        digests = model.part_digests if model.parts > 1 else [model.digest]
        return dict(zip(digests, self.weight_paths(model.digest, model.parts), strict=False))

    def _move_in(self, model: StoredModel, new_files: Iterable[HashedFile]) -> None:
        places = self._weights_by_digest(model)
        places.update(zip(model.digests[1:], model.companions, strict=True))
        moves = {places[file.digest]: file.path for file in new_files}
        if not all(path in moves or path.exists() for path in (model.path, *model.companions)):
            raise Unavailable(f"the files for {model.name} were just removed; try again")
        for target, file in moves.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                move_durably(file, target)
            except PermissionError:
                # Windows cannot replace a loaded model, but the same bytes are there.
                if not target.exists():
                    raise

    def _sweep(self, released: set[str]) -> None:
        """Delete the files that no manifest uses. `released` are the digests just let go of."""
        self.uploads.sweep()
        for leftover in self.root.glob("manifests/*.tmp"):  # of a writer that failed or was killed
            with suppress(OSError):
                leftover.unlink()
        if not (self.root / "manifests").is_dir():  # it may be a link to a disk that is absent
            return
        used: set[str] = set()
        all_parsed = True
        for path, entry in self.read_entries().items():
            if isinstance(entry, StoredModel):
                used.update(entry.digests)
            elif entry is None or isinstance(entry, UnreadableManifest):
                return  # that manifest may need any file, so a later sweep must decide
            else:
                all_parsed = False  # so a file that nothing names may still belong to a model
                try:
                    used.update(DIGEST.findall(path.read_text("latin-1")))
                except OSError:
                    return

        def is_unused(digest: str) -> bool:
            may_go = all_parsed or digest in released
            return bool(DIGEST.fullmatch(digest)) and may_go and digest not in used

        # Files that Booster did not put there stay, and so do those that are open on Windows.
        for folder in self.root.glob("weights/*"):
            if is_unused(folder.name) and not folder.is_symlink():
                with suppress(OSError):
                    for file in folder.iterdir():
                        if re.fullmatch(r"model(-\d{5}-of-\d{5})?\.gguf", file.name):
                            file.unlink()
                    folder.rmdir()
        for kind in ("adapters", "projectors", "heads"):
            for file in self.root.glob(f"{kind}/*.gguf"):
                if is_unused(file.stem):
                    with suppress(OSError):
                        file.unlink()

    def _pull_folders(self, name: str) -> Sequence[Path]:
        return [self.root / "pulls" / name_key(spelling) for spelling in spellings(name)]

    def _existing_manifest(self, name: str) -> Path | None:
        return next((path for path in self.manifest_paths(name) if path.exists()), None)

    def _lock(self, key: str) -> FileLock:
        make_folder(self.root, private=False)
        (self.root / "locks").mkdir(exist_ok=True)
        return FileLock(self.root / "locks" / f"{key}.lock")


def _pull_owner(folder: Path) -> str:
    return _read_label(folder / "owner") or OPERATOR


def _read_label(path: Path) -> str | None:
    return path.read_bytes().decode(errors="replace") if path.exists() else None


def not_ours(model: StoredModel) -> Forbidden:
    return Forbidden(
        f"{model.name} is used in place, from {model.source}, and Booster removes only what it "
        "stored; remove it with the program that put it there"
    )
