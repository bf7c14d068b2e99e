"""Finds out what this machine has, without loading any GPU driver's library.

`probe` describes the hardware. `find_toolchain` is separate because it is slower, and only
installing needs it. Both reach the system only through a Host, so tests can describe another.
"""

import contextlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

import psutil

from booster_core import Gpu
from booster_core._system.resources import free_memory_bytes, memory_limit_bytes, usable_cores

from .machine import Machine, Toolchain

_ARCHITECTURES = {"amd64": "x86_64", "aarch64": "arm64", "win32": "x86", "i686": "x86"}
# The CPU features that affect a build of llama.cpp, under one name on every system.
_FEATURES = {
    **{name: name for name in ("sse4_2", "avx", "avx2", "fma", "f16c", "bmi2", "avx512f")},
    **{"sse4.2": "sse4_2", "avx1.0": "avx", "asimd": "neon", "asimddp": "dotprod"},
    "amx_int8": "amx",
}
# By Windows' feature numbers. It has none for FMA, F16C or BMI2, which every CPU with AVX2 has.
_WINDOWS_FEATURES = {
    19: "neon",
    38: "sse4_2",
    39: "avx",
    40: "avx2 fma f16c bmi2",
    41: "avx512f",
    43: "dotprod",
}
_SYSCTL = ("hw.optional", "machdep.cpu", "sysctl.proc_translated", "iogpu.wired_limit_mb")
_VENDORS: dict[str, Literal["nvidia", "amd", "intel"]] = {
    "10de": "nvidia",
    "1002": "amd",
    "8086": "intel",
}
_NVIDIA_FIELDS = ("index", "uuid", "memory.total", "memory.free", "driver_version")
_ADAPTERS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
# An integrated GPU reports the slice of main memory that the firmware set aside for it.
_MAX_INTEGRATED_BYTES = 2 << 30
_TIMEOUT_S = 5.0  # nvidia-smi takes a second or two to wake a sleeping card


class Host:
    """The operating system. No method raises or hangs: an unknown answer is an empty one."""

    def __init__(self) -> None:
        self.system: str = sys.platform
        self.root = Path("/")
        self.environment: Mapping[str, str] = os.environ
        self.python_architecture = platform.machine()
        if self.system == "win32":  # there, the above may name the hardware under an emulator
            self.python_architecture = sysconfig.get_platform().removeprefix("win-")

    def memory_bytes(self) -> tuple[int, int]:
        """The total and the free memory, ignoring any container's limit."""
        try:
            memory = psutil.virtual_memory()
        except (OSError, psutil.Error):
            return 0, 0
        return memory.total, memory.available

    def read(self, path: str | Path) -> str:
        try:
            return (self.root / path).read_text(errors="replace").strip()
        except OSError:
            return ""

    def glob(self, pattern: str) -> list[Path]:
        try:
            return sorted(self.root.glob(pattern))
        except OSError:
            return []

    def names(self, folder: str) -> list[str]:
        try:
            return [path.name for path in (self.root / folder).iterdir()]
        except OSError:
            return []

    def find(self, *names: str) -> str | None:
        """The path of the first of these programs that exists."""
        return next((path for path in map(shutil.which, names) if path), None)

    def run(self, *command: str, timeout_s: float = _TIMEOUT_S) -> str:
        """The output of a command, if it succeeds."""
        # A file, not a pipe: a program stuck in a driver survives being killed, and holds it open.
        with contextlib.suppress(OSError), tempfile.TemporaryFile() as output:
            nothing = subprocess.DEVNULL
            child = subprocess.Popen(command, stdin=nothing, stdout=output, stderr=nothing)
            try:
                if child.wait(timeout_s) == 0:
                    output.seek(0)
                    return output.read().decode(errors="replace")
            except subprocess.TimeoutExpired:
                child.kill()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(1)
        return ""

    def registry(self, key: str) -> dict[str, object]:
        """The values of a key under Windows' HKEY_LOCAL_MACHINE."""
        if sys.platform == "win32":
            import winreg

            with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as at:
                count = winreg.QueryInfoKey(at)[1]
                return dict(winreg.EnumValue(at, n)[:2] for n in range(count))
        return {}

    def has_processor_feature(self, number: int) -> bool:
        """Windows' IsProcessorFeaturePresent."""
        if sys.platform == "win32":
            import ctypes

            return bool(ctypes.windll.kernel32.IsProcessorFeaturePresent(number))
        return False


