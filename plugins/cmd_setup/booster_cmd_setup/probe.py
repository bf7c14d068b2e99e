"""Finds out what this machine has, without loading any GPU driver's library.

`probe` describes the hardware. `find_toolchain` is separate because it is slower, and only
installing needs it. Both reach the system only through a Host, so tests can describe another.
"""

import os
import re
import shlex
from dataclasses import replace

from booster_core import Gpu
from booster_core._system.resources import free_memory_bytes, memory_limit_bytes, usable_cores

from .gpu_probe import find_gpus, gfx_name, sysfs_gpus
from .host import Host, read_number
from .machine import AmdGpu, Machine, Toolchain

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
        gpus=find_gpus(host),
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
    raised = read_number(values.get("iogpu.wired_limit_mb", ""), 1 << 20)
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
        gpus=find_gpus(host),
    )


def _architecture(name: str) -> str:
    return _ARCHITECTURES.get(name.lower(), name.lower())


def _features(flags: str) -> frozenset[str]:
    return frozenset(_FEATURES[flag] for flag in flags.lower().split() if flag in _FEATURES)


def _pairs(text: str) -> dict[str, str]:
    return dict(re.findall(r"^(.+?)[ \t]*:[ \t]*(.*?)[ \t]*$", text, re.MULTILINE))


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
        hip_targets=_hip_targets(host, rocm),
        vulkan_loader="libvulkan.so.1" in libraries or "vulkan-1.dll" in libraries,
        shader_compiler=host.find("glslc", f"{vulkan}/bin/glslc"),
        # On Linux these are packaged apart, and a container gets only those that it asks for.
        nvidia_vulkan=host.system == "win32" or "libGLX_nvidia.so" in libraries,
        nvidia_opencl=host.system == "win32" or "libnvidia-opencl.so" in libraries,
    )


def _hip_targets(host: Host, rocm: str) -> frozenset[str]:
    if host.system == "linux" and not host.glob("dev/kfd"):  # as in a container without that device
        return frozenset()
    if host.system == "win32":
        tool = host.find(f"{rocm}/bin/hipInfo.exe")
        return frozenset(re.findall(r"gcnArchName:\s*(gfx\w+)", host.run(tool) if tool else ""))
    # This variable has ROCm treat every GPU as a similar one.
    override = host.environment.get("HSA_OVERRIDE_GFX_VERSION", "")
    if version := re.fullmatch(r"(\d{1,2})\.(\d{1,2})\.(\d{1,2})", override):
        return frozenset({gfx_name(*map(int, version.groups()))})
    found = (gpu.gfx_target for gpu in sysfs_gpus(host) if isinstance(gpu, AmdGpu))
    return frozenset(filter(None, found))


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
