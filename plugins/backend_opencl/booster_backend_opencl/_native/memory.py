"""Main memory, with the methods of an OpenCL device's."""

import contextlib
import mmap
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._device.buffers import DeviceMemory
from .._device.discovery import Device
from .._model.types import Bytes
from .numa import place_pages


class MainMemory(DeviceMemory):
    """Its buffers are arrays of bytes."""

    def __init__(self, device: Device, threads: int) -> None:
        self.device, self._threads = device, threads

    def allocate(self, size_bytes: int) -> Bytes:
        return np.frombuffer(map_pages(max(size_bytes, 64)), np.uint8)

    def write(self, buffer: Bytes, offset: int, values: Any, *, wait: bool = True) -> None:
        data = np.frombuffer(values, np.uint8)
        buffer[offset : offset + len(data)] = data

    def read(self, buffer: Bytes, offset: int, into: NDArray[Any]) -> None:
        into.reshape(-1).view(np.uint8)[:] = buffer[offset : offset + into.nbytes]

    def copy(self, buffer: Bytes, source: int, target: int, size: int) -> None:
        buffer[target : target + size] = buffer[source : source + size]

    def place(self, buffer: Bytes, streams: Sequence[range]) -> None:
        place_pages([buffer[stream.start : stream.stop] for stream in streams], self._threads)


def map_pages(size_bytes: int) -> mmap.mmap:
    """An anonymous mapping takes memory only where it is written, and can have huge pages."""
    if sys.platform == "win32":
        return mmap.mmap(-1, size_bytes)
    memory = mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return memory
