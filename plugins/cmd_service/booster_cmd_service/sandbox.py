"""The files that a service needs, in a sandbox that is read-only and hides homes and /tmp."""

import logging
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from booster_core._contracts.errors import InvalidSettings

assert sys.platform == "linux"

from .account import Account  # noqa: E402

logger = logging.getLogger(__name__)

_HOMES = (Path("/home"), Path("/root"), Path("/run/user"))
_TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
_HIDDEN = (*_HOMES, *_TEMPORARY)
_MOST_LINKS = 40


def is_hidden(path: Path) -> bool:
    return lies_in(path, _HIDDEN)


def is_everyones(folder: Path) -> bool:
    """Whether it holds far more than a service should see."""
    return folder in (Path("/"), *_HIDDEN) or folder.parent in (Path("/home"), Path("/run/user"))


def lies_in(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


@dataclass
class Sandbox:
    """All paths are absolute."""

    programs: list[Path] = field(default_factory=list)
    """What says how the server runs. It stays read-only even inside a folder that is written."""
    read: list[Path] = field(default_factory=list)
    optional: list[Path] = field(default_factory=list)
    """Read too, but the server can do without them."""
    folders: list[Path] = field(default_factory=list)
    """Written, with all that is in them."""
    files: list[Path] = field(default_factory=list)
    """Written, in a folder that is not."""

    def writable(self) -> list[Path]:
        return _outermost([*self.folders, *self.files])

    def readable(self) -> list[Path]:
        writable = self.writable()
        paths = _outermost([*self.programs, *self.read, *self.optional])
        return [path for path in paths if path not in _HIDDEN and not lies_in(path, writable)]

    def protected(self) -> list[Path]:
        writable = self.writable()
        paths = _outermost(self.programs)
        return [path for path in paths if lies_in(path, writable) and path not in writable]

    def prepare(self, account: Account) -> None:
        """Make what the unit could not start without, and refuse what the account cannot use."""
        mounted = [*self.readable(), *self.writable()]
        for path in self.writable():
            if path in (Path("/"), *_HIDDEN):
                raise InvalidSettings(
                    f"a service cannot be given all of {path}; name a folder in it"
                )
        for path in *self.programs, *self.read:
            _check(path, os.R_OK, account, mounted)
        for path in *self.folders, *self.files:
            if not os.path.exists(path):  # noqa: PTH110 (pathlib raises where it may not look)
                _make(path, account, is_folder=path in self.folders)
            if path in self.folders and not path.is_dir():
                raise InvalidSettings(f"{path} is not a folder; name one")
            _check(path, os.R_OK | os.W_OK, account, mounted)
        if passing := [path for path in mounted if lies_in(path, _TEMPORARY)]:
            logger.warning("%s is temporary, and the service fails once it is gone", passing[0])


def _outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted({place for each in paths for place in _places(each)}):
        alike = (k for k in kept if k not in _HIDDEN and is_hidden(k) == is_hidden(path))
        if not lies_in(path, alike):
            kept.append(path)
    return kept


def _places(path: Path) -> Iterator[Path]:
    """Where it really is, and each hidden place on the way there, as links lead nowhere else."""
    yield Path(os.path.realpath(path))
    for _ in range(_MOST_LINKS):
        if is_hidden(path := Path(os.path.normpath(path))):
            yield path
        if not os.path.islink(path):  # noqa: PTH114
            return
        path = Path(os.path.realpath(path.parent), path.readlink())


def _check(path: Path, wanted: int, account: Account, mounted: list[Path]) -> None:
    real, user = Path(os.path.realpath(path)), shlex.quote(account.name)
    try:
        for folder in reversed(real.parents):
            # Above what is mounted there, hidden folders are systemd's own, and open to all.
            is_real = lies_in(folder, filter(is_hidden, mounted)) or not is_hidden(folder)
            if is_real and not account.may(folder, os.X_OK):
                raise InvalidSettings(
                    f"{account.name} may not enter {folder}, which holds {real.name}; "
                    "change its permissions, or choose another --user"
                )
        if account.may(real, wanted | os.X_OK * real.is_dir()):
            return
    except OSError as error:
        raise InvalidSettings(f"{path} cannot be checked: {error.strerror}") from None
    if wanted & os.W_OK:
        raise InvalidSettings(
            f"{account.name} may not write {real}; name another place, or run: "
            f"sudo chown -R {user}: {shlex.quote(str(real))}"
        )
    raise InvalidSettings(
        f"{account.name} may not read {real}; give it to a group of that user, with g+rX"
    )


def _make(path: Path, account: Account, *, is_folder: bool) -> None:
    """Only as the account itself, so that no folder on the way gets the wrong owner."""
    if account.uid == os.geteuid():
        try:
            (path if is_folder else path.parent).mkdir(0o700, parents=True, exist_ok=True)
            if not is_folder:
                path.touch(0o600)
        except OSError:
            pass
        else:
            return
    command = ["sudo", "install", "-o", account.name, "-g", str(account.gid)]
    command += ["-m", "700", "-d"] if is_folder else ["-m", "600", "/dev/null"]
    raise InvalidSettings(
        f"{path} does not exist, and the service could not make it; run: "
        + shlex.join([*command, str(path)])
    )
