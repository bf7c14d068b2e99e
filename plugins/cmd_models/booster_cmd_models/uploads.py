"""Files that clients sent, kept by digest until a model is made of them."""

import hashlib
import os
import re
import secrets
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from booster_core._contracts.errors import InvalidRequest
from booster_core._models.privacy import make_folder

from .contents import checked_digest
from .disk import check_space, disk_errors, move_durably

KEEP_S = 24 * 3600
SPARE_BYTES = 100_000_000  # an upload's size is unknown, so it must stop short of a full disk
_OURS = re.compile(r"[0-9a-f]{64}|[0-9a-f]{32}\.part|[a-z0-9-]+-[0-9a-f]{16}\.work")


class Uploads:
    def __init__(self, root: Path) -> None:
        self.folder = root / "uploads"

    def path(self, digest: str) -> Path:
        return self.folder / checked_digest(digest)

    def find(self, digest: str) -> Path | None:
        """Asking for an upload renews it, since the client will now rely on it."""
        path = self.path(digest)
        with suppress(OSError):
            os.utime(path)
            return path
        return None

    def discard(self, digests: Iterable[str]) -> None:
        for digest in digests:
            with suppress(OSError):
                self.path(digest).unlink()

    @contextmanager
    def workspace(self, key: str) -> Iterator[Path]:
        """An empty folder for a reserved name, which lasts for the block."""
        folder = self.folder / f"{key}.work"
        shutil.rmtree(folder, ignore_errors=True)
        make_folder(self.folder, private=True)
        folder.mkdir(0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def sweep(self) -> None:
        """Delete old uploads, and what a killed upload or create left."""
        for path in self.folder.glob("*"):
            with suppress(OSError):
                if _OURS.fullmatch(path.name) and path.lstat().st_mtime < time.time() - KEEP_S:
                    if path.is_dir():
                        shutil.rmtree(path)
                    else:
                        path.unlink()


class Upload:
    """One file as it arrives. Its methods block, and `close` may overtake the others."""

    def __init__(self, uploads: Uploads, digest: str) -> None:
        self._folder, self._target = uploads.folder, uploads.path(digest)
        self._partial = self._folder / f"{secrets.token_hex(16)}.part"
        self._sha256, self._lock, self._closed = hashlib.sha256(), threading.Lock(), False

    def write(self, data: bytes, *, last: bool = False) -> None:
        with self._lock, disk_errors(self._folder):
            if self._closed:
                return
            make_folder(self._folder.parent, private=False)
            make_folder(self._folder, private=True)
            check_space(self._folder, len(data) + SPARE_BYTES)
            with self._partial.open("ab") as writer:
                writer.write(data)
            self._sha256.update(data)
            if last:
                self._keep()

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._closed = True
            self._partial.unlink()

    def _keep(self) -> None:
        if (found := self._sha256.hexdigest()) != self._target.name:
            raise InvalidRequest(
                f"digest mismatch: the upload's SHA-256 is {found}, not {self._target.name}; "
                "hash the file again and resend it"
            )
        move_durably(self._partial, self._target)
