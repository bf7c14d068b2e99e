"""Wraps pyopencl's calls for one device: compiling, allocating and copying."""

import contextlib
import mmap
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from booster_core import InvalidSettings

from .discovery import Device

_HUGE_PAGE_BYTES = 2 << 20


class DeviceContext:
    """One device's OpenCL context and its in-order command queue."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._context = cl.Context([device.handle])
        self.queue = cl.CommandQueue(self._context)

    def compile(self, source: str, cache_folder: Path) -> cl.Program:
        """pyopencl keeps the binary in `cache_folder`, unless the driver has a cache of its own."""
        program = cl.Program(self._context, source)
        options = ["-cl-std=CL1.2", "-cl-denorms-are-zero", "-w"]
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                program.build(options, cache_dir=str(cache_folder))
        except cl.Error as error:
            lines = [line for line in str(error).splitlines() if "error" in line] or [str(error)]
            fix = "update it, or use --backend llamacpp"
            if "unknown target CPU" in str(error):
                fix = "it is older than this CPU, so install your system's PoCL or llama.cpp"
            raise InvalidSettings(
                f"the driver of {self.device.name} ({self.device.driver}) cannot compile the "
                f"kernels: {' '.join(lines)[:600]}; {fix}"
            ) from None
        return program

    def allocate(self, size_bytes: int) -> cl.Buffer:
        size_bytes = max(size_bytes, 64)
        if self.device.is_gpu or sys.platform != "linux" or size_bytes < _HUGE_PAGE_BYTES:
            return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size_bytes)
        # An anonymous mapping takes memory only where it is written, and can have huge pages.
        memory = mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        return cl.Buffer(self._context, cl.mem_flags.USE_HOST_PTR, hostbuf=memory)

    def upload(self, values: NDArray[Any]) -> cl.Buffer:
        buffer = self.allocate(values.nbytes)
        self.write(buffer, 0, values.view(np.uint8))
        return buffer

    def write(self, buffer: cl.Buffer, offset: int, values: Any, *, wait: bool = True) -> Any:
        """Without `wait`, the caller must keep the returned event: dropping it blocks."""
        return cl.enqueue_copy(self.queue, buffer, values, dst_offset=offset, is_blocking=wait)

    def read(self, buffer: cl.Buffer, offset: int, into: NDArray[Any]) -> None:
        cl.enqueue_copy(self.queue, into, buffer, src_offset=offset)

    def copy(self, buffer: cl.Buffer, source: int, target: int, size: int) -> None:
        cl.enqueue_copy(
            self.queue, buffer, buffer, src_offset=source, dst_offset=target, byte_count=size
        )
