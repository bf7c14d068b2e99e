"""Finds the GPUs of a Linux or Windows machine, without loading any driver's library."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from booster_core import Gpu

from .host import Host, read_number
from .machine import APU_TARGETS, STRIX_HALO, AmdGpu

_VENDORS: dict[str, Literal["nvidia", "amd", "intel"]] = {
    "10de": "nvidia",
    "1002": "amd",
    "8086": "intel",
}
_NVIDIA_FIELDS = ("index", "uuid", "memory.total", "memory.free", "driver_version")
_ADAPTERS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
# An integrated GPU reports the slice of main memory that the firmware set aside for it.
_MAX_INTEGRATED_BYTES = 2 << 30
# On Windows only its name, such as "AMD Radeon(TM) 780M", gives away an APU with a larger slice.
_APU_NAME = re.compile(r"Radeon(\(TM\))? (Graphics|Vega \d|\d{3}M|(?P<strix_halo>80\d\dS))")


def find_gpus(host: Host) -> tuple[Gpu, ...]:
    """The GPUs of a Linux or Windows machine, with the usable discrete ones first."""
    nvidia = list(_nvidia_smi_gpus(host))
    listed = _registry_gpus(host) if host.system == "win32" else sysfs_gpus(host)
    found = [*nvidia, *(gpu for gpu in listed if not (nvidia and gpu.vendor == "nvidia"))]
    # The sort is stable, so NVIDIA's GPUs stay in the order of their CUDA numbers.
    return tuple(sorted(found, key=lambda gpu: (gpu.driver is None, gpu.shares_memory)))


def _nvidia_smi_gpus(host: Host) -> Iterator[Gpu]:
    """Windows and WSL share one driver, so this tool gives both the same answer."""
    # WSL leaves its folder off the PATH under sudo, ssh and systemd.
    tool = host.find("nvidia-smi", "/usr/lib/wsl/lib/nvidia-smi")
    if not tool:
        return
    fields = [*_NVIDIA_FIELDS, "compute_cap", "name"]
    as_csv = "--format=csv,noheader,nounits"
    output = host.run(tool, f"--query-gpu={','.join(fields)}", as_csv)
    if not output:
        fields.remove("compute_cap")  # drivers older than 510 lack it
        output = host.run(tool, f"--query-gpu={','.join(fields)}", as_csv)
    # The name comes last, as it may contain commas.
    lines = [line.split(",", len(fields) - 1) for line in output.splitlines()]
    rows = [[cell.strip() for cell in cells] for cells in lines if len(cells) == len(fields)]
    for _, _, total, free, driver, *capability, name in _visible_to_cuda(host, rows):
        version = re.fullmatch(r"(\d+)\.(\d+)", "".join(capability))
        yield Gpu(
            vendor="nvidia",
            name=name,
            memory_bytes=read_number(total, 1 << 20),
            free_bytes=read_number(free, 1 << 20),
            driver=driver,
            compute_capability=(int(version[1]), int(version[2])) if version else None,
        )


def _visible_to_cuda(host: Host, rows: list[list[str]]) -> Iterator[list[str]]:
    """Apply CUDA_VISIBLE_DEVICES, which nvidia-smi ignores. CUDA stops at an unknown entry."""
    chosen = host.environment.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or chosen.startswith("MIG-"):
        yield from rows
        return
    for name in dict.fromkeys(map(str.strip, chosen.split(","))):
        is_uuid = name.startswith("GPU-")
        named = [row for row in rows if row[0] == name or (is_uuid and row[1].startswith(name))]
        if not named:
            return
        yield named[0]


def sysfs_gpus(host: Host) -> Iterator[Gpu]:
    for kind in host.glob("sys/bus/pci/devices/*/class"):
        card = kind.parent
        vendor = _VENDORS.get(host.read(card / "vendor").removeprefix("0x"))
        if not vendor or not host.read(kind).startswith("0x03"):  # the PCI class of displays
            continue
        # A container sees all of its host's cards here, but has nodes only for those it may use.
        nodes = host.glob(f"sys/bus/pci/devices/{card.name}/drm/renderD*")
        node = next((node.name for node in nodes if host.glob(f"dev/dri/{node.name}")), None)
        module = re.search(r"^DRIVER=(.*)", host.read(card / "uevent"), re.MULTILINE)
        driver = module[1] if module and node else None
        if vendor == "nvidia":
            driver = _nvidia_release(host) if module and module[1] == "nvidia" else None
        model = host.read(card / "device").removeprefix("0x")
        name = host.read(card / "product_name") or f"{vendor.upper()} GPU {model}"
        if vendor == "amd" and node:
            yield _amd_gpu(host, card, name, driver, _gfx_target(host, node))
        else:
            is_integrated = vendor == "intel" and card.name.endswith(":00:02.0")
            yield Gpu(
                vendor=vendor,
                name=name,
                memory_bytes=None,
                shares_memory=is_integrated,
                driver=driver,
            )


def _nvidia_release(host: Host) -> str | None:
    """The driver's version, where nvidia-smi is not installed or did not answer in time."""
    if "CUDA_VISIBLE_DEVICES" in host.environment or not host.glob("dev/nvidia[0-9]*"):
        return None
    return host.read("sys/module/nvidia/version") or None


