"""Parses API keys, follows the files that hold them, and finds the key that a request presents.

Only digests are kept, and no message repeats what was given, as any part may be a secret.
"""

import hashlib
import hmac
import json
import logging
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from .._contracts.errors import InvalidSettings, Unauthorized
from .._system.text_file import read_text

logger = logging.getLogger(__name__)

DEFAULT_NAME = "default"
"""The tenant of a server without keys. A key of this name takes over what that stored."""
# `NAME:KEY` or `KEY`. A key is printable ASCII, without a space, quote, comma or colon.
_ENTRY = re.compile(r"(?:([A-Za-z0-9][\w.@-]{0,63}): *)?([!#-&(-+\--9;-~]{1,512})", re.ASCII)
_STRONG_CHARACTERS = 16
_MAX_FILE_KEYS = 4096
_MAX_FILE_BYTES = 1 << 20
_FRESH_S = 1.0  # key files are checked for changes at most this often


@dataclass(frozen=True)
class Key:
    """One API key. Its name is its `tenant`, and `is_short` says that it could be guessed."""

    digest: bytes
    tenant: str
    is_admin: bool
    is_short: bool


def split_entry(where: str, entry: str) -> tuple[str | None, str]:
    """The name and the secret of `KEY` or `NAME:KEY`."""
    entry = entry.strip()
    if not entry:
        raise InvalidSettings(f"{where} is empty; give a key, or leave it out")
    entry = re.sub(r"""(['"])(.*)\1\Z""", r"\2", entry[:1000])  # as in YAML or a .env file
    found = _ENTRY.fullmatch(entry)
    if not found:
        raise InvalidSettings(
            f"{where} should be KEY or NAME:KEY, where a name has letters, digits and ._@- "
            "and a key has up to 512 ASCII characters with no space, quote, comma or colon"
        )
    return found[1], found[2]


def file_entries(path: Path) -> list[tuple[str, str]]:
    """The place and the text of each key in a file. `#` begins a comment."""
    entries = _entries(path, read_text(path, _MAX_FILE_BYTES))
    if len(entries) > _MAX_FILE_KEYS:
        raise InvalidSettings(f"{path} has more than {_MAX_FILE_KEYS} keys; is it the right file?")
    return entries


def parse_keys(entries: Iterable[tuple[str, str]], *, admin: bool) -> list[Key]:
    keys = []
    for where, entry in entries:
        name, secret = split_entry(where, entry)
        digest = _digest(secret.encode())
        name = name or _derived_name(digest)
        tenant = "" if name.lower() == DEFAULT_NAME else name
        keys.append(Key(digest, tenant, admin, len(secret) < _STRONG_CHARACTERS))
    return keys


class KeyFile:
    """A file of keys, which is read again when it changes.

    A faulty file is an error at the start. Later it can only lose keys: a key stays valid while its
    own line is intact. New lines wait until the fault is fixed, since the wrong file, or a merge
    conflict's `=======`, has lines that look like keys.
    """

    def __init__(self, path: Path, *, admin: bool) -> None:
        self.path, self.admin = path, admin
        self._stamp = _file_stamp(path)
        self.keys = self._last_valid_keys = parse_keys(file_entries(path), admin=admin)
        if not self.keys:
            raise InvalidSettings(f"{path} has no key; write one on each line")
        self._is_pipe = not path.is_file()  # as from the shell's `<(command)`, which reads once
        self._was_unreadable = False

    def refresh(self) -> bool:
        """Read the file if it may have changed. Returns whether its keys did."""
        stamp = _file_stamp(self.path)
        has_changed = stamp != self._stamp
        # A read can fail for a passing cause, such as a lack of file descriptors.
        if self._is_pipe or not (has_changed or self._was_unreadable):
            return False
        before = self.keys
        self._stamp = stamp
        self._was_unreadable = False
        try:
            if not stamp:  # opening a named pipe would block the event loop
                raise InvalidSettings(f"{self.path} is gone, out of reach or no longer a file")
            self.keys = parse_keys(file_entries(self.path), admin=self.admin)
        except InvalidSettings as error:
            self.keys = self._intact_keys() if stamp else []
            if has_changed:
                message = "%s. Until that is fixed, %d of its keys work and no new one does"
                logger.error(message, error, len(self.keys))
        else:
            self._last_valid_keys = self.keys
            logger.warning("%s has changed, and has %d keys now", self.path, len(self.keys))
        return self.keys != before

    def _intact_keys(self) -> list[Key]:
        """The keys of the last valid version whose lines are still in the faulty file."""
        try:
            with self.path.open("rb") as file:
                data = file.read(_MAX_FILE_BYTES)
        except OSError:
            self._was_unreadable = True
            return []
        # Unlike in `read_text`, a byte that is not text spoils only its own line.
        text = data.decode(json.detect_encoding(data), errors="replace").replace("\r", "\n")
        known = {key.digest: key for key in self._last_valid_keys}
        intact = {}
        for entry in _entries(self.path, text):
            with suppress(InvalidSettings):
                # The digest is looked up first, as deriving the name of an unknown key is slow.
                key = known.get(_digest(split_entry(*entry)[1].encode()))
                if key and parse_keys([entry], admin=self.admin) == [key]:
                    intact[key.digest] = key
        return list(intact.values())


