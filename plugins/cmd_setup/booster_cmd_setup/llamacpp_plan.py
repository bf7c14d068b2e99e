"""Decides how to get llama.cpp on a machine: which accelerator, which wheels, which build flags.

The plan is a pure function of the machine, its toolchain and the user's choices, and every build
flag comes from here. A choice that cannot work is refused before any time is spent on a build.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from booster_core import Gpu, InvalidSettings

from .accelerators import Support, find_support
from .machine import AmdGpu, Machine, Toolchain, beats_its_cpu

SWITCHES = {"cuda": "GGML_CUDA", "metal": "GGML_METAL", "rocm": "GGML_HIP", "vulkan": "GGML_VULKAN"}
_BY_VENDOR = {"nvidia": ["cuda", "vulkan"], "amd": ["rocm", "vulkan"], "intel": ["vulkan"]}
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


@dataclass(frozen=True, kw_only=True)
class LlamaCppPlan:
    """The prebuilt wheels to try, and the build to fall back on. `doctor --json` shows it."""

    accelerator: str
    why: str
    indexes: tuple[str, ...]  # of prebuilt wheels, best first
    packages: tuple[str, ...]  # what pip adds for those wheels
    arguments: tuple[str, ...]  # for CMake
    jobs: int  # compilers to run at once
    lacks: str | None  # what to install before a build
    notes: tuple[str, ...]

    def describe(self) -> Iterator[str]:
        yield f"llama.cpp for {self.accelerator}, as {self.why}."
        if self.indexes:
            yield f"  First: a prebuilt wheel, from {' or '.join(self.indexes)}"
        if self.packages:
            yield f"  With it, as there is no toolkit: {' and '.join(self.packages)}"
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
    if support.doubt:
        notes.append(f"it may not find or run on the GPU, as {support.doubt}")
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
        packages=support.packages if indexes else (),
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
    for gpu in dict.fromkeys(filter(beats_its_cpu, machine.gpus)):
        names = [n for n in _BY_VENDOR.get(gpu.vendor, []) if given.is_on(SWITCHES[n]) is None]
        supports = {name: find_support(name, machine, tools) for name in names}
        if gpu.driver and (name := _best_ready(supports)):
            doubts = [each.doubt for each in supports.values() if each.doubt and not each.lacks]
            if name == "vulkan" and "cuda" in supports:
                cuda = supports["cuda"]
                first = "" if cuda.packages else f"install {cuda.lacks}, then "
                command = "booster install llamacpp --accelerator cuda"
                notes.append(f"CUDA is often quicker; for that, {first}run: {command}")
            return name, " and ".join([f"there is a {gpu.name}", *doubts])
        if supports and (note := _how_to_use(gpu, supports, tools)) not in notes:
            notes.append(note)
    why = "no GPU is ready for llama.cpp" if notes else "there is no GPU to use"
    if apus := [gpu for gpu in machine.gpus if isinstance(gpu, AmdGpu) and not beats_its_cpu(gpu)]:
        why = why if notes else "its GPU is an integrated one"
        notes.append(f"to try the integrated {apus[0].name}, add --accelerator vulkan")
    return "cpu", why


def _best_ready(supports: dict[str, Support]) -> str | None:
    """The first accelerator that needs nothing more, or else the first that pip can complete."""
    ready = [
        name
        for name, each in supports.items()
        if not each.impossible and not each.doubt and (each.indexes or not each.lacks)
    ]
    return min(ready, key=lambda name: bool(supports[name].packages), default=None)


def _how_to_use(gpu: Gpu, supports: dict[str, Support], tools: Toolchain) -> str:
    """Advice for a GPU that no accelerator is ready for."""
    if gpu.driver and gpu.vendor == "nvidia" and tools.nvidia_opencl:
        return f"to use the {gpu.name}, run: booster install opencl"
    lacks = next((each.lacks for each in supports.values() if each.lacks and not each.doubt), None)
    if not gpu.driver or not lacks:
        lacks = "its whole driver" if gpu.driver else "its driver"
    return f"to use the {gpu.name}, install {lacks}, then run: booster install llamacpp"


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
