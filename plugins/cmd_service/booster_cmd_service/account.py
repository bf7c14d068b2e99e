"""The user that a service runs as, and what file permissions let it do."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from booster_core import InvalidSettings
from booster_core._contracts.validation import brief

assert sys.platform == "linux"

import grp  # noqa: E402
import pwd  # noqa: E402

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
