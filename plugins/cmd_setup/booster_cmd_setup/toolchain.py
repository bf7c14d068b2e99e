"""Finds the compilers and GPU libraries, which only installing needs."""

import re
import shlex
from dataclasses import dataclass

from .host import Host


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    compiler: str | None = None
    """For C++."""
    cuda_compiler: str | None = None
    cuda_version: tuple[int, int] | None = None
    """That compiler's."""
    cuda_runtimes: frozenset[int] = frozenset()
    """The major versions of cuBLAS and CUDA's runtime that a process would find."""
    hip_compiler: str | None = None
    hip_runtimes: frozenset[int] = frozenset()
    vulkan_loader: bool = False
    shader_compiler: str | None = None


def find_toolchain(host: Host | None = None) -> Toolchain:
    host = host or Host()
    variables = host.environment
    cuda = variables.get("CUDA_PATH") or variables.get("CUDA_HOME") or "/usr/local/cuda"
    rocm = variables.get("ROCM_PATH") or variables.get("HIP_PATH") or "/opt/rocm"
    vulkan = variables.get("VULKAN_SDK", "/usr")
    nvcc = host.find(variables.get("CUDACXX", "nvcc"), f"{cuda}/bin/nvcc")
    release = re.search(r"release (\d+)\.(\d+)", host.run(nvcc, "--version")) if nvcc else None
    libraries = _libraries(host, f"{cuda}/bin", f"{rocm}/bin")

    def majors(name: str) -> frozenset[int]:
        return frozenset(map(int, re.findall(rf"{name}(?:\.so\.|(?:64)?_)(\d\d?)", libraries)))

    return Toolchain(
        compiler=_compiler(host),
        cuda_compiler=nvcc if release else None,
        cuda_version=(int(release[1]), int(release[2])) if release else None,
        cuda_runtimes=majors("cudart") & majors("cublas"),
        hip_compiler=host.find(f"{rocm}/llvm/bin/clang++", f"{rocm}/bin/clang++.exe"),
        hip_runtimes=majors("amdhip64") if "hipblas" in libraries else frozenset(),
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


def _libraries(host: Host, *windows_folders: str) -> str:
    """Text that holds the file name of each shared library within the loader's reach."""
    if host.system == "win32":
        system = host.environment.get("SYSTEMROOT", r"C:\Windows")
        folders, known = [*windows_folders, f"{windows_folders[0]}/x64", f"{system}/System32"], ""
    else:
        folders = host.environment.get("LD_LIBRARY_PATH", "").split(":")
        known = host.run("/sbin/ldconfig", "-p")
    return " ".join([known, *(name for at in folders if at for name in host.names(at))])
