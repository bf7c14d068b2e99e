"""API keys: where they come from, and whose a presented one is.

Only digests are kept, and no message repeats what was given, as any part may be a secret.
"""

import hashlib
import hmac
import logging
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap
from pathlib import Path

from .._errors import InvalidSettings, Unauthorized
from .._text_file import read_text

logger = logging.getLogger(__name__)

KEY_VARIABLES = {"api": "BOOSTER_API_KEY", "admin": "BOOSTER_ADMIN_KEY"}
DEFAULT_NAME = "default"
"""The tenant of a server without keys. A key of this name takes over what that stored."""
_ENTRY = re.compile(r"(?:([A-Za-z0-9][\w.@-]{0,63}): *)?([!#-&(-+\--9;-~]{1,512})", re.ASCII)
_STRONG_CHARACTERS = 16
_MOST_KEYS = 4096  # in one file
_FRESH_S = 1.0
_HOW = "send it as `Authorization: Bearer KEY` or `x-api-key: KEY`"


@dataclass(frozen=True)
class Key:
    digest: bytes
    tenant: str
    is_admin: bool
    is_short: bool


def split_entry(where: str, entry: str) -> tuple[str | None, str]:
    """The name and the secret of `KEY` or `NAME:KEY`."""
    if not (entry := entry.strip()):
        raise InvalidSettings(f"{where} is empty; give a key, or leave it out")
    entry = re.sub(r"""(['"])(.*)\1\Z""", r"\2", entry[:1000])  # as in YAML or a .env file
    if not (found := _ENTRY.fullmatch(entry)):
        raise InvalidSettings(
            f"{where} should be KEY or NAME:KEY, where a name has letters, digits and ._@- "
            "and a key has up to 512 ASCII characters with no space, quote, comma or colon"
        )
    return found[1], found[2]


def file_entries(path: Path) -> list[tuple[str, str]]:
    """Each key's place and text. There is one on a line, and `#` comes before a comment."""
    lines = (re.split(r"(?:^|\s)#", line)[0] for line in read_text(path).split("\n"))
    entries = [(f"{path}, line {at}", line) for at, line in enumerate(lines, 1) if line.strip()]
    if len(entries) > _MOST_KEYS:
        raise InvalidSettings(f"{path} has more than {_MOST_KEYS} keys; is it the right file?")
    return entries


def parse_keys(entries: Iterable[tuple[str, str]], *, admin: bool) -> list[Key]:
    keys = []
    for name, secret in starmap(split_entry, entries):
        digest = _digest(secret.encode())
        name = name or _name_for(digest)
        tenant = "" if name.lower() == DEFAULT_NAME else name
        keys.append(Key(digest, tenant, admin, len(secret) < _STRONG_CHARACTERS))
    return keys


class KeyFile:
    """It is read again when it changes, and until its keys are taken."""

    def __init__(self, path: Path, *, admin: bool) -> None:
        self.path, self.admin = path, admin
        self._stamp = self._seen = self._reported = self._look()
        self.keys = self._read()
        if not self.keys:
            raise InvalidSettings(f"{path} has no key; write one on each line")

    def changed_keys(self) -> list[Key] | None:
        self._seen = self._look()
        try:
            return None if self._seen == self._stamp else self._read()
        except InvalidSettings as error:
            self.report(error)
            return None

    def take(self, keys: list[Key]) -> None:
        self.keys, self._stamp, self._reported = keys, self._seen, self._seen
        logger.warning("%s has changed, and has %d keys now", self.path, len(keys))

    def report(self, error: InvalidSettings) -> None:
        """Once for each change."""
        if self._reported != self._seen:
            self._reported = self._seen
            logger.error("the keys stay as they were: %s", error)

    def _look(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            stat = self.path.stat()
            return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        return None

    def _read(self) -> list[Key]:
        return parse_keys(file_entries(self.path), admin=self.admin)


class Keys:
    """Whether keys are needed is settled at the start, so an emptied file opens nothing."""

    def __init__(self, given: Sequence[Key] = (), files: Sequence[KeyFile] = ()) -> None:
        self._given, self._files = given, files
        self._looked_at = time.monotonic()
        self.all = self._merged({})
        self.are_needed = bool(self.all)
        self.has_admin = any(key.is_admin for key in self.all)

    def find(self, headers: Mapping[str, str]) -> Key:
        """The key in a request's headers, or Unauthorized."""
        self._refresh()
        scheme, _, token = headers.get("authorization", "").strip().partition(" ")
        offered = [token if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")]
        digests = [_digest(text.strip().encode(errors="replace")) for text in offered if text]
        if not digests:
            raise Unauthorized(f"this server needs an API key; {_HOW}")
        # Digests have one length, and all are compared, so the time says nothing of any key.
        found = [
            key for mine in digests for key in self.all if hmac.compare_digest(mine, key.digest)
        ]
        if not found:
            raise Unauthorized("the API key is not one of this server's; ask its operator for one")
        return found[0]

    def has_name(self, tenant: str) -> bool:
        self._refresh()
        return any(key.tenant == tenant for key in self.all)

    def _refresh(self) -> None:
        if not self._files or time.monotonic() - self._looked_at < _FRESH_S:
            return
        self._looked_at = time.monotonic()
        changes = {file: keys for file in self._files if (keys := file.changed_keys()) is not None}
        try:
            self._take(changes)  # together, as keys may have moved between files
        except InvalidSettings:
            for file, keys in changes.items():
                try:
                    self._take({file: keys})
                except InvalidSettings as error:
                    file.report(error)

    def _take(self, changes: Mapping[KeyFile, list[Key]]) -> None:
        if changes:
            self.all = self._merged(changes)
        for file, keys in changes.items():
            file.take(keys)

    def _merged(self, changes: Mapping[KeyFile, list[Key]]) -> list[Key]:
        keys = [*self._given, *(k for file in self._files for k in changes.get(file, file.keys))]
        merged: dict[bytes, Key] = {}
        for key in sorted(keys, key=lambda key: not key.is_admin):
            if (other := merged.setdefault(key.digest, key)).tenant != key.tenant:
                names = " and ".join(repr(each.tenant or DEFAULT_NAME) for each in (other, key))
                raise InvalidSettings(f"{names} have the same key; give each its own")
        return list(merged.values())


def _digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()


@lru_cache(4 * _MOST_KEYS)
def _name_for(digest: bytes) -> str:
    """It stands in logs and on disk, so it must not make guessing the key cheap."""
    return "key-" + hashlib.pbkdf2_hmac("sha256", digest, b"booster", 4096)[:8].hex()