def probe(host: Host | None = None) -> Machine:
    """Describe the hardware, in milliseconds plus the time of any `nvidia-smi`. Never raises."""
    host = host or Host()
    memory_bytes, free_bytes = host.memory_bytes()
    architecture = _architecture(host.python_architecture)
    machine = Machine(
        os="other",
        architecture=architecture,
        cores=os.cpu_count() or 1,
        memory_bytes=memory_bytes,
        free_bytes=free_bytes,
    )
    try:
        machine = replace(machine, cores=usable_cores(host.root))
        by_system = {"linux": _linux, "darwin": _macos, "win32": _windows}
        if host.system in by_system:
            machine = by_system[host.system](host, machine)
    except (OSError, ValueError):  # a sandbox that imitates /proc badly
        machine = replace(machine, os="linux" if host.system == "linux" else "other")
    if machine.architecture != architecture:
        machine = replace(machine, emulated_python=architecture)
    return machine


def _linux(host: Host, machine: Machine) -> Machine:
    cpu = _pairs(host.read("proc/cpuinfo").partition("\n\n")[0])
    limit = memory_limit_bytes(host.root)
    if limit is not None and limit < machine.memory_bytes:
        free_bytes = min(machine.free_bytes, free_memory_bytes(host.root))
        machine = replace(machine, memory_bytes=limit, free_bytes=free_bytes, memory_limited=True)
    return replace(
        machine,
        os="linux",
        wsl="microsoft" in host.read("proc/sys/kernel/osrelease").lower(),
        cpu_name=cpu.get("model name", ""),
        cpu_features=_features(cpu.get("flags") or cpu.get("Features", "")),
        gpus=_find_gpus(host),
    )


def _macos(host: Host, machine: Machine) -> Machine:
    values = _pairs(host.run("/usr/sbin/sysctl", "-i", *_SYSCTL))
    name = values.get("machdep.cpu.brand_string", "")
    machine = replace(machine, os="macos", cpu_name=name)
    if machine.architecture != "arm64" and values.get("sysctl.proc_translated") != "1":
        flags = (values.get(f"machdep.cpu.{key}", "") for key in ("features", "leaf7_features"))
        return replace(machine, cpu_features=_features(" ".join(flags)))
    # Metal's recommendedMaxWorkingSetSize, unless the user has raised it.
    total = machine.memory_bytes
    usual = total * 3 // 4 if total > 32 << 30 else total * 2 // 3
    raised = _number(values.get("iogpu.wired_limit_mb", ""), 1 << 20)
    gpu = Gpu(
        vendor="apple",
        name=name or "Apple GPU",
        memory_bytes=raised or usual,
        shares_memory=True,
        driver="Metal",
    )
    features = frozenset({"neon", "dotprod"})
    return replace(machine, architecture="arm64", cpu_features=features, gpus=(gpu,))


