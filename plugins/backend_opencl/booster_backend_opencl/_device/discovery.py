"""Finds the OpenCL devices."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from booster_core import Gpu, InvalidSettings

from . import pocl

_NO_DRIVER = (
    "no OpenCL 1.2 driver was found; install your GPU maker's, or for the CPU your "
    "system's PoCL package, such as pocl-opencl-icd (on x86-64 Linux: booster install opencl)"
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Device:
    """What a driver says of a device."""

    name: str
    driver: str
    is_gpu: bool
    memory_bytes: int
    in_main_memory: bool = False
    buffer_bytes: int = 1 << 62
    """The most in one buffer."""
    units: int = 1
    team: int = 1
    """The most work-items in a group."""
    local_bytes: int = 0
    is_pocl: bool = False
    has_avx2: bool = False
    """And a compiler that offers it."""
    has_vnni: bool = False
    """AVX-512's instructions that multiply and add integers at once."""
    handle: Any = None

    def as_gpu(self) -> Gpu:
        """In the core's terms, even if it is a CPU."""
        return Gpu(
            vendor="other",
            name=self.name,
            memory_bytes=self.memory_bytes,
            shares_memory=self.in_main_memory,
        )


def find_devices(threads: int, cache_folder: Path) -> list[Device]:
    """All of them, the most promising first. Raises InvalidSettings if there is none."""
    pocl.configure(threads, cache_folder)
    cl = _import_pyopencl(cache_folder)
    try:
        drivers = cl.get_platforms()
    except cl.Error:
        raise InvalidSettings(_NO_DRIVER) from None
    devices = []
    for driver in drivers:
        try:
            handles = driver.get_devices()
            devices += [_describe(h) for h in handles if _is_usable(h)]
        except cl.Error:  # a driver whose hardware is not there
            continue
    if not devices:
        raise InvalidSettings(_NO_DRIVER)
    return sorted(devices, key=_promise, reverse=True)


def _import_pyopencl(cache_folder: Path) -> Any:
    # It opens a cache of its own as it is imported, in a folder that may not be writable.
    usual = os.environ.get("XDG_CACHE_HOME")
    os.environ["XDG_CACHE_HOME"] = str(cache_folder)
    try:
        import pyopencl.invoker
    except (ImportError, OSError) as error:
        raise InvalidSettings(f"pyopencl cannot be loaded ({error}); install it again") from None
    finally:
        del os.environ["XDG_CACHE_HOME"]
        os.environ.update({} if usual is None else {"XDG_CACHE_HOME": usual})
    return pyopencl


def _is_usable(handle: Any) -> bool:
    import pyopencl as cl

    is_old = handle.version.startswith(("OpenCL 1.0", "OpenCL 1.1"))
    is_processor = handle.type & (cl.device_type.CPU | cl.device_type.GPU)
    return bool(is_processor and handle.available and handle.compiler_available and not is_old)


def _promise(device: Device) -> tuple[bool, bool, int]:
    own_bytes = 0 if device.in_main_memory else device.memory_bytes
    return device.is_gpu, device.has_avx2, own_bytes


def _describe(handle: Any) -> Device:
    import pyopencl as cl

    is_cpu = bool(handle.type & cl.device_type.CPU)
    is_pocl = handle.platform.name == "Portable Computing Language"
    # PoCL claims eight lanes for plain AVX too.
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    features = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    has_avx2 = bool({"AVX2", "X86_V3"} & features)
    memory_bytes = handle.global_mem_size
    if is_cpu and is_pocl:
        # It claims a part of main memory, and holds no one to that. The core knows what is free.
        memory_bytes = max(memory_bytes, psutil.virtual_memory().total * 10 // 9)
    return Device(
        name=handle.name.strip(),
        driver=" ".join(handle.platform.version.split()),
        is_gpu=not is_cpu,
        memory_bytes=memory_bytes,
        in_main_memory=is_cpu or bool(handle.host_unified_memory),
        buffer_bytes=handle.max_mem_alloc_size,
        units=handle.max_compute_units,
        team=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        local_bytes=handle.local_mem_size,
        is_pocl=is_pocl,
        has_avx2=is_cpu and is_pocl and has_avx2 and handle.native_vector_width_int >= 8,
        has_vnni=is_cpu and "AVX512_ICL" in features,  # numpy's group that includes VNNI
        handle=handle,
    )
