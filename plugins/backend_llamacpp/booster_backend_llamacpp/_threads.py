"""Chooses how many threads a forward pass uses, leaving out the cores that other programs take.

llama.cpp's threads meet at a barrier hundreds of times for each token, and spin while they wait.
When one of them loses its core to another program, all the others wait for it at every barrier,
and decoding can become many times slower than on a single thread. Sleeping at barriers instead
would slow an idle machine down, and builds without OpenMP cannot do so at all. Using no more
threads than there are free cores works with every build.
"""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil

logger = logging.getLogger(__name__)

_INTERVAL_S = 0.2  # systems count CPU time in ticks of up to 16 ms, so less would be too coarse
# A core counts as taken once others use more than this share of it. A busy process that shares
# a core with one of our threads gets half.
_TAKEN_SHARE = 0.4
_MAX_COUNTS = 8  # without OpenMP, each count that has been used keeps a thread pool of that size


class CpuUsage(NamedTuple):
    """A reading of the CPUs that this process may run on."""

    at_s: float
    cpus: int
    others_s: float
    """The time that other processes have run on them, counted from an arbitrary start."""


def read_cpu_usage() -> CpuUsage:
    cpus = psutil.cpu_times(percpu=True)
    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):  # macOS has none
        allowed = process.cpu_affinity()
        # Where CPUs are offline or a container hides some, their numbers are not indices.
        if max(allowed) < len(cpus):
            cpus = [cpus[number] for number in allowed]
    busy_s = sum(cpu.user + cpu.system + getattr(cpu, "nice", 0) for cpu in cpus)
    return CpuUsage(time.monotonic(), len(cpus), busy_s - time.process_time())


class ThreadCount:
    """The number of threads for a model's forward passes, from 1 to `most`."""

    def __init__(self, most: int, *, fixed: bool = False) -> None:
        self._most = self._count = most
        self._usage: CpuUsage | None = None  # the last reading, or None if the count is fixed
        self._last_pass_end_s = time.monotonic()
        if most > 1 and not fixed:
            try:
                self._usage = read_cpu_usage()
            except (OSError, psutil.Error) as error:  # a sandbox may hide /proc/stat
                logger.info("always using %d threads, as the CPU load is unknown: %s", most, error)

    @contextmanager
    def forward_pass(self) -> Iterator[int]:
        """Surround a forward pass with this, and run it with the count that it yields."""
        if time.monotonic() - self._last_pass_end_s >= _INTERVAL_S:
            # What ran while the model was idle may have ended, so it is no reason to slow down.
            self._update(least=self._count)
        yield self._count
        self._update(least=1)
        self._last_pass_end_s = time.monotonic()

    def _update(self, least: int) -> None:
        """Set the count to the cores that were free since the last reading, if that is old."""
        before = self._usage
        if before is None or time.monotonic() - before.at_s < _INTERVAL_S:
            return
        self._usage = now = read_cpu_usage()
        taken = (now.others_s - before.others_s) / (now.at_s - before.at_s)
        free = math.floor(now.cpus - taken + _TAKEN_SHARE)
        count = self._most
        if free < count:
            step = math.ceil(self._most / _MAX_COUNTS)
            count = max(free - free % step, least)
        if count != self._count:
            logger.debug("using %d threads, as other programs take %.1f cores", count, taken)
            self._count = count