def _windows(host: Host, machine: Machine) -> Machine:
    # A process's own copy of this variable names the architecture that it is emulated as.
    system = host.registry(r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment")
    cpu = host.registry(r"HARDWARE\DESCRIPTION\System\CentralProcessor\0")
    present = (names for n, names in _WINDOWS_FEATURES.items() if host.has_processor_feature(n))
    return replace(
        machine,
        os="windows",
        architecture=_architecture(str(system.get("PROCESSOR_ARCHITECTURE", machine.architecture))),
        cpu_name=str(cpu.get("ProcessorNameString", "")).strip(),
        cpu_features=frozenset(" ".join(present).split()),
        gpus=_find_gpus(host),
    )


def _architecture(name: str) -> str:
    return _ARCHITECTURES.get(name.lower(), name.lower())


def _features(flags: str) -> frozenset[str]:
    return frozenset(_FEATURES[flag] for flag in flags.lower().split() if flag in _FEATURES)


def _pairs(text: str) -> dict[str, str]:
    return dict(re.findall(r"^(.+?)[ \t]*:[ \t]*(.*?)[ \t]*$", text, re.MULTILINE))


def _find_gpus(host: Host) -> tuple[Gpu, ...]:
    """The GPUs of a Linux or Windows machine, with the usable discrete ones first."""
    nvidia = list(_nvidia_smi_gpus(host))
    listed = _registry_gpus(host) if host.system == "win32" else _sysfs_gpus(host)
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
            memory_bytes=_number(total, 1 << 20),
            free_bytes=_number(free, 1 << 20),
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


def _sysfs_gpus(host: Host) -> Iterator[Gpu]:
    for kind in host.glob("sys/bus/pci/devices/*/class"):
        card = kind.parent
        vendor = _VENDORS.get(host.read(card / "vendor").removeprefix("0x"))
        if not vendor or not host.read(kind).startswith("0x03"):  # the PCI class of displays
            continue
        # A container sees all of its host's cards here, but has nodes only for those it may use.
        nodes = host.glob(f"sys/bus/pci/devices/{card.name}/drm/renderD*")
        usable = vendor != "nvidia" and any(host.glob(f"dev/dri/{node.name}") for node in nodes)
        driver = re.search(r"^DRIVER=(.*)", host.read(card / "uevent"), re.MULTILINE)
        total = _number(host.read(card / "mem_info_vram_total")) if usable else None
        used = _number(host.read(card / "mem_info_vram_used"))
        model = host.read(card / "device").removeprefix("0x")
        is_small = total is not None and total <= _MAX_INTEGRATED_BYTES
        yield Gpu(
            vendor=vendor,
            name=host.read(card / "product_name") or f"{vendor.upper()} GPU {model}",
            memory_bytes=total,
            free_bytes=None if total is None or used is None else total - used,
            shares_memory=card.name.endswith(":00:02.0") if vendor == "intel" else is_small,
            driver=driver[1] if driver and usable else None,
        )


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
        yield Gpu(
            vendor=vendor,
            name=str(values.get("DriverDesc", f"{vendor.upper()} GPU")),
            memory_bytes=total,
            shares_memory=usable and (total or 0) <= _MAX_INTEGRATED_BYTES,
            driver=str(values.get("DriverVersion", "unknown")) if usable else None,
        )


def _number(text: str, unit: int = 1) -> int | None:
    return int(text) * unit if text.isdecimal() else None


def find_toolchain(host: Host | None = None) -> Toolchain:
    host = host or Host()
    variables = host.environment
    cuda = variables.get("CUDA_PATH") or variables.get("CUDA_HOME") or "/usr/local/cuda"
    rocm = variables.get("ROCM_PATH") or variables.get("HIP_PATH") or "/opt/rocm"
    vulkan = variables.get("VULKAN_SDK", "/usr")
    nvcc = host.find(variables.get("CUDACXX", "nvcc"), f"{cuda}/bin/nvcc")
    release = re.search(r"release (\d+)\.(\d+)", host.run(nvcc, "--version")) if nvcc else None
    libraries = _libraries(host, cuda, rocm)

    def major_versions(name: str) -> frozenset[int]:
        return frozenset(map(int, re.findall(rf"{name}(?:\.so\.|(?:64)?_)(\d\d?)", libraries)))

    return Toolchain(
        compiler=_compiler(host),
        cuda_compiler=nvcc if release else None,
        cuda_version=(int(release[1]), int(release[2])) if release else None,
        cuda_runtimes=major_versions("cudart") & major_versions("cublas"),
        hip_compiler=host.find(f"{rocm}/llvm/bin/clang++", f"{rocm}/bin/clang++.exe"),
        hip_runtimes=major_versions("amdhip64") if "hipblas" in libraries else frozenset(),
        vulkan_loader="libvulkan.so.1" in libraries or "vulkan-1.dll" in libraries,
        shader_compiler=host.find("glslc", f"{vulkan}/bin/glslc"),
    )


def _compiler(host: Host) -> str | None:
    if named := host.environment.get("CXX", "").strip():
        try:
            return host.find(named, shlex.split(named)[0])
        except ValueError:
            return None
    if host.system == "win32":
        programs = host.environment.get("PROGRAMFILES(X86)", r"C:\Program Files (x86)")
        locator = rf"{programs}\Microsoft Visual Studio\Installer\vswhere.exe"
        wanted = ("-products", "*", "-find", r"VC\Tools\MSVC\*\bin\Host*\*\cl.exe")
        studio = host.run(locator, "-latest", *wanted).strip().splitlines()
        return studio[0] if studio else host.find("cl", "clang++", "g++")
    # Without its tools, macOS has a c++ that only opens a dialog.
    if host.system == "darwin" and not host.run("/usr/bin/xcode-select", "-p"):
        return None
    return host.find("c++", "g++", "clang++")


def _libraries(host: Host, cuda: str, rocm: str) -> str:
    """Text that holds the file name of each shared library within the loader's reach."""
    if host.system == "win32":
        system = host.environment.get("SYSTEMROOT", r"C:\Windows")
        folders = [f"{cuda}/bin", f"{rocm}/bin", f"{cuda}/bin/x64", f"{system}/System32"]
        cached = ""
    else:
        folders = host.environment.get("LD_LIBRARY_PATH", "").split(":")
        cached = host.run("/sbin/ldconfig", "-p")
    return " ".join([cached, *(name for at in folders if at for name in host.names(at))])