def _amd_gpu(host: Host, card: Path, name: str, driver: str | None, target: str | None) -> Gpu:
    """An APU has two pools, and the kernel gives compute work the larger.

    Its VRAM is set aside by the firmware, so the system does not count it as main memory. Its GTT
    is the part of main memory that it may borrow.
    """
    vram = read_number(host.read(card / "mem_info_vram_total"))
    gtt = read_number(host.read(card / "mem_info_gtt_total"))
    is_small = vram is not None and vram <= _MAX_INTEGRATED_BYTES
    is_apu = target in APU_TARGETS if target else is_small
    uses_gtt = is_apu and (gtt or 0) > (vram or 0)
    total = gtt if uses_gtt else vram
    used = read_number(host.read(card / f"mem_info_{'gtt' if uses_gtt else 'vram'}_used"))
    return AmdGpu(
        vendor="amd",
        name=name,
        memory_bytes=total,
        free_bytes=None if total is None or used is None else total - used,
        shares_memory=uses_gtt or (is_apu and is_small),
        driver=driver,
        gfx_target=target,
    )


def _gfx_target(host: Host, render_node: str) -> str | None:
    """Read the topology of KFD, the kernel's compute driver. It writes gfx90a as 90010."""
    for path in host.glob("sys/class/kfd/kfd/topology/nodes/*/properties"):
        values = dict(re.findall(r"^(\w+) (\d+)$", host.read(path), re.MULTILINE))
        version = int(values.get("gfx_target_version", 0))
        if version and render_node == f"renderD{values.get('drm_render_minor')}":
            return gfx_name(version // 10000, version // 100 % 100, version % 100)
    return None


def gfx_name(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def _registry_gpus(host: Host) -> Iterator[Gpu]:
    """Read the registry, since a CIM query takes a second and its AdapterRAM stops at 4 GB."""
    for number in range(16):
        values = host.registry(rf"{_ADAPTERS}\{number:04}")
        maker = re.search(r"ven_(\w{4})", str(values.get("MatchingDeviceId")).lower())
        vendor = _VENDORS.get(maker[1]) if maker else None
        if not vendor:
            continue
        size = values.get("HardwareInformation.qwMemorySize")
        size = size or values.get("HardwareInformation.MemorySize")
        if isinstance(size, bytes):
            size = int.from_bytes(size, "little")
        # A card that nvidia-smi does not list is of no use to CUDA, as on Linux.
        usable = vendor != "nvidia"
        total = size if usable and isinstance(size, int) else None
        name = str(values.get("DriverDesc", f"{vendor.upper()} GPU"))
        driver = str(values.get("DriverVersion", "unknown")) if usable else None
        if apu := _APU_NAME.search(name):
            yield _windows_apu(host, name, driver, total or 0, bool(apu["strix_halo"]))
            continue
        is_small = usable and (total or 0) <= _MAX_INTEGRATED_BYTES
        yield Gpu(
            vendor=vendor, name=name, memory_bytes=total, shares_memory=is_small, driver=driver
        )


def _windows_apu(host: Host, name: str, driver: str | None, vram: int, is_strix_halo: bool) -> Gpu:
    """As on Linux the larger pool counts. Windows lends a GPU half of main memory by default."""
    lent = host.memory_bytes()[0] // 2
    return AmdGpu(
        vendor="amd",
        name=name,
        memory_bytes=max(vram, lent),
        shares_memory=lent > vram,
        driver=driver,
        gfx_target=STRIX_HALO if is_strix_halo else None,
    )