class Keys:
    """The keys that are valid now.

    Revoking a key never gives another one more rights. So `are_needed` and `has_admin` are settled
    at the start, and `has_several_names` never turns false again.
    """

    def __init__(self, given: Sequence[Key] = (), files: Sequence[KeyFile] = ()) -> None:
        self._given, self._files = given, files
        self._checked_at = time.monotonic()
        self.all: list[Key] = []
        self.has_several_names = False
        if clashes := self._merge():
            raise InvalidSettings(clashes[0])
        self.are_needed = bool(self.all)
        self.has_admin = any(key.is_admin for key in self.all)

    def find(self, headers: Mapping[str, str], names: Sequence[str] = ("x-api-key",)) -> Key:
        """The key that is a request's bearer token or in one of these headers, or Unauthorized."""
        self._refresh()
        scheme, _, token = headers.get("authorization", "").strip().partition(" ")
        offered = [token if scheme.lower() == "bearer" else ""]
        offered += [headers.get(name, "") for name in names]
        digests = [_digest(text.strip().encode(errors="replace")) for text in offered if text]
        if not digests:
            how = f"send it as `Authorization: Bearer KEY` or `{names[-1]}: KEY`"
            raise Unauthorized(f"this server needs an API key; {how}")
        # Digests have one length, and all are compared, so the timing reveals nothing of any key.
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
        if not self._files or time.monotonic() - self._checked_at < _FRESH_S:
            return
        has_changed = [file.refresh() for file in self._files]
        if any(has_changed):
            for clash in self._merge():
                logger.error("%s. Until then, that key is refused", clash)
        # A file without keys may be in the middle of being saved, so the next call looks again.
        if all(file.keys for file in self._files):
            self._checked_at = time.monotonic()

    def _merge(self) -> list[str]:
        """Gather the keys of all sources. Returns a message for each key left out for two names."""
        keys = [*self._given, *(key for file in self._files for key in file.keys)]
        merged: dict[bytes, Key] = {}
        clashes: dict[bytes, str] = {}
        for key in sorted(keys, key=lambda key: not key.is_admin):  # of duplicates, an admin wins
            other = merged.setdefault(key.digest, key)
            if other.tenant != key.tenant:
                names = " and ".join(repr(each.tenant or DEFAULT_NAME) for each in (other, key))
                clashes[key.digest] = f"{names} have the same key; give each its own"
        self.all = [key for key in merged.values() if key.digest not in clashes]
        if len({key.tenant for key in keys}) > 1:
            self.has_several_names = True
        return list(clashes.values())


def _file_stamp(path: Path) -> tuple[int, ...] | None:
    """A value that changes when the file does. None if there is no regular file to read."""
    with suppress(OSError):
        if path.is_file():
            stat = path.stat()
            return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return None


def _entries(path: Path, text: str) -> list[tuple[str, str]]:
    lines = (re.split(r"(?:^|\s)#", line)[0] for line in text.split("\n"))
    return [(f"{path}, line {at}", line) for at, line in enumerate(lines, 1) if line.strip()]


def _digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()


@lru_cache(4 * _MAX_FILE_KEYS)
def _derived_name(digest: bytes) -> str:
    """A name for a key without one. The hash is slow, since names appear in logs and on disk."""
    return "key-" + hashlib.pbkdf2_hmac("sha256", digest, b"booster", 4096)[:8].hex()
