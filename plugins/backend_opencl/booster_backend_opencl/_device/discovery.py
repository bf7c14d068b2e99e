"""Finds the OpenCL devices."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from booster_core import InvalidSettings

_NO_DRIVER = (
    "no OpenCL driver was found; install your GPU maker's, or for the CPU run: "
    'pip install "pyopencl[pocl]" (or your system\'s PoCL package, such as pocl-opencl-icd)'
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
    has_avx2: bool = False
    """And a compiler that offers it."""
    handle: Any = None


def find_devices(threads: int, cache_folder: Path) -> list[Device]:
    """All of them, the most promising first. Raises InvalidSettings if there is none."""
    # PoCL reads these once, when it loads.
    for name, value in {
        "POCL_MAX_PTHREAD_COUNT": str(threads),
        "POCL_CPU_MAX_CU_COUNT": str(threads),  # its name since version 4
        "POCL_SIGFPE_HANDLER": "0",
    }.items():
        os.environ.setdefault(name, value)
    os.environ.setdefault("POCL_CACHE_DIR", str(cache_folder))
    try:
        import pyopencl as cl
    except (ImportError, OSError) as error:
        raise InvalidSettings(f"pyopencl cannot be loaded ({error}); install it again") from None
    try:
        drivers = cl.get_platforms()
    except cl.Error:
        raise InvalidSettings(_NO_DRIVER) from None
    devices = []
    for driver in drivers:
        try:
            handles = driver.get_devices()
            devices += [_describe(h) for h in handles if h.available and h.compiler_available]
        except cl.Error:  # a driver whose hardware is not there
            continue
    if not devices:
        raise InvalidSettings(_NO_DRIVER)
    return sorted(devices, key=_promise, reverse=True)


def _promise(device: Device) -> tuple[bool, bool, int, bool]:
    own_bytes = 0 if device.in_main_memory else device.memory_bytes
    # The PoCL wheel compiles for the processor at hand; a distribution's, for an older one.
    tuned = "haswell" not in device.name
    return device.is_gpu, device.has_avx2, own_bytes, tuned


def _describe(handle: Any) -> Device:
    import pyopencl as cl

    is_cpu = bool(handle.type & cl.device_type.CPU)
    is_pocl = handle.platform.name == "Portable Computing Language"
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return Device(
        name=handle.name.strip(),
        driver=" ".join(handle.platform.version.split()),
        is_gpu=not is_cpu,
        memory_bytes=handle.global_mem_size,
        in_main_memory=is_cpu or bool(handle.host_unified_memory),
        buffer_bytes=handle.max_mem_alloc_size,
        units=handle.max_compute_units,
        team=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        local_bytes=handle.local_mem_size,
        has_avx2=is_cpu and is_pocl and is_x86 and handle.native_vector_width_int >= 8,
        handle=handle,
    )
