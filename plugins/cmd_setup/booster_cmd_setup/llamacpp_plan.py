"""Decides how to get llama.cpp on a machine: which accelerator, which wheels, which build flags.

The plan is a pure function of the machine, its toolchain and the user's choices, and every build
flag comes from here. A choice that cannot work is refused before any time is spent on a build.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from booster_core import Gpu, InvalidSettings

from .machine import Machine, Toolchain

SWITCHES = {"cuda": "GGML_CUDA", "metal": "GGML_METAL", "rocm": "GGML_HIP", "vulkan": "GGML_VULKAN"}
_BY_VENDOR = {"nvidia": ["cuda"], "amd": ["rocm", "vulkan"], "intel": ["vulkan"]}
_OTHER_SWITCHES = ("GGML_SYCL", "GGML_OPENCL", "GGML_MUSA", "GGML_CANN", "GGML_OPENVINO")
_COMPILERS = {
    "linux": "a C++ compiler (Debian and Ubuntu: sudo apt install build-essential)",
    "macos": "a C++ compiler (xcode-select --install)",
    "windows": 'a C++ compiler (Visual Studio Build Tools, "Desktop development with C++")',
    "other": "a C++ compiler",
}
_AMX_FIX = Path(__file__).with_name("amx.cmake")
_BYTES_PER_JOB = 3 << 29  # the largest files take over 1 GB to compile
# llama.cpp still obeys the old names. A dropped name stops it, or silently gives a CPU build.
_OLD_NAMES = {f"LLAMA_{name}": f"GGML_{name}" for name in ("CUDA", "METAL", "NATIVE", "SYCL")}
_DROPPED_NAMES = {
    "LLAMA_CUBLAS": "GGML_CUDA",
    "GGML_CUBLAS": "GGML_CUDA",
    "LLAMA_HIPBLAS": "GGML_HIP",
    "GGML_HIPBLAS": "GGML_HIP",
    "LLAMA_VULKAN": "GGML_VULKAN",
}
_INSTRUCTIONS = {
    **{f"GGML_{name.upper()}": name for name in ("avx", "avx2", "fma", "f16c", "bmi2")},
    "GGML_AVX512": "avx512f",
}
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


@dataclass(frozen=True, kw_only=True)
class Support:
    """How one accelerator can be had on a machine."""

    impossible: str | None = None  # why no software would make it work
    indexes: tuple[str, ...] = ()  # the indexes whose prebuilt wheels would run, best first
    flags: dict[str, str] = field(default_factory=dict)  # for CMake, in a build
    lacks: str | None = None  # what to install before a build, besides a C++ compiler


@dataclass(frozen=True, kw_only=True)
class LlamaCppPlan:
    """The prebuilt wheels to try, and the build to fall back on. `doctor --json` shows it."""

    accelerator: str
    why: str
    indexes: tuple[str, ...]  # of prebuilt wheels, best first
    arguments: tuple[str, ...]  # for CMake
    jobs: int  # compilers to run at once
    lacks: str | None  # what to install before a build
    notes: tuple[str, ...]

    def describe(self) -> Iterator[str]:
        yield f"llama.cpp for {self.accelerator}, as {self.why}."
        if self.indexes:
            yield f"  First: a prebuilt wheel, from {' or '.join(self.indexes)}"
        yield f"  {'Else' if self.indexes else 'Only'}: a build, with {shlex.join(self.arguments)}"
        if self.lacks:
            yield f"  A build needs {self.lacks}."
        for note in self.notes:
            yield f"  Note: {note}"


@dataclass(frozen=True)
class CmakeArgs:
    """The user's CMAKE_ARGS."""

    flags: dict[str, str]  # the -D definitions
    others: tuple[str, ...]  # any other arguments, such as a generator

    def is_on(self, name: str) -> bool | None:
        """Whether CMake reads the flag as true, or None if it is not given."""
        if name not in self.flags:
            return None
        return self.flags[name].upper() not in ("", "0", "OFF", "NO", "N", "FALSE", "IGNORE")


