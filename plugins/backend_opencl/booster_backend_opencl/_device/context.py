"""An OpenCL device's context, which compiles its programs and holds its buffers."""

import threading
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import pyopencl as cl
from numpy.typing import NDArray

from booster_core import InvalidSettings

from .buffers import DeviceMemory
from .discovery import Device


class DeviceContext(DeviceMemory):
    """One device's OpenCL context and its in-order command queue."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._context = cl.Context([device.handle])
        self.queue = cl.CommandQueue(self._context)
        self._write_lock = threading.Lock()  # PoCL can crash when two threads write at once
        # Kernels compile in several threads, so this cannot be set for the duration of a build.
        warnings.filterwarnings("ignore", category=cl.CompilerWarning)

    def compile(self, source: str, cache_folder: Path, version: str = "1.2") -> cl.Program:
        """pyopencl keeps the binary in `cache_folder`, unless the driver has a cache of its own."""
        program = cl.Program(self._context, source)
        options = [f"-cl-std=CL{version}", "-cl-denorms-are-zero", "-w"]
        try:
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

    def work_group_limit(self, program: cl.Program, name: str) -> int:
        """The largest work-group that a compiled kernel can have."""
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        return cast(int, cl.Kernel(program, name).get_work_group_info(query, self.device.handle))

    def prepare(
        self, kernel: cl.Kernel, global_size: tuple[int, ...], local_size: tuple[int, ...]
    ) -> Callable[[], object]:
        """A function that enqueues a kernel whose arguments are set."""
        return partial(cl.enqueue_nd_range_kernel, self.queue, kernel, global_size, local_size)

    def allocate(self, size_bytes: int) -> cl.Buffer:
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, max(size_bytes, 64))

    def write(self, buffer: cl.Buffer, offset: int, values: Any, *, wait: bool = True) -> Any:
        with self._write_lock:
            return cl.enqueue_copy(self.queue, buffer, values, dst_offset=offset, is_blocking=wait)

    def read(self, buffer: cl.Buffer, offset: int, into: NDArray[Any]) -> None:
        cl.enqueue_copy(self.queue, into, buffer, src_offset=offset)

    def copy(self, buffer: cl.Buffer, source: int, target: int, size: int) -> None:
        cl.enqueue_copy(
            self.queue, buffer, buffer, src_offset=source, dst_offset=target, byte_count=size
        )

    def finish(self) -> None:
        self.queue.finish()
