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
from dataclasses import dataclass
from pathlib import Path

from booster_core import InvalidRequest
from booster_core._models.manifest import checked_digest

from .disk import check_space, disk_errors, make_folder, move_durably

KEEP_S = 24 * 3600
_SPARE_BYTES = 100_000_000  # an upload's size is unknown, so it must stop short of a full disk
_OUR_FILES = re.compile(r"[0-9a-f]{64}|[0-9a-f]{32}\.part|[a-z0-9-]+-[0-9a-f]{16}\.work")


@dataclass(frozen=True)
class Uploads:
    """The store's folder of uploads, which also holds the workspace of each running create."""

    folder: Path

    def find(self, digest: str) -> Path | None:
        """Asking for an upload renews it, since the client will now rely on it."""
        path = self.folder / checked_digest(digest)
        with suppress(OSError):
            os.utime(path)
            return path
        return None

    def discard(self, digests: Iterable[str]) -> None:
        for digest in digests:
            with suppress(OSError):
                (self.folder / checked_digest(digest)).unlink()

    @contextmanager
    def workspace(self, key: str) -> Iterator[Path]:
        """An empty folder that lasts for the block. The caller holds the lock of that key."""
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
                if _OUR_FILES.fullmatch(path.name) and path.lstat().st_mtime < time.time() - KEEP_S:
                    if path.is_dir():
                        shutil.rmtree(path)
                    else:
                        path.unlink()


class Upload:
    """One file as it arrives. Its methods block, and `close` may overtake a pending `write`."""

    def __init__(self, folder: Path, digest: str) -> None:
        self._folder = folder
        self._digest = checked_digest(digest)
        self._partial = folder / f"{secrets.token_hex(16)}.part"
        self._sha256 = hashlib.sha256()
        self._lock = threading.Lock()
        self._closed = False

    def write(self, data: bytes, *, last: bool = False) -> None:
        with self._lock, disk_errors(self._folder):
            if self._closed:
                return
            make_folder(self._folder.parent, private=False)
            make_folder(self._folder, private=True)
            check_space(self._folder, len(data) + _SPARE_BYTES)
            with self._partial.open("ab") as writer:
                writer.write(data)
            self._sha256.update(data)
            if not last:
                return
            if self._sha256.hexdigest() != self._digest:
                raise InvalidRequest(
                    f"digest mismatch: the upload's SHA-256 is {self._sha256.hexdigest()}, not "
                    f"{self._digest}; hash the file again and resend it"
                )
            move_durably(self._partial, self._folder / self._digest)

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._closed = True
            self._partial.unlink()
