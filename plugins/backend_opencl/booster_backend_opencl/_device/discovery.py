"""Finds the CPU and the OpenCL devices, and decides which of them run a model."""

import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil

from booster_core import Gpu, InvalidSettings

from .._native.compiler import host_macros
from .._native.instruction_sets import InstructionSet, supported_sets
from .._options import Kernels
from .environment import name_nvidia_driver

logger = logging.getLogger(__name__)

_NO_DRIVER = (
    "the gpu kernels need an OpenCL 1.2 driver, and none was found; install your GPU maker's, or "
    "to run them on the CPU your system's PoCL package, such as pocl-opencl-icd"
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Device:
    """The CPU, or an OpenCL device with the limits that its driver reports."""

    name: str
    driver: str
    is_gpu: bool
    memory_bytes: int
    in_main_memory: bool = False
    max_buffer_bytes: int = 1 << 62
    compute_units: int = 1
    max_work_group_size: int = 1
    local_bytes: int = 0
    instruction_sets: tuple[InstructionSet, ...] = ()
    """For the CPU: those that it has and that have kernels, the best first."""
    has_khr_dot: bool = False
    """Whether it has the standard integer dot product, which needs OpenCL C 3.0."""
    nvidia_sm: int = 0
    """For an NVIDIA GPU: its compute capability, such as 86."""
    driver_version: str = ""
    handle: Any = None

    def as_gpu(self) -> Gpu:
        """Describe the device to the core's memory estimate, even if it is a CPU."""
        return Gpu(
            vendor="other",
            name=self.name,
            memory_bytes=self.memory_bytes,
            shares_memory=self.in_main_memory,
            driver=self.driver_version or None,
        )


def find_devices(threads: int, cache_folder: Path, kernels: Kernels | None = None) -> list[Device]:
    """Return the usable devices, best first.

    The CPU needs no driver, except to run the GPU's kernels. It is listed once for each of its
    OpenCL devices, if it has any, so that a model can be split among them.
    """
    found = _opencl_devices(threads, cache_folder)
    if kernels == "gpu":
        if not found:
            raise InvalidSettings(_NO_DRIVER)
        return found
    gpus = [device for device in found if device.is_gpu]
    try:
        cpu = _host_cpu()
    except InvalidSettings as error:
        if not gpus:
            raise
        logger.warning("only GPUs can be used, as %s", error.cause)
        return gpus
    cpus = [replace(cpu, driver=each.driver) for each in found if not each.is_gpu]
    return gpus + (cpus or [cpu])


def driver_errors() -> tuple[type[Exception], ...]:
    """The exceptions that an OpenCL driver may raise, if one has been looked for."""
    return (sys.modules["pyopencl"].Error,) if "pyopencl" in sys.modules else ()


def _host_cpu() -> Device:
    return Device(
        name="CPU",
        driver="",
        is_gpu=False,
        # A tenth of a device's memory counts as taken. The core knows what is really free.
        memory_bytes=psutil.virtual_memory().total * 10 // 9,
        in_main_memory=True,
        instruction_sets=tuple(supported_sets(host_macros())),
    )


def _opencl_devices(threads: int, cache_folder: Path) -> list[Device]:
    # PoCL reads these variables once, when it loads. Values that the user has set are kept.
    os.environ.setdefault("POCL_MAX_PTHREAD_COUNT", str(threads))
    os.environ.setdefault("POCL_CPU_MAX_CU_COUNT", str(threads))  # the same, since PoCL 4
    os.environ.setdefault("POCL_SIGFPE_HANDLER", "0")
    os.environ.setdefault("POCL_CACHE_DIR", str(cache_folder))
    name_nvidia_driver()
    try:
        cl = _import_pyopencl(cache_folder)
    except (ImportError, OSError) as error:
        if find_spec("pyopencl"):  # it is not installed where it has no wheel
            logger.warning("no GPU can be used, as pyopencl cannot be loaded (%s)", error)
        return []
    try:
        drivers = cl.get_platforms()
    except cl.Error:
        return []
    devices = []
    for driver in drivers:
        try:
            handles = driver.get_devices()
            devices += [_describe(cl, handle) for handle in handles if _is_usable(cl, handle)]
        except cl.Error:  # a driver whose hardware is not there
            continue
    return sorted(devices, key=_preference, reverse=True)


def _import_pyopencl(cache_folder: Path) -> Any:
    # On import, pyopencl opens a cache under XDG_CACHE_HOME, a folder that may not be writable.
    usual = os.environ.get("XDG_CACHE_HOME")
    os.environ["XDG_CACHE_HOME"] = str(cache_folder)
    try:
        import pyopencl.invoker
    finally:
        if usual is None:
            del os.environ["XDG_CACHE_HOME"]
        else:
            os.environ["XDG_CACHE_HOME"] = usual
    return pyopencl


def _is_usable(cl: Any, handle: Any) -> bool:
    is_old = handle.version.startswith(("OpenCL 1.0", "OpenCL 1.1"))
    is_processor = handle.type & (cl.device_type.CPU | cl.device_type.GPU)
    return bool(is_processor and handle.available and handle.compiler_available and not is_old)


def _preference(device: Device) -> tuple[bool, int]:
    dedicated_bytes = 0 if device.in_main_memory else device.memory_bytes
    return device.is_gpu, dedicated_bytes


def _describe(cl: Any, handle: Any) -> Device:
    is_cpu = bool(handle.type & cl.device_type.CPU)
    is_pocl = handle.platform.name == "Portable Computing Language"
    nvidia_sm = 0
    if "cl_nv_device_attribute_query" in handle.extensions and not is_pocl:
        nvidia_sm = 10 * handle.compute_capability_major_nv + handle.compute_capability_minor_nv
    return Device(
        name=handle.name.strip(),
        driver=" ".join(handle.platform.version.split()),
        is_gpu=not is_cpu,
        memory_bytes=handle.global_mem_size,
        in_main_memory=is_cpu or bool(handle.host_unified_memory),
        max_buffer_bytes=handle.max_mem_alloc_size,
        compute_units=handle.max_compute_units,
        max_work_group_size=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        local_bytes=handle.local_mem_size,
        has_khr_dot="cl_khr_integer_dot_product" in handle.extensions.split(),
        nvidia_sm=nvidia_sm,
        driver_version=handle.driver_version,
        handle=handle,
    )


def usable_gpus(devices: Sequence[Device], numbers: Sequence[int] | None) -> list[Device]:
    """The GPUs that `numbers` names. By default, the best GPU and others with its driver and kind
    of memory, because a card with two drivers is listed twice."""
    if numbers:
        return [devices[n] for n in numbers if n < len(devices) and devices[n].is_gpu]
    gpus = [device for device in devices if device.is_gpu]
    kinds = {gpu: (gpu.driver, gpu.in_main_memory) for gpu in gpus}
    return [gpu for gpu in gpus if kinds[gpu] == kinds[gpus[0]]]


def layer_devices(devices: Sequence[Device], owners: Sequence[int | None]) -> list[Device]:
    """The device of each layer. `owners` has its index in `usable_gpus`, or None for the CPU."""
    gpus = usable_gpus(devices, None)
    cpus = [device for device in devices if not device.is_gpu]
    if None in owners and not cpus:
        raise InvalidSettings(
            "the model is too large for the GPU, and the CPU cannot run these kernels; use a "
            "smaller model or context, or run: booster install llamacpp"
        )
    return [cpus[0] if owner is None else gpus[owner] for owner in owners]


def choose_devices(
    devices: Sequence[Device], percents: Sequence[float] | None, numbers: Sequence[int] | None
) -> dict[Device, float]:
    """Return each device's percent of the model, from the settings `gpus` and `devices`.

    `percents` go to the devices in `numbers`, or else to the GPUs, and the CPU gets the rest. With
    no GPU, several percents may go to as many CPU devices.
    """
    listing = "; ".join(f"{number}: {device.name}" for number, device in enumerate(devices))
    cpus = [device for device in devices if not device.is_gpu]
    cpus = [device for device in cpus if device.driver == cpus[0].driver]
    gpus = [device for device in devices if device.is_gpu]
    if numbers:
        if max(numbers) >= len(devices) or len(set(numbers)) < len(numbers):
            raise InvalidSettings(f"devices must be different numbers from this list: {listing}")
        chosen = [devices[number] for number in numbers]
        if percents is None or not any(percents):
            if percents is not None and any(device.is_gpu for device in chosen):
                raise InvalidSettings("devices names a GPU, but gpus gives none a share")
            return dict.fromkeys(chosen, 100 / len(chosen))
    elif percents is None:
        return {devices[0]: 100}
    elif not gpus and (len(percents) == 1 or any(percents[len(cpus) :])):
        if any(percents):
            logger.warning("running on the CPU: there is no GPU, or no OpenCL driver for it")
        return {cpus[0]: 100}
    else:
        chosen = gpus or cpus
    if any(percents[len(chosen) :]):
        raise InvalidSettings(
            f"gpus has {len(percents)} shares, for {len(chosen)} device(s); there are {listing}"
        )
    shares = {device: share for device, share in zip(chosen, percents, strict=False) if share}
    rest = 100 - sum(percents)
    if rest > 1:  # 33,33,33 counts as the whole model
        if not cpus:
            raise InvalidSettings(
                f"gpus leaves {rest:g}% of the model to the CPU, which cannot run these kernels; "
                "give it all to GPUs, or use --backend llamacpp"
            )
        shares[cpus[0]] = shares.get(cpus[0], 0) + rest
    return shares
