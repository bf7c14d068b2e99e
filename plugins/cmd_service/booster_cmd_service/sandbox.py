"""What a service may touch: its account, in a read-only sandbox that hides homes and /tmp."""

import logging
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from booster_core import InvalidSettings
from booster_core._contracts.validation import brief

assert sys.platform == "linux"

import grp  # noqa: E402
import pwd  # noqa: E402

logger = logging.getLogger(__name__)

_TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
_HIDDEN = (Path("/home"), Path("/root"), Path("/run/user"), *_TEMPORARY)
_MAX_LINKS = 40
_USERADD = "sudo useradd --system --create-home --home-dir /var/lib/booster booster"


@dataclass(frozen=True)
class Account:
    """A user of this machine."""

    name: str
    uid: int
    gid: int
    home: Path
    groups: frozenset[int]
    added_groups: tuple[str, ...] = ()
    """The groups that the unit adds, so that the service can use the GPUs."""

    def may(self, path: Path, wanted: int) -> bool:
        """Like os.access for this user. Root is no exception, since the unit drops its powers."""
        stat = path.stat()
        if stat.st_uid == self.uid:
            granted = stat.st_mode >> 6
        elif stat.st_gid in self.groups or _has_acl(path):
            granted = stat.st_mode >> 3  # with an ACL, this is the most that any entry grants
        else:
            granted = stat.st_mode
        return (granted & wanted) == wanted

    def with_groups_of(self, devices: list[Path]) -> "Account":
        owners = {device.stat().st_gid for device in devices} - self.groups - {0}
        known = {group.gr_gid: group.gr_name for group in grp.getgrall()}
        return replace(self, added_groups=tuple(sorted(known.get(n, str(n)) for n in owners)))


def find_account(name: str | None) -> Account:
    if name is None and os.geteuid() == 0:
        fix = f"name another account with --user. To make one: {_USERADD}"
        raise InvalidSettings("the service would run as root", fix=fix)
    try:
        entry = pwd.getpwuid(os.geteuid()) if name is None else pwd.getpwnam(name)
    except (KeyError, ValueError):
        raise InvalidSettings(
            f"--user: there is no account {brief(os.geteuid() if name is None else name)}; "
            f"name another, or make one like this: {_USERADD}"
        ) from None
    groups = frozenset(os.getgrouplist(entry.pw_name, entry.pw_gid))
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, Path(entry.pw_dir), groups)


def _has_acl(path: Path) -> bool:
    try:
        return "system.posix_acl_access" in os.listxattr(path)
    except OSError:
        return False


def is_hidden(path: Path) -> bool:
    """Whether the service sees a path only if the unit mounts it."""
    return lies_in(path, _HIDDEN)


def is_too_broad(folder: Path) -> bool:
    """Whether a folder holds far more than a service should see, as a whole home does."""
    return folder in (Path("/"), *_HIDDEN) or folder.parent in (Path("/home"), Path("/run/user"))


