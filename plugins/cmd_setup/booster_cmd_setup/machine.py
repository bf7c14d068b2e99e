"""A machine and its toolchain as plain data, so that tests can describe any other."""

from dataclasses import dataclass
from typing import Literal

from booster_core import Gpu

STRIX_HALO = "gfx1151"
# The targets that LLVM's AMDGPU guide lists as APUs, from Vega on.
APU_TARGETS = frozenset(
    {
        *("gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036"),
        *("gfx1103", "gfx1150", STRIX_HALO, "gfx1152", "gfx1153"),
    }
)


@dataclass(frozen=True, kw_only=True)
class AmdGpu(Gpu):
    """An AMD GPU, with the name that compilers have for its instruction set, if that is known."""

    gfx_target: str | None = None


def beats_its_cpu(gpu: Gpu) -> bool:
    """An integrated GPU is seldom much quicker than its CPU. Apple's and AMD's Strix Halo are."""
    is_strix_halo = isinstance(gpu, AmdGpu) and gpu.gfx_target == STRIX_HALO
    return not gpu.shares_memory or gpu.vendor == "apple" or is_strix_halo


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
        """The GPUs that are worth running on, and whose memory is known."""
        return [gpu for gpu in self.gpus if gpu.memory_bytes and beats_its_cpu(gpu)]

    @property
    def main_gpu(self) -> Gpu | None:
        """The GPU that an install should end up on: the first useful one that has a driver."""
        return next((gpu for gpu in self.gpus if gpu.driver and beats_its_cpu(gpu)), None)


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    """The paths of the installed compilers, and the GPU libraries that a process would find."""

    compiler: str | None = None  # for C++
    cuda_compiler: str | None = None
    cuda_version: tuple[int, int] | None = None  # of that compiler
    cuda_runtimes: frozenset[int] = frozenset()  # major versions with both cudart and cuBLAS
    hip_compiler: str | None = None
    hip_runtimes: frozenset[int] = frozenset()
    hip_targets: frozenset[str] = frozenset()  # of the GPUs that ROCm would see, such as gfx1100
    vulkan_loader: bool = False
    shader_compiler: str | None = None
    nvidia_vulkan: bool = False  # whether NVIDIA's driver, if there is one, has this part
    nvidia_opencl: bool = False
