"""What each of llama.cpp's accelerators needs of a machine, as a prebuilt wheel and as a build."""

from dataclasses import dataclass, field

from booster_core import Gpu

from .machine import APU_TARGETS, Machine, Toolchain

# llama-cpp-python's CUDA wheels, newest first: the major version of CUDA, the first driver that
# came with that release, and the range of compute capabilities that the wheel was built for.
_CUDA_WHEELS = {
    "cu132": (13, 595, (7, 5), (99, 0)),
    "cu130": (13, 580, (7, 5), (99, 0)),
    "cu125": (12, 555, (6, 0), (99, 0)),
    "cu124": (12, 550, (6, 0), (99, 0)),
    "cu123": (12, 545, (6, 0), (99, 0)),
    "cu122": (12, 535, (6, 0), (99, 0)),
    "cu121": (12, 530, (6, 0), (99, 0)),
    "cu118": (11, 520, (6, 0), (8, 9)),
}
_MIN_DRIVERS = {11: 450, 12: 525, 13: 580}  # by the major version of CUDA
# NVIDIA's own packages of the libraries that a CUDA 12 wheel leaves out.
_CUDA_12_PACKAGES = ("nvidia-cuda-runtime-cu12>=12.5", "nvidia-cublas-cu12>=12.5")
# The GPUs that each ROCm wheel has code for, from the workflow that builds them.
_RADEONS = {"gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1150", "gfx1151", "gfx1200", "gfx1201"}
_ROCM_WHEELS = {
    "rocm72": _RADEONS | {"gfx908", "gfx90a", "gfx942"},
    "hip-radeon": _RADEONS | {"gfx1031", "gfx1032"},
}
_NEWER_THAN_THE_WHEELS = {"gfx950"}  # the Instinct MI350 series, which ROCm itself supports


@dataclass(frozen=True, kw_only=True)
class Support:
    """How one accelerator can be had on a machine."""

    impossible: str | None = None  # why no software would make it work
    indexes: tuple[str, ...] = ()  # the indexes whose prebuilt wheels would run, best first
    flags: dict[str, str] = field(default_factory=dict)  # for CMake, in a build
    lacks: str | None = None  # what to install before a build, besides a C++ compiler
    packages: tuple[str, ...] = ()  # what pip must add for those wheels
    doubt: str | None = None  # why it is used only if the user asks for it


def find_support(accelerator: str, machine: Machine, tools: Toolchain) -> Support:
    """What an accelerator needs of this machine, as a prebuilt wheel and as a build."""
    if machine.os == "macos" and accelerator not in ("cpu", "metal"):
        return Support(impossible=f"a Mac's GPU is reached through Metal, not {accelerator}")
    by_name = {"cpu": _cpu, "cuda": _cuda, "metal": _metal, "rocm": _rocm, "vulkan": _vulkan}
    return by_name[accelerator](machine, tools)


def _is_x86_pc(machine: Machine) -> bool:
    architecture = machine.emulated_python or machine.architecture
    return machine.os in ("linux", "windows") and architecture == "x86_64"


def _cards(machine: Machine, vendor: str) -> list[Gpu]:
    return [gpu for gpu in machine.gpus if gpu.vendor == vendor and gpu.driver]


def _cpu(machine: Machine, _: Toolchain) -> Support:
    if _is_x86_pc(machine):
        suits = machine.cpu_features >= {"avx", "avx2", "fma", "f16c", "bmi2"}
    else:
        suits = (machine.os, machine.architecture) == ("linux", "arm64")
    return Support(indexes=("cpu",) if suits else ())


def _metal(machine: Machine, _: Toolchain) -> Support:
    if machine.os != "macos":
        return Support(impossible="Metal exists only on macOS")
    # The "cpu" wheel for a Mac has Metal too.
    return Support(indexes=("metal", "cpu") if machine.is_native_arm else ())