def lies_in(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


@dataclass
class Sandbox:
    """The absolute paths that a service reads and writes."""

    programs: list[Path] = field(default_factory=list)
    """The install and the config, which stay read-only even inside a writable folder."""
    read: list[Path] = field(default_factory=list)
    optional: list[Path] = field(default_factory=list)
    """Paths that are read, but that the server can do without."""
    folders: list[Path] = field(default_factory=list)
    """Writable folders."""
    files: list[Path] = field(default_factory=list)
    """Writable files, whose folders need not be writable."""

    def add_key_file(self, file: Path) -> None:
        """Mount the folder too, as a file mounted alone keeps its old text once it is replaced."""
        self.read.append(file)
        for folder in filter(is_hidden, {file.parent, file.resolve().parent}):
            if is_too_broad(folder):
                raise InvalidSettings(
                    f"to see changes of {file}, the service would have to see all of {folder}; "
                    "move the file to a folder of its own, such as /etc/booster"
                )
            self.read.append(folder)

    def add_log(self, log: Path) -> None:
        """Rotating a log needs a writable folder, which is granted if it holds nothing else."""
        folder = log.parent
        if lies_in(folder, self.folders):
            self.files += filter(os.path.exists, [log])
        elif is_too_broad(folder) or any(not p.name.startswith(log.stem) for p in folder.glob("*")):
            logger.warning("%s shares its folder, so rotate it only with copytruncate", log)
            self.files.append(log)
        else:
            self.folders.append(folder)

    def mounted(self) -> list[Path]:
        return [*self.readable(), *self.writable()]

    def writable(self) -> list[Path]:
        return _outermost([*self.folders, *self.files])

    def readable(self) -> list[Path]:
        writable = self.writable()
        paths = _outermost([*self.programs, *self.read, *self.optional])
        return [path for path in paths if path not in _HIDDEN and not lies_in(path, writable)]

    def protected(self) -> list[Path]:
        """The `programs` that lie inside a writable folder."""
        writable = self.writable()
        paths = _outermost(self.programs)
        return [path for path in paths if lies_in(path, writable) and path not in writable]

    def prepare(self, account: Account) -> None:
        """Make what the unit could not start without, and refuse what the account cannot use."""
        mounted = self.mounted()
        for path in self.writable():
            if path in (Path("/"), *_HIDDEN):
                problem = f"a service cannot be given all of {path}"
                raise InvalidSettings(problem, fix="name a folder in it")
        for path in *self.programs, *self.read:
            _check_access(path, os.R_OK, account, mounted)
        for path in *self.folders, *self.files:
            if not os.path.exists(path):  # noqa: PTH110 (pathlib raises where it may not look)
                _make(path, account, is_folder=path in self.folders)
            if path in self.folders and not path.is_dir():
                raise InvalidSettings(f"{path} is not a folder; name one")
            _check_access(path, os.R_OK | os.W_OK, account, mounted)
        if temporary := [path for path in mounted if lies_in(path, _TEMPORARY)]:
            logger.warning("%s is temporary, and the service fails once it is gone", temporary[0])


def _outermost(paths: Iterable[Path]) -> list[Path]:
    """The places to mount for these paths, without any that another mount already shows."""
    kept: list[Path] = []
    for path in sorted({place for each in paths for place in _places(each)}):
        # Mounting a folder does not reveal the hidden folders in it.
        covering = (k for k in kept if k not in _HIDDEN and is_hidden(k) == is_hidden(path))
        if not lies_in(path, covering):
            kept.append(path)
    return kept


def _places(path: Path) -> Iterator[Path]:
    """A path's real place, and each hidden link on the way there, which must be mounted too."""
    yield Path(os.path.realpath(path))
    for _ in range(_MAX_LINKS):
        path = Path(os.path.normpath(path))
        if is_hidden(path):
            yield path
        if not os.path.islink(path):  # noqa: PTH114
            return
        path = Path(os.path.realpath(path.parent), path.readlink())


def _check_access(path: Path, wanted: int, account: Account, mounted: list[Path]) -> None:
    real, user = Path(os.path.realpath(path)), shlex.quote(account.name)
    try:
        for folder in reversed(real.parents):
            # systemd replaces the hidden folders above a mount with its own, which all may enter.
            is_real = lies_in(folder, filter(is_hidden, mounted)) or not is_hidden(folder)
            if is_real and not account.may(folder, os.X_OK):
                raise InvalidSettings(
                    f"{account.name} may not enter {folder}, which holds {real.name}; "
                    "change its permissions, or choose another --user"
                )
        if account.may(real, wanted | os.X_OK if real.is_dir() else wanted):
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
    """Only the account itself makes a missing path, so that no parent gets the wrong owner."""
    if account.uid == os.geteuid():
        with suppress(OSError):
            (path if is_folder else path.parent).mkdir(0o700, parents=True, exist_ok=True)
            if not is_folder:
                path.touch(0o600)
            return
    command = ["sudo", "install", "-o", account.name, "-g", str(account.gid)]
    command += ["-m", "700", "-d"] if is_folder else ["-m", "600", "/dev/null"]
    problem = f"{path} does not exist, and the service could not make it"
    raise InvalidSettings(problem, fix=f"run: {shlex.join([*command, str(path)])}")
