"""Reads the user's CMAKE_ARGS, and refuses what cannot work before any time is spent on it."""

import re
import shlex
from dataclasses import dataclass

from booster_core._contracts.errors import InvalidSettings

from .machine import Machine

# llama.cpp still obeys the old names. At a dead one it stops, or builds for the CPU in silence.
_OLD_NAMES = {f"LLAMA_{name}": f"GGML_{name}" for name in ("CUDA", "METAL", "NATIVE", "SYCL")}
_DEAD_NAMES = {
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


@dataclass(frozen=True)
class CmakeArgs:
    flags: dict[str, str]
    others: tuple[str, ...]
    """Whatever defines no variable, such as a generator."""

    def says(self, name: str) -> bool | None:
        """The flag as CMake reads it, or None if it is not given."""
        if name not in self.flags:
            return None
        return self.flags[name].upper() not in ("", "0", "OFF", "NO", "N", "FALSE", "IGNORE")


def instruction_flags(given: CmakeArgs, machine: Machine) -> dict[str, str]:
    """Whether to build for this very CPU, and if not, what the build must do without."""
    # -march=native would undo a choice of instructions, and describe the wrong CPU if emulated.
    chosen = any(name in _INSTRUCTIONS or name.startswith("GGML_AVX") for name in given.flags)
    if not (chosen or machine.emulated_python or given.says("GGML_NATIVE") is False):
        return {"GGML_NATIVE": "ON"}
    is_x86 = machine.architecture == "x86_64"  # there ggml now assumes all up to AVX2
    lacking = (name for name, need in _INSTRUCTIONS.items() if need not in machine.cpu_features)
    return {"GGML_NATIVE": "OFF", **dict.fromkeys(lacking if is_x86 else (), "OFF")}


def read_cmake_args(text: str, machine: Machine) -> CmakeArgs:
    try:
        words = iter(shlex.split(text.replace("\\", "/") if machine.os == "windows" else text))
    except ValueError as error:
        raise InvalidSettings(f"CMAKE_ARGS cannot be read: {error}; mend its quotes") from None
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
        if problem := _problem(given, name, machine):
            raise InvalidSettings(f"CMAKE_ARGS has -D{name}={value}, but {problem}")
    return given


def _problem(given: CmakeArgs, name: str, machine: Machine) -> str | None:
    is_on, is_mac = given.says(name), machine.os == "macos"
    if is_on and name in _DEAD_NAMES:
        return f"llama.cpp has dropped that name; write -D{_DEAD_NAMES[name]}=ON"
    if is_on and name in _INSTRUCTIONS and _INSTRUCTIONS[name] not in machine.cpu_features:
        return f"this CPU has no {_INSTRUCTIONS[name].upper()}; remove the flag"
    if name == "GGML_BLAS_VENDOR" and given.flags[name] == "Apple" and not is_mac:
        return "Apple's BLAS exists only on macOS; remove the flag, or name OpenBLAS"
    if name == "GGML_METAL" and is_mac and not is_on:
        return "llama-cpp-python always builds Metal on macOS; remove it, and serve with --gpus 0"
    if name in ("LLAMA_BUILD", "BUILD_SHARED_LIBS", "GGML_CPU") and not is_on:
        return "Booster needs llama.cpp's shared libraries and its CPU code; remove the flag"
    return None
