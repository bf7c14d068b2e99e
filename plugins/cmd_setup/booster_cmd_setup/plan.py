"""How to get llama.cpp on a machine. It is pure, and no build flag comes from anywhere else."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from booster_core._contracts.errors import InvalidSettings

from .accelerators import SWITCHES, Route, route
from .cmake_args import CmakeArgs, instruction_flags, read_cmake_args
from .machine import Machine
from .toolchain import Toolchain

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


@dataclass(frozen=True, kw_only=True)
class Plan:
    accelerator: str
    why: str
    indexes: tuple[str, ...]
    """The makers' indexes to try before a build."""
    arguments: tuple[str, ...]
    """CMake's, for a build."""
    jobs: int
    lacks: str | None
    """What to install before a build."""
    notes: tuple[str, ...]


def plan_llamacpp(
    machine: Machine,
    tools: Toolchain,
    *,
    accelerator: str | None = None,
    cmake_args: str = "",
    build: bool = False,
) -> Plan:
    """Raises InvalidSettings for a choice that cannot work on this machine."""
    given = read_cmake_args(cmake_args, machine)
    switched = [name for name, switch in SWITCHES.items() if given.says(switch)]
    for name in switched:
        if problem := route(name, machine, tools).impossible:
            flag = f"-D{SWITCHES[name]}={given.flags[SWITCHES[name]]}"
            raise InvalidSettings(
                f"CMAKE_ARGS has {flag}, but {problem}; remove the flag, then run: "
                "booster install llamacpp"
            )
    notes: list[str] = []
    if accelerator:
        _check_choice(accelerator, machine, tools, given, switched)
        why = "--accelerator says so"
    elif switched or any(map(given.says, _OTHER_SWITCHES)):
        accelerator, why = next(iter(switched), "cpu"), "CMAKE_ARGS says so"
    else:
        accelerator, why = _choose(machine, tools, given, notes)
    chosen = route(accelerator, machine, tools)
    # A wheel is as good as the flag that only asks for its accelerator.
    is_custom = given.others or given.flags.keys() - {SWITCHES.get(accelerator)}
    indexes = () if build or is_custom else chosen.indexes
    if indexes and accelerator in ("cuda", "rocm"):
        notes.append("the wheel's CPU code lacks AVX2; for models larger than the GPU, add --build")
    if indexes and accelerator == "cpu" and "amx" in machine.cpu_features:
        notes.append("a build can use this CPU's AMX units, which are far quicker; add --build")
    if machine.emulated_python:
        notes.append(f"this Python is emulated; one for {machine.architecture} is far quicker")
    has_compiler = tools.compiler or "CMAKE_CXX_COMPILER" in given.flags
    needs = [None if has_compiler else _COMPILERS[machine.os]]
    # Whoever names a toolkit's place knows better than the search for it.
    if not given.flags.keys() & {"CMAKE_CUDA_COMPILER", "CMAKE_HIP_COMPILER", "CUDAToolkit_ROOT"}:
        needs += [route(name, machine, tools).lacks for name in switched or [accelerator]]
    return Plan(
        accelerator=accelerator,
        why=why,
        indexes=indexes,
        arguments=_arguments(accelerator, chosen, machine, given),
        jobs=max(1, min(machine.cores, machine.free_bytes // _BYTES_PER_JOB)),
        lacks=" and ".join(filter(None, needs)) or None,
        notes=tuple(notes),
    )


def describe(plan: Plan) -> Iterator[str]:
    yield f"llama.cpp for {plan.accelerator}, as {plan.why}."
    if plan.indexes:
        yield f"  First: its makers' wheel, from {' or '.join(plan.indexes)}"
    yield f"  {'Else' if plan.indexes else 'Only'}: a build, with {shlex.join(plan.arguments)}"
    if plan.lacks:
        yield f"  A build needs {plan.lacks}."
    for note in plan.notes:
        yield f"  Note: {note}"


def _check_choice(
    accelerator: str, machine: Machine, tools: Toolchain, given: CmakeArgs, switched: list[str]
) -> None:
    problem = route(accelerator, machine, tools).impossible
    if accelerator == "cpu" and machine.os == "macos" and machine.is_native_arm:
        problem = "llama-cpp-python always has Metal on a Mac (serve with --gpus 0 to avoid it)"
    if problem:
        raise InvalidSettings(f"{problem}; for what suits this machine: booster install llamacpp")
    is_off = given.says(SWITCHES.get(accelerator, "")) is False
    if is_off or (switched and accelerator not in switched):
        raise InvalidSettings(f"CMAKE_ARGS contradicts --accelerator {accelerator}; remove one")


def _choose(
    machine: Machine, tools: Toolchain, given: CmakeArgs, notes: list[str]
) -> tuple[str, str]:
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
        names = [n for n in _BY_VENDOR.get(gpu.vendor, []) if given.says(SWITCHES[n]) is None]
        routes = {name: route(name, machine, tools) for name in names}
        for name, way in routes.items():
            if gpu.driver and not way.impossible and (way.indexes or not way.lacks):
                return name, f"there is a {gpu.name}"
        if routes:
            lacks = routes[names[0]].lacks if gpu.driver else "its driver"
            note = f"to use the {gpu.name}, install {lacks}, then run: booster install llamacpp"
            notes += [] if note in notes else [note]
    return "cpu", "no GPU is ready for llama.cpp" if notes else "there is no GPU to use"


def _arguments(
    accelerator: str, chosen: Route, machine: Machine, given: CmakeArgs
) -> tuple[str, ...]:
    # Only llama.cpp's own downloader would use OpenSSL.
    flags = instruction_flags(given, machine) | {"LLAMA_OPENSSL": "OFF"}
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
    flags |= chosen.flags | given.flags
    return (*(f"-D{name}={value}" for name, value in flags.items()), *others)
