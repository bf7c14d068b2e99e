"""A device's large buffers: its matrices, and its part of each pool.

Drivers limit the size of a buffer, so each kind is packed into as few buffers as that limit allows.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._graph.values import KvCache, Matrix, Pairing, State
from .._model.weights import Rows
from .discovery import Device

T = TypeVar("T")

Buffer: TypeAlias = Any
"""An OpenCL buffer, or an array of bytes in main memory."""
MatrixLocations = dict[object, tuple[Buffer, int]]
"""Each matrix's buffer and its offset there in bytes, by `Matrix.identity`."""

_MAX_UPLOAD_THREADS = 4  # each holds a few megabytes, and more would only wait for the disk


class DeviceMemory(ABC):
    """Allocates a device's buffers, and moves bytes in the order of the calls."""

    device: Device

    @abstractmethod
    def allocate(self, size_bytes: int) -> Buffer: ...

    @abstractmethod
    def write(self, buffer: Buffer, offset: int, values: Any, *, wait: bool = True) -> Any:
        """Without `wait`, the caller must keep the result until `finish`: dropping it blocks."""

    @abstractmethod
    def read(self, buffer: Buffer, offset: int, into: NDArray[Any]) -> None: ...

    @abstractmethod
    def copy(self, buffer: Buffer, source: int, target: int, size: int) -> None: ...

    def upload(self, data: bytearray) -> Buffer:
        buffer = self.allocate(len(data))
        self.write(buffer, 0, data)
        return buffer

    def place(self, buffer: Buffer, streams: Sequence[range]) -> None:  # noqa: B027
        """Prepare a new buffer, of which a CPU's threads will share out each of these ranges."""

    def finish(self) -> None:  # noqa: B027
        """Wait until the device has done all that it was given."""


@dataclass(frozen=True)
class PageSlice:
    """Where one layer's KV cache or state is in each page of a buffer."""

    buffer: Buffer
    offset_bytes: int
    page_bytes: int


class PoolBuffers:
    """One device's part of a pool of pages."""

    def __init__(
        self, context: DeviceMemory, host_ranges: Mapping[KvCache | State, range], pages: int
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
    context: DeviceMemory, matrices: Sequence[Matrix], tile_rows: int, threads: int
) -> MatrixLocations:
    """Read the matrices from the file, repack them, and write them to the device."""
    locations: MatrixLocations = {}
    # The kernels need offsets that are multiples of 64 bytes, which 32 rows of any type are.
    sizes = {matrix: matrix.size_bytes for matrix in matrices}
    for offsets, size_bytes in _pack(sizes, context.device.max_buffer_bytes):
        buffer = context.allocate(size_bytes)
        locations |= {matrix.identity: (buffer, offset) for matrix, offset in offsets.items()}
        context.place(buffer, [stream for each in offsets.items() for stream in _streams(*each)])

    def write(matrix: Matrix, expert: int, number: int, first_row: int, rows: Rows) -> None:
        """Write some rows of one of the matrix's weights."""
        buffer, offset = locations[matrix.identity]
        weight = matrix.weights[number]
        offset += expert * matrix.height * weight.row_bytes
        repacked = weight.repack(expert, rows, tile_rows)
        if matrix.pairing == Pairing.INTERLEAVED_HALVES:  # only in main memory, which is an array
            tiles = repacked.reshape(len(rows) // tile_rows, -1)
            pairs = buffer[offset + 2 * first_row * weight.row_bytes :][: 2 * repacked.size]
            pairs.reshape(len(tiles), 2, -1)[:, number] = tiles
        else:
            first_row += sum(len(earlier.rows) for earlier in matrix.weights[:number])
            context.write(buffer, offset + first_row * weight.row_bytes, repacked)

    with ThreadPoolExecutor(min(threads, _MAX_UPLOAD_THREADS)) as pool:
        jobs = []
        for matrix in matrices:
            for expert in range(matrix.weights[0].experts):
                for number, weight in enumerate(matrix.weights):
                    first_row = 0
                    for rows in weight.row_chunks():
                        jobs.append(pool.submit(write, matrix, expert, number, first_row, rows))
                        first_row += len(rows)
        try:
            for job in jobs:
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)
    return locations


def _streams(matrix: Matrix, offset: int) -> Iterator[range]:
    """The ranges of bytes that a CPU's tasks go through in order."""
    streams = 2 if matrix.pairing == Pairing.HALVES else 1
    size = matrix.size_bytes // (streams * matrix.weights[0].experts)
    return (range(start, start + size) for start in range(offset, offset + matrix.size_bytes, size))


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
