"""One device's OpenCL context, and its large buffers: its matrices, and its part of each pool.

Drivers limit the size of a buffer, so each kind is packed into as few buffers as that limit allows.
"""

import contextlib
import mmap
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from booster_core import InvalidSettings

from .._graph.values import KvCache, Matrix, State
from .._model.weights import Rows, Weight
from .discovery import Device

T = TypeVar("T")

MatrixLocations = dict[object, tuple[cl.Buffer, int]]
"""Each matrix's buffer and its offset there in bytes, by `Matrix.identity`."""

_MAX_UPLOAD_THREADS = 4  # each holds a few megabytes, and more would only wait for the disk
_HUGE_PAGE_BYTES = 2 << 20


class DeviceContext:
    """One device's OpenCL context and its in-order command queue."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._context = cl.Context([device.handle])
        self.queue = cl.CommandQueue(self._context)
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
        size_bytes = max(size_bytes, 64)
        if self.device.is_gpu or sys.platform != "linux" or size_bytes < _HUGE_PAGE_BYTES:
            return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size_bytes)
        # An anonymous mapping takes memory only where it is written, and can have huge pages.
        memory = mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        return cl.Buffer(self._context, cl.mem_flags.USE_HOST_PTR, hostbuf=memory)

    def upload(self, data: bytearray) -> cl.Buffer:
        buffer = self.allocate(len(data))
        self.write(buffer, 0, data)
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


@dataclass(frozen=True)
class PageSlice:
    """Where one layer's KV cache or state is in each page of a buffer."""

    buffer: cl.Buffer
    offset_bytes: int
    page_bytes: int


class PoolBuffers:
    """One device's part of a pool of pages."""

    def __init__(
        self, context: DeviceContext, host_ranges: Mapping[KvCache | State, range], pages: int
    ) -> None:
        """`host_ranges` are the bytes that the device holds of a page, in the host's layout."""
        self._context = context
        self.slices: dict[KvCache | State, PageSlice] = {}
        # Layers that are adjacent both on the host and on the device move in one transfer.
        self._transfers: list[tuple[PageSlice, range]] = []
        sizes = {store: len(host) for store, host in host_ranges.items()}
        for offsets, page_bytes in _pack(sizes, context.device.max_buffer_bytes // max(pages, 1)):
            buffer = context.allocate(page_bytes * pages)
            for store, offset in offsets.items():
                host = host_ranges[store]
                self.slices[store] = PageSlice(buffer, offset, page_bytes)
                if offset and self._transfers[-1][1].stop == host.start:
                    first_slice, earlier = self._transfers.pop()
                    self._transfers.append((first_slice, range(earlier.start, host.stop)))
                else:
                    self._transfers.append((self.slices[store], host))

    def copy(self, source: int, target: int) -> None:
        for page_slice, _ in self._transfers:
            if page_slice.offset_bytes == 0:  # once for each buffer
                size = page_slice.page_bytes
                self._context.copy(page_slice.buffer, source * size, target * size, size)

    def read(self, page: int, into: NDArray[np.uint8]) -> None:
        for page_slice, host in self._transfers:
            offset = page * page_slice.page_bytes + page_slice.offset_bytes
            self._context.read(page_slice.buffer, offset, into[host.start : host.stop])

    def write(self, page: int, values: NDArray[np.uint8]) -> None:
        for page_slice, host in self._transfers:
            offset = page * page_slice.page_bytes + page_slice.offset_bytes
            self._context.write(page_slice.buffer, offset, values[host.start : host.stop])


def upload_matrices(
    context: DeviceContext, matrices: Sequence[Matrix], tile_rows: int, threads: int
) -> MatrixLocations:
    """Read the matrices from the file, repack them, and write them to the device."""
    locations: MatrixLocations = {}
    # The kernels need offsets that are multiples of 64 bytes, which 32 rows of any type are.
    sizes = {matrix: matrix.size_bytes for matrix in matrices}
    for offsets, size_bytes in _pack(sizes, context.device.max_buffer_bytes):
        buffer = context.allocate(size_bytes)
        locations |= {matrix.identity: (buffer, offset) for matrix, offset in offsets.items()}

    queue_lock = threading.Lock()  # PoCL can crash when two threads write through one queue

    def write(buffer: cl.Buffer, offset: int, weight: Weight, expert: int, rows: Rows) -> None:
        repacked = weight.repack(expert, rows, tile_rows)
        with queue_lock:
            context.write(buffer, offset, repacked)

    with ThreadPoolExecutor(min(threads, _MAX_UPLOAD_THREADS)) as pool:
        jobs = []
        for matrix in matrices:
            buffer, offset = locations[matrix.identity]
            for expert in range(matrix.weights[0].experts):
                for weight in matrix.weights:
                    for rows in weight.row_chunks():
                        jobs.append(pool.submit(write, buffer, offset, weight, expert, rows))
                        offset += len(rows) * weight.row_bytes
        try:
            for job in jobs:
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)
    return locations


def _pack(sizes: Mapping[T, int], max_bytes: int) -> Iterator[tuple[dict[T, int], int]]:
    """Fill buffers with the items in order. Yields each buffer's offsets and its size."""
    offsets: dict[T, int] = {}
    total = 0
    for item, size in sizes.items():
        if offsets and total + size > max_bytes:
            yield offsets, total
            offsets, total = {}, 0
        offsets[item] = total
        total += size
    if offsets:
        yield offsets, total
