"""Compiles sources to shared libraries with the Clang and the linker in Zig, and caches them."""

import ctypes
import hashlib
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from booster_core import InvalidSettings

_ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "arm64": "aarch64", "aarch64": "aarch64"}
_SYSTEMS = {"darwin": "macos", "win32": "windows-gnu"}
_FLAGS = ("-c", "-O2", "-fPIC", "-fvisibility=hidden", "-fno-stack-protector", "-w")
_LANGUAGES = {
    ".cl": ("-cl-std=CL1.2", "-cl-no-stdinc", "-fsigned-char"),
    ".c": ("-std=c17", "-ffreestanding"),
}


@dataclass(frozen=True)
class Source:
    """The text of one object file."""

    text: str
    suffix: str = ".cl"
    flags: tuple[str, ...] = ()


class Builder(Protocol):
    """Builds a library, as `build_library` does."""

    def __call__(self, *, again: bool = False) -> Path: ...


class _LinkFailed(InvalidSettings):
    """The likely cause is a damaged object file."""


def host_target() -> str:
    """This process's architecture and system, as Zig and Clang name them."""
    # On Windows, `platform.machine` names the hardware even in an emulated process.
    is_x86_on_windows = sys.platform == "win32" and "AMD64" in sys.version
    machine = "amd64" if is_x86_on_windows else platform.machine().lower()
    if machine not in _ARCHITECTURES or sys.maxsize < 2**32:
        raise InvalidSettings(
            f"the CPU's kernels are for 64-bit Python on x86 and Arm, and this is {machine}; "
            "use --backend llamacpp"
        )
    return f"{_ARCHITECTURES[machine]}-{_SYSTEMS.get(sys.platform, 'linux-gnu')}"


def host_macros() -> frozenset[str]:
    """Zig asks the CPU and the system which instructions work."""
    try:
        return cpu_macros(host_target(), "native")
    except OSError as error:
        raise InvalidSettings(
            f"the compiler of the CPU's kernels cannot be run ({error}); use --backend llamacpp"
        ) from None


@cache
def cpu_macros(target: str, cpu: str) -> frozenset[str]:
    """The macros that Clang defines for a CPU."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.c").touch()
        listing = _zig(["cc", "-target", target, f"-mcpu={cpu}", "-dM", "-E", "empty.c"], folder)
    return frozenset(re.findall(r"#define (\w+)", listing))


def load_library(build: Builder) -> tuple[ctypes.CDLL, Path]:
    """Load the library that `build` gives. One that was damaged in the cache is built again."""
    try:
        path = build()
        return ctypes.CDLL(str(path)), path
    except (OSError, _LinkFailed):
        path = build(again=True)
        return ctypes.CDLL(str(path)), path


def build_library(
    sources: Sequence[Source], target: str, folder: Path, threads: int = 1, *, again: bool = False
) -> Path:
    """Return the library's file in the cache `folder`, after building what is not there yet, or
    all of it `again`. Files are replaced and never removed, as other workers may be using them."""
    objects = {folder / f"{_digest(target, source)}.o": source for source in sources}
    suffix = ".dll" if "windows" in target else ".so"
    library = folder / f"{_digest(*(path.name for path in objects))}{suffix}"
    if library.exists() and not again:
        return library
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(threads) as pool:
        missing = [path for path in objects if again or not path.exists()]
        list(pool.map(lambda path: _compile(objects[path], target, path), missing))
    # The kernels call a few C functions, such as `memset` and `cosf`. Elsewhere they are in the
    # process already, but a DLL must bring its own.
    runtime = (
        ["-fno-entry"] if "windows" in target else ["-fno-compiler-rt", "-fallow-shlib-undefined"]
    )
    command = ["build-lib", "-dynamic", "-OReleaseFast", "-target", target, *runtime]
    with tempfile.TemporaryDirectory(dir=folder) as work:
        inputs = [str(path.absolute()) for path in objects]
        _zig([*command, *inputs, f"-femit-bin={library.name}"], work, folder / "zig")
        _publish(Path(work, library.name), library)
    return library


def _compile(source: Source, target: str, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as work:
        name = f"source{source.suffix}"
        Path(work, name).write_text(source.text, "utf-8")
        headers = ["-isystem", str(_zig_folder() / "lib" / "include")]
        flags = [*_FLAGS, *_LANGUAGES[source.suffix], *headers, *source.flags]
        _zig(["clang", "-target", target, *flags, name, "-o", path.name], work)
        _publish(Path(work, path.name), path)


def _publish(built: Path, path: Path) -> None:
    """Move a file into the cache whole, even if the power fails or another process has built it."""
    with built.open("rb+") as file:
        os.fsync(file.fileno())
    try:
        built.replace(path)
    except PermissionError:  # Windows cannot replace a library that is loaded
        if not path.exists():
            raise


def _digest(*parts: object) -> str:
    key = repr((_zig_version(), _FLAGS, _LANGUAGES, parts))
    return hashlib.sha256(key.encode()).hexdigest()[:32]


@cache
def _zig_version() -> str:
    _zig_folder()  # raises the error that says how to install Zig, if it is missing
    return version("ziglang")


def _zig_folder() -> Path:
    spec = find_spec("ziglang")
    if not (spec and spec.origin):
        raise InvalidSettings(
            "the compiler of the CPU's kernels is missing; run: pip install ziglang"
        )
    return Path(spec.origin).parent


def _zig(arguments: Sequence[str], folder: str, own_cache: Path | None = None) -> str:
    """Run Zig in a temporary folder, which by default also takes Zig's own cache."""
    own_cache = (own_cache or Path(folder)).absolute()
    caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(own_cache))
    result = subprocess.run(
        [_zig_folder() / "zig", *arguments],
        cwd=folder,
        env=os.environ | caches,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        lines = [line for line in result.stderr.splitlines() if "error" in line] or [result.stderr]
        failure = _LinkFailed if arguments[0] == "build-lib" else InvalidSettings
        raise failure(
            f"Zig {_zig_version()} cannot compile the CPU's kernels: {' '.join(lines)[:600]}; "
            "run: booster install opencl, or use --backend llamacpp"
        )
    return result.stdout