def plan_llamacpp(
    machine: Machine,
    tools: Toolchain,
    *,
    accelerator: str | None = None,
    cmake_args: str = "",
    build: bool = False,
) -> LlamaCppPlan:
    """Raises InvalidSettings for a choice that cannot work on this machine."""
    given = _read_cmake_args(cmake_args, machine)
    switched = [name for name, switch in SWITCHES.items() if given.is_on(switch)]
    for name in switched:
        if problem := find_support(name, machine, tools).impossible:
            flag = f"-D{SWITCHES[name]}={given.flags[SWITCHES[name]]}"
            raise InvalidSettings(
                f"CMAKE_ARGS has {flag}, but {problem}; remove the flag, then run: "
                "booster install llamacpp"
            )
    notes: list[str] = []
    if accelerator:
        _check_choice(accelerator, machine, tools, given, switched)
        why = "--accelerator says so"
    elif switched or any(map(given.is_on, _OTHER_SWITCHES)):
        accelerator = switched[0] if switched else "cpu"
        why = "CMAKE_ARGS says so"
    else:
        accelerator, why = _choose_accelerator(machine, tools, given, notes)
    support = find_support(accelerator, machine, tools)
    # Any argument but the accelerator's own switch takes effect only in a build.
    is_custom = given.others or given.flags.keys() - {SWITCHES.get(accelerator)}
    indexes = () if build or is_custom else support.indexes
    if indexes and accelerator in ("cuda", "rocm"):
        notes.append("the wheel's CPU code lacks AVX2; for models larger than the GPU, add --build")
    if indexes and accelerator == "cpu" and "amx" in machine.cpu_features:
        notes.append("a build can use this CPU's AMX units, which are far quicker; add --build")
    if machine.emulated_python:
        notes.append(f"this Python is emulated; one for {machine.architecture} is far quicker")
    has_compiler = tools.compiler or "CMAKE_CXX_COMPILER" in given.flags
    needs = [None if has_compiler else _COMPILERS[machine.os]]
    # A user who gives a toolkit's path has a toolkit, even if the search found none.
    if not given.flags.keys() & {"CMAKE_CUDA_COMPILER", "CMAKE_HIP_COMPILER", "CUDAToolkit_ROOT"}:
        needs += [find_support(name, machine, tools).lacks for name in switched or [accelerator]]
    return LlamaCppPlan(
        accelerator=accelerator,
        why=why,
        indexes=indexes,
        arguments=_build_arguments(accelerator, support, machine, given),
        jobs=max(1, min(machine.cores, machine.free_bytes // _BYTES_PER_JOB)),
        lacks=" and ".join(filter(None, needs)) or None,
        notes=tuple(notes),
    )


def _check_choice(
    accelerator: str, machine: Machine, tools: Toolchain, given: CmakeArgs, switched: list[str]
) -> None:
    problem = find_support(accelerator, machine, tools).impossible
    if accelerator == "cpu" and machine.os == "macos" and machine.is_native_arm:
        problem = "llama-cpp-python always has Metal on a Mac (serve with --gpus 0 to avoid it)"
    if problem:
        raise InvalidSettings(f"{problem}; for what suits this machine: booster install llamacpp")
    is_off = given.is_on(SWITCHES.get(accelerator, "")) is False
    if is_off or (switched and accelerator not in switched):
        raise InvalidSettings(f"CMAKE_ARGS contradicts --accelerator {accelerator}; remove one")


def _choose_accelerator(
    machine: Machine, tools: Toolchain, given: CmakeArgs, notes: list[str]
) -> tuple[str, str]:
    """The best accelerator that is ready, and why. Each GPU that is not ready adds to `notes`."""
    if machine.os == "macos" and machine.emulated_python:
        raise InvalidSettings(
            "this Python is for Intel and runs under Rosetta, where llama.cpp is far slower; "
            "install Booster with an arm64 Python, or run: "
            "booster install llamacpp --accelerator cpu"
        )
    if machine.os == "macos" and machine.is_native_arm:
        return "metal", "this is Apple Silicon"
    # An integrated GPU is seldom quicker than its CPU, and WSL would not show it.
    for gpu in dict.fromkeys(gpu for gpu in machine.gpus if not gpu.shares_memory):
        names = [n for n in _BY_VENDOR.get(gpu.vendor, []) if given.is_on(SWITCHES[n]) is None]
        for name in names:
            support = find_support(name, machine, tools)
            if gpu.driver and not support.impossible and (support.indexes or not support.lacks):
                return name, f"there is a {gpu.name}"
        if names:
            lacks = find_support(names[0], machine, tools).lacks if gpu.driver else "its driver"
            note = f"to use the {gpu.name}, install {lacks}, then run: booster install llamacpp"
            if note not in notes:
                notes.append(note)
    return "cpu", "no GPU is ready for llama.cpp" if notes else "there is no GPU to use"


def _build_arguments(
    accelerator: str, support: Support, machine: Machine, given: CmakeArgs
) -> tuple[str, ...]:
    # Only llama.cpp's own downloader would use OpenSSL.
    flags = _instruction_flags(given, machine) | {"LLAMA_OPENSSL": "OFF"}
    if accelerator in SWITCHES:
        flags[SWITCHES[accelerator]] = "ON"
    if "amx" in machine.cpu_features:
        flags["CMAKE_PROJECT_llama.cpp_INCLUDE"] = str(_AMX_FIX)
    if machine.os == "macos":
        flags["CMAKE_OSX_ARCHITECTURES"] = machine.emulated_python or machine.architecture
    others = given.others
    if machine.os == "windows" and not others and "CMAKE_CXX_COMPILER" not in given.flags:
        if accelerator == "rocm":
            others = ("-GNinja",)  # Visual Studio's generator takes no other compiler
        elif machine.is_native_arm:
            others = ("-TClangCL",)  # llama.cpp refuses MSVC on Arm
    flags |= support.flags | given.flags
    return (*(f"-D{name}={value}" for name, value in flags.items()), *others)


def _instruction_flags(given: CmakeArgs, machine: Machine) -> dict[str, str]:
    """Build for exactly this CPU, or else switch off the instructions that it lacks."""
    # -march=native would undo a choice of instructions, and describe the wrong CPU if emulated.
    chosen = any(name in _INSTRUCTIONS or name.startswith("GGML_AVX") for name in given.flags)
    if not (chosen or machine.emulated_python or given.is_on("GGML_NATIVE") is False):
        return {"GGML_NATIVE": "ON"}
    off = ["GGML_NATIVE"]
    if machine.architecture == "x86_64":  # there ggml assumes everything up to AVX2
        off += [name for name, need in _INSTRUCTIONS.items() if need not in machine.cpu_features]
    return dict.fromkeys(off, "OFF")


def _read_cmake_args(text: str, machine: Machine) -> CmakeArgs:
    try:
        words = iter(shlex.split(text.replace("\\", "/") if machine.os == "windows" else text))
    except ValueError as error:
        raise InvalidSettings(f"CMAKE_ARGS cannot be read: {error}; fix its quotes") from None
    flags, others = {}, []
    for word in words:
        if word == "-D":
            word += next(words, "")
        if match := re.fullmatch(r"-D([^:=]+)(?::\w+)?=(.*)", word):
            flags[_OLD_NAMES.get(match[1], match[1])] = match[2]
        elif word.startswith(("-D", "GGML_", "LLAMA_")):
            raise InvalidSettings(f"CMAKE_ARGS has {word!r}; write a flag as -DNAME=VALUE")
        else:
            others.append(word)
    given = CmakeArgs(flags, tuple(others))
    for name, value in flags.items():
        if problem := _flag_problem(given, name, machine):
            raise InvalidSettings(f"CMAKE_ARGS has -D{name}={value}, but {problem}")
    return given


def _flag_problem(given: CmakeArgs, name: str, machine: Machine) -> str | None:
    is_on = given.is_on(name)
    is_mac = machine.os == "macos"
    if is_on and name in _DROPPED_NAMES:
        return f"llama.cpp has dropped that name; write -D{_DROPPED_NAMES[name]}=ON"
    if is_on and name in _INSTRUCTIONS and _INSTRUCTIONS[name] not in machine.cpu_features:
        return f"this CPU has no {_INSTRUCTIONS[name].upper()}; remove the flag"
    if name == "GGML_BLAS_VENDOR" and given.flags[name] == "Apple" and not is_mac:
        return "Apple's BLAS exists only on macOS; remove the flag, or name OpenBLAS"
    if name == "GGML_METAL" and is_mac and not is_on:
        return "llama-cpp-python always builds Metal on macOS; remove it, and serve with --gpus 0"
    if name in ("LLAMA_BUILD", "BUILD_SHARED_LIBS", "GGML_CPU") and not is_on:
        return "Booster needs llama.cpp's shared libraries and its CPU code; remove the flag"
    return None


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
    indexes = tuple(
        name
        for name, (major, first_driver, least, most) in _CUDA_WHEELS.items()
        if major in tools.cuda_runtimes  # the wheels leave these libraries out
        and driver >= first_driver
        and all(least <= capability <= most for capability in capabilities)
        and _is_x86_pc(machine)
        and "avx" in machine.cpu_features
    )
    flags = {}
    if capabilities:
        flags["CMAKE_CUDA_ARCHITECTURES"] = ";".join(f"{a}{b}" for a, b in capabilities)
    if tools.cuda_compiler:
        flags["CMAKE_CUDA_COMPILER"] = tools.cuda_compiler
    lacks = _missing_toolkit(tools.cuda_version, driver, capabilities)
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
    flags = {}
    if tools.hip_compiler and is_windows:
        flags["CMAKE_C_COMPILER"] = tools.hip_compiler.replace("clang++", "clang")
        flags["CMAKE_CXX_COMPILER"] = tools.hip_compiler
    elif tools.hip_compiler:
        flags["CMAKE_HIP_COMPILER"] = tools.hip_compiler
    return Support(
        indexes=("hip-radeon" if is_windows else "rocm72",) if suits else (),
        flags=flags,
        lacks=None if tools.hip_compiler else "AMD's ROCm",
    )


def _vulkan(machine: Machine, tools: Toolchain) -> Support:
    suits = tools.vulkan_loader and _is_x86_pc(machine) and _cpu(machine, tools).indexes
    return Support(
        indexes=("vulkan",) if suits else (),
        lacks=None if tools.vulkan_loader and tools.shader_compiler else "the Vulkan SDK",
    )
