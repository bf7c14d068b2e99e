"""Finds the GPUs without loading any driver's library."""

import re
from collections.abc import Iterator
from typing import Literal

from booster_core._contracts.backend_setup import Gpu

from .host import Host

_VENDORS: dict[str, Literal["nvidia", "amd", "intel"]] = {
    "10de": "nvidia",
    "1002": "amd",
    "8086": "intel",
}
_ADAPTERS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
# An integrated GPU reports the slice of main memory that the firmware set aside for it.
_MOST_SET_ASIDE_BYTES = 2 << 30


def find_gpus(host: Host) -> tuple[Gpu, ...]:
    """Of Linux or Windows, the usable ones with memory of their own first."""
    nvidia = list(_from_nvidia_smi(host))
    listed = _from_registry(host) if host.system == "win32" else _from_sysfs(host)
    found = [*nvidia, *(gpu for gpu in listed if not (nvidia and gpu.vendor == "nvidia"))]
    # NVIDIA's keep their order, which is that of their numbers.
    return tuple(sorted(found, key=lambda gpu: (gpu.driver is None, gpu.shares_memory)))


def _from_nvidia_smi(host: Host) -> Iterator[Gpu]:
    """Windows and WSL share one driver, so this tool gives both the same answer."""
    # WSL leaves its folder off the PATH under sudo, ssh and systemd.
    tool = host.find("nvidia-smi", "/usr/lib/wsl/lib/nvidia-smi")
    if not tool:
        return
    query = "--query-gpu=index,uuid,memory.total,memory.free,driver_version,{}name"
    form = "--format=csv,noheader,nounits"
    fields = 7
    if not (output := host.run(tool, query.format("compute_cap,"), form)):
        fields, output = 6, host.run(tool, query.format(""), form)  # a driver older than 510
    rows = [[cell.strip() for cell in line.split(",", fields - 1)] for line in output.splitlines()]
    rows = [row for row in rows if len(row) == fields]
    for _, _, total, free, driver, *capability, name in _visible(host, rows):
        version = re.fullmatch(r"(\d+)\.(\d+)", "".join(capability))
        yield Gpu(
            vendor="nvidia",
            name=name,
            memory_bytes=_number(total, 1 << 20),
            free_bytes=_number(free, 1 << 20),
            driver=driver,
            compute_capability=(int(version[1]), int(version[2])) if version else None,
        )


def _visible(host: Host, rows: list[list[str]]) -> Iterator[list[str]]:
    """nvidia-smi ignores the variable that CUDA obeys. Its list ends at a name that is unknown."""
    chosen = host.environment.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or chosen.startswith("MIG-"):
        yield from rows
        return
    for name in dict.fromkeys(map(str.strip, chosen.split(","))):
        named = [r for r in rows if r[0] == name or (name[:4] == "GPU-" and r[1].startswith(name))]
        if not named:
            return
        yield named[0]


def _from_sysfs(host: Host) -> Iterator[Gpu]:
    for kind in host.glob("sys/bus/pci/devices/*/class"):
        card = kind.parent
        if not host.read(kind).startswith("0x03"):
            continue
        if not (vendor := _VENDORS.get(host.read(card / "vendor").removeprefix("0x"))):
            continue
        # A container sees all of its host's cards here, but has nodes only for those it may use.
        nodes = host.glob(f"sys/bus/pci/devices/{card.name}/drm/renderD*")
        usable = vendor != "nvidia" and any(host.glob(f"dev/dri/{node.name}") for node in nodes)
        driver = re.search(r"^DRIVER=(.*)", host.read(card / "uevent"), re.MULTILINE)
        total = _number(host.read(card / "mem_info_vram_total")) if usable else None
        used = _number(host.read(card / "mem_info_vram_used"))
        model = host.read(card / "device").removeprefix("0x")
        is_small = total is not None and total <= _MOST_SET_ASIDE_BYTES
        yield Gpu(
            vendor=vendor,
            name=host.read(card / "product_name") or f"{vendor.upper()} GPU {model}",
            memory_bytes=total,
            free_bytes=None if total is None or used is None else total - used,
            shares_memory=card.name.endswith(":00:02.0") if vendor == "intel" else is_small,
            driver=driver[1] if driver and usable else None,
        )


def _from_registry(host: Host) -> Iterator[Gpu]:
    """CIM's AdapterRAM stops at 4 GB, and asking takes a second."""
    for number in range(16):
        values = host.registry(rf"{_ADAPTERS}\{number:04}")
        maker = re.search(r"ven_(\w{4})", str(values.get("MatchingDeviceId")).lower())
        if not (vendor := _VENDORS.get(maker[1]) if maker else None):
            continue
        size = values.get("HardwareInformation.qwMemorySize")
        size = size or values.get("HardwareInformation.MemorySize")
        if isinstance(size, bytes):
            size = int.from_bytes(size, "little")
        # A card that nvidia-smi does not list is of no use to CUDA, as on Linux.
        usable = vendor != "nvidia"
        total = size if usable and isinstance(size, int) else None
        yield Gpu(
            vendor=vendor,
            name=str(values.get("DriverDesc", f"{vendor.upper()} GPU")),
            memory_bytes=total,
            shares_memory=usable and (total or 0) <= _MOST_SET_ASIDE_BYTES,
            driver=str(values.get("DriverVersion", "unknown")) if usable else None,
        )


def _number(text: str, unit: int = 1) -> int | None:
    return int(text) * unit if text.isdecimal() else None
