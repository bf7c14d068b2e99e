"""The cores and memory that this process may really use, containers and affinity included."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil

_ROOT = Path("/")


def usable_cores(root: Path = _ROOT) -> int:
    """Count physical cores, since a second thread on one core slows matmuls down."""
    if hasattr(os, "sched_getaffinity"):
        cpus = root / "sys/devices/system/cpu"
        allowed = os.sched_getaffinity(0)
        cores = len({_read(cpus / f"cpu{n}/topology/thread_siblings_list") or n for n in allowed})
    else:
        cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    for group in _cgroups(root, "cpu"):
        quota, _, period = _read(group / "cpu.max").partition(" ")
        if not quota:
            quota, period = _read(group / "cpu.cfs_quota_us"), _read(group / "cpu.cfs_period_us")
        if quota.isdecimal() and period.isdecimal():
            # Rounded down: one throttled thread holds up all the others.
            cores = min(cores, int(quota) // int(period))
    return max(cores, 1)


def free_memory_bytes(root: Path = _ROOT) -> int:
    """Memory that can be had without swapping. Cached files count as free."""
    free = int(psutil.virtual_memory().available)
    for group in _cgroups(root, "memory"):
        limit = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        if limit.isdecimal():
            stat = dict(line.split() for line in _read(group / "memory.stat").splitlines())
            free = min(free, int(limit) - int(stat.get("anon") or stat.get("total_rss") or 0))
    return max(free, 0)


def memory_limit_bytes(root: Path = _ROOT) -> int | None:
    """The tightest memory limit of this process's control groups, if any has one."""
    files = ("memory.max", "memory.limit_in_bytes")
    limits = (_read(group / file) for group in _cgroups(root, "memory") for file in files)
    return min((int(limit) for limit in limits if limit.isdecimal()), default=None)


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's control group and those above it, whose limits all apply (v1 and v2)."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controllers / level


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def yield_to_other_threads() -> None:
    """Lower this thread's priority, as delaying one of a backend's threads delays them all."""
    if sys.platform == "linux":  # elsewhere, priority belongs to the whole process
        with contextlib.suppress(OSError):
            thread = threading.get_native_id()
            os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + 10)
