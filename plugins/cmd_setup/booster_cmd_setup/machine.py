"""A machine as plain data, so that what is decided from it can be tested on any other."""

from dataclasses import dataclass
from typing import Literal

from booster_core._contracts.backend_setup import Gpu


@dataclass(frozen=True, kw_only=True)
class Machine:
    os: Literal["linux", "macos", "windows", "other"]
    architecture: str
    """The hardware's: `x86_64` or `arm64` as a rule."""
    cores: int
    """The physical ones that this process may use."""
    memory_bytes: int
    """Within any container's limit."""
    free_bytes: int
    cpu_features: frozenset[str] = frozenset()
    wsl: bool = False
    gpus: tuple[Gpu, ...] = ()
    cpu_name: str = ""
    memory_limited: bool = False
    """By a container or other control group."""
    emulated_python: str | None = None
    """Python's architecture, if it is not the hardware's."""

    @property
    def is_native_arm(self) -> bool:
        """Both the hardware and this Python are ARM's."""
        return self.architecture == "arm64" and not self.emulated_python

    @property
    def useful_gpus(self) -> list[Gpu]:
        """The GPUs that are worth running on. No integrated GPU but Apple's beats its CPU."""
        gpus = (gpu for gpu in self.gpus if gpu.memory_bytes)
        return [gpu for gpu in gpus if not gpu.shares_memory or gpu.vendor == "apple"]
