"""Loads a CPU's kernels, and runs its steps with them."""

import ctypes
from collections.abc import Sequence
from ctypes import c_int, c_void_p
from pathlib import Path

from .._device.binding import BoundStep
from .._device.source import KernelVariant, cpu_sources
from .._options import CacheType
from .compiler import Builder, Source, build_library, host_target, load_library
from .threads import Job, ThreadPool

CHECKING_VARIANT = KernelVariant("portable")
"""The portable primitives in the integer matmuls, with which other kernels are compared."""

_BUFFERS = ("matrices", "vectors", "full_pool", "window_pool", "state_pool", "scratch")


class Context(ctypes.Structure):
    """The `Context` of `kernels/batch.cl`."""

    _fields_ = (
        *((name, c_void_p) for name in (*_BUFFERS, "batch", "ints", "operations")),
        *((name, c_int) for name in ("threads", "slices", "first_slice", "end_slice")),
    )


def build_kernels(
    variant: KernelVariant,
    types: Sequence[str],
    cache_type: CacheType,
    cache_folder: Path,
    threads: int,
    target: str | None = None,
    *,
    again: bool = False,
) -> Path:
    """The library of a model with these weight types, by default for this machine's system."""
    flags, target = variant.instruction_set.flags, target or host_target()
    if variant == CHECKING_VARIANT and target.startswith("x86"):
        flags += ("-mfma",)  # so that it rounds as the kernels that it checks
    sources = [Source(text, flags=flags) for text in cpu_sources(variant, types, cache_type)]
    return build_library(sources, target, cache_folder, threads, again=again)


class CpuLauncher:
    """Hands a device's steps to the thread pool."""

    def __init__(
        self,
        build: Builder,
        steps: Sequence[BoundStep],
        pool: ThreadPool,
    ) -> None:
        self.kernels, self.library = load_library(build)
        self._pool = pool
        # Main memory has no limit on a buffer's size, so all steps have the same buffers.
        *others, batch, operations = (buffer.ctypes.data for buffer in steps[0].buffers)
        self.context = Context(*others, batch, batch, operations, pool.threads)
        self._op_indexes = (c_int * len(steps))(*(bound.op_index for bound in steps))
        pointers = (
            ctypes.byref(self.context),
            self.kernels.count_tasks,
            self.kernels.run_task,
            self._op_indexes,
        )
        self._job = Job(*(ctypes.cast(pointer, c_void_p) for pointer in pointers))

    def run(self, start: int, stop: int) -> None:
        self._pool.run(self._job, start, stop)
