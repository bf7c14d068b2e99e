"""A machine and its toolchain as plain data, so that tests can describe any other."""

from dataclasses import dataclass
from typing import Literal

from booster_core import Gpu


@dataclass(frozen=True, kw_only=True)
class Machine:
    """The hardware and operating system, within the limits of any container."""

    os: Literal["linux", "macos", "windows", "other"]
    architecture: str  # of the hardware, usually x86_64 or arm64
    cores: int  # physical cores
    memory_bytes: int
    free_bytes: int
    cpu_features: frozenset[str] = frozenset()
    wsl: bool = False
    gpus: tuple[Gpu, ...] = ()
    cpu_name: str = ""
    memory_limited: bool = False  # by a container or another control group
    emulated_python: str | None = None  # Python's architecture, if that is not the hardware's

    @property
    def is_native_arm(self) -> bool:
        """Both the hardware and this Python are ARM's."""
        return self.architecture == "arm64" and not self.emulated_python

    @property
    def useful_gpus(self) -> list[Gpu]:
        """The GPUs that are worth running on. No integrated GPU but Apple's beats its CPU."""
        gpus = (gpu for gpu in self.gpus if gpu.memory_bytes)
        return [gpu for gpu in gpus if not gpu.shares_memory or gpu.vendor == "apple"]


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    """The paths of the installed compilers, and the GPU libraries that a process would find."""

    compiler: str | None = None  # for C++
    cuda_compiler: str | None = None
    cuda_version: tuple[int, int] | None = None  # of that compiler
    cuda_runtimes: frozenset[int] = frozenset()  # major versions with both cudart and cuBLAS
    hip_compiler: str | None = None
    hip_runtimes: frozenset[int] = frozenset()
    vulkan_loader: bool = False
    shader_compiler: str | None = None