def _cuda(machine: Machine, tools: Toolchain) -> Support:
    cards = _cards(machine, "nvidia")
    if not cards:
        return Support(impossible="CUDA needs an NVIDIA GPU and its driver; nvidia-smi lists none")
    release = (cards[0].driver or "").partition(".")[0]
    driver = int(release) if release.isdecimal() else 0
    capabilities = sorted({gpu.compute_capability for gpu in cards if gpu.compute_capability})
    majors = {
        name: major
        for name, (major, first_driver, least, most) in _CUDA_WHEELS.items()
        if driver >= first_driver
        and all(least <= capability <= most for capability in capabilities)
        and _is_x86_pc(machine)
        and "avx" in machine.cpu_features
    }
    # The wheels leave CUDA's libraries out.
    indexes = tuple(name for name, major in majors.items() if major in tools.cuda_runtimes)
    flags = {}
    if capabilities:
        flags["CMAKE_CUDA_ARCHITECTURES"] = ";".join(f"{a}{b}" for a, b in capabilities)
    if tools.cuda_compiler:
        flags["CMAKE_CUDA_COMPILER"] = tools.cuda_compiler
    lacks = _missing_toolkit(tools.cuda_version, driver, capabilities)
    for_cuda_12 = tuple(name for name, major in majors.items() if major == 12)
    if lacks and not indexes and for_cuda_12 and machine.os == "linux":
        return Support(indexes=for_cuda_12, flags=flags, lacks=lacks, packages=_CUDA_12_PACKAGES)
    return Support(indexes=indexes, flags=flags, lacks=lacks)


def _missing_toolkit(
    version: tuple[int, int] | None, driver: int, capabilities: list[tuple[int, int]]
) -> str | None:
    """The CUDA toolkit to install, unless the one here suits the driver and the cards."""
    newest = max((major for major, least in _MIN_DRIVERS.items() if driver >= least), default=11)
    if capabilities and capabilities[0] < (7, 5):  # CUDA 13 dropped the cards before Turing
        newest = min(newest, 12)
    oldest = (11, 1)
    if capabilities and capabilities[-1] >= (8, 9):  # Ada, and from 10.0 on Blackwell
        oldest = (12, 8) if capabilities[-1] >= (10, 0) else (11, 8)
    if version and oldest <= version < (newest + 1, 0):
        return None
    wanted = f"NVIDIA's CUDA toolkit {newest}"
    if oldest[0] == newest and oldest[1] > 1:
        wanted += f".{oldest[1]} or a later {newest}.x"
    if version:
        return f"{wanted} ({version[0]}.{version[1]} does not suit this driver and GPU)"
    return wanted


def _rocm(machine: Machine, tools: Toolchain) -> Support:
    # WSL shows no card but NVIDIA's, so there only the trial can tell.
    if not (_cards(machine, "amd") or machine.wsl):
        return Support(impossible="ROCm needs an AMD GPU and its driver, and none was found")
    is_windows = machine.os == "windows"
    suits = _is_x86_pc(machine) and (7 in tools.hip_runtimes or (is_windows and tools.hip_runtimes))
    index = "hip-radeon" if is_windows else "rocm72"
    # llama.cpp leaves an integrated GPU alone if there is a card.
    targets = sorted(tools.hip_targets - APU_TARGETS or tools.hip_targets)
    lacking = [target for target in targets if target not in _ROCM_WHEELS[index]]
    doubt = None
    if not targets and not machine.wsl:
        doubt = "ROCm does not see it"
    elif not _NEWER_THAN_THE_WHEELS.issuperset(lacking):
        # ROCm's own BLAS library lacks most of these too, so a build may not help.
        doubt = f"the ROCm wheel has no code for {' or '.join(lacking)}"
    flags = {"GPU_TARGETS": ";".join(targets)} if targets else {}
    if tools.hip_compiler and is_windows:
        flags["CMAKE_C_COMPILER"] = tools.hip_compiler.replace("clang++", "clang")
        flags["CMAKE_CXX_COMPILER"] = tools.hip_compiler
    elif tools.hip_compiler:
        flags["CMAKE_HIP_COMPILER"] = tools.hip_compiler
    return Support(
        indexes=(index,) if suits and not lacking and not doubt else (),
        flags=flags,
        lacks=None if tools.hip_compiler else "AMD's ROCm",
        doubt=doubt,
    )


def _vulkan(machine: Machine, tools: Toolchain) -> Support:
    suits = tools.vulkan_loader and _is_x86_pc(machine) and _cpu(machine, tools).indexes
    is_nvidia = machine.main_gpu is not None and machine.main_gpu.vendor == "nvidia"
    return Support(
        indexes=("vulkan",) if suits else (),
        lacks=None if tools.vulkan_loader and tools.shader_compiler else "the Vulkan SDK",
        doubt="its driver has no Vulkan here" if is_nvidia and not tools.nvidia_vulkan else None,
    )
