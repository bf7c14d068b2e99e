"""The threads that run a CPU's steps. `kernels/cpu/threads.c` schedules them."""

import ctypes
import os
import threading
from ctypes import c_int, c_size_t, c_void_p
from functools import partial
from pathlib import Path

import numpy as np

from .._device.source import threads_source
from .compiler import Source, build_library, host_target, load_library
from .numa import cpus_of_threads

MAX_THREADS = 256

_pools: dict[tuple[int, bool], "ThreadPool"] = {}


class Job(ctypes.Structure):
    """The `Job` of `threads.c`: a model's steps on one device, and the kernels that run them."""

    _fields_ = tuple((name, c_void_p) for name in ("context", "count_tasks", "run_task", "steps"))


class ThreadPool:
    """Threads that live as long as the process. They stay in native code, without Python's GIL."""

    def __init__(self, threads: int, cache_folder: Path, shares_cores: bool = False) -> None:
        library, _ = load_library(partial(build_pool, cache_folder, host_target()))
        library.pool_bytes.restype = c_size_t
        self._run = library.run
        self._run.argtypes = (c_void_p, c_void_p, c_int, c_int)
        self.threads = threads
        self._in_use = threading.Lock()
        self._memory = np.zeros(library.pool_bytes() + 128, np.uint8)
        self._pool = c_void_p(-(-self._memory.ctypes.data // 128) * 128)

        # Python's C API has locks for every system, and they work without the GIL.
        python = ctypes.pythonapi
        new_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", python))
        locks = (c_void_p * threads)(*(new_lock() for _ in range(threads)))
        for lock in locks:
            python.PyThread_acquire_lock(c_void_p(lock), 1)
        functions = (python.PyThread_acquire_lock, python.PyThread_release_lock)
        library.set_up(self._pool, threads, shares_cores, locks, *functions)

        def work(number: int, cpus: set[int] | None) -> None:
            if cpus and hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(0, cpus)
            library.work(self._pool, number)

        for number, cpus in list(enumerate(cpus_of_threads(threads)))[1:]:
            name = f"kernels-{number}"
            threading.Thread(target=work, args=(number, cpus), name=name, daemon=True).start()

    def run(self, job: Job, start: int, stop: int) -> None:
        """Run the job's steps from `start` up to `stop`. The calling thread works on them too."""
        with self._in_use:
            self._run(self._pool, ctypes.byref(job), start, stop)


def build_pool(cache_folder: Path, target: str, *, again: bool = False) -> Path:
    # On Arm, Clang would otherwise call a library that the process may lack for atomic operations.
    flags = ("-mno-outline-atomics",) if target.startswith("aarch64") else ()
    return build_library(
        [Source(threads_source(MAX_THREADS), ".c", flags)], target, cache_folder, again=again
    )


def thread_pool(threads: int, cache_folder: Path, shares_cores: bool = False) -> ThreadPool:
    """The process's pool of that size. A model and its draft model take turns, so they share it."""
    if (threads, shares_cores) not in _pools:
        _pools[threads, shares_cores] = ThreadPool(threads, cache_folder, shares_cores)
    return _pools[threads, shares_cores]
