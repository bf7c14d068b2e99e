"""A machine as plain data, so that what is decided from it can be tested on any other."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Gpu:
    vendor: Literal["nvidia", "amd", "intel", "apple", "other"]
    name: str
    memory_bytes: int | None
    """None if its driver does not say."""
    free_bytes: int | None = None
    shares_memory: bool = False
    """Its memory is a part of main memory."""
    driver: str | None = None
    """None if it has none that this process can use."""
    compute_capability: tuple[int, int] | None = None
    """NVIDIA's."""

    @property
    def usable_bytes(self) -> int:
        """What a model may take of it. 0 if its driver does not say."""
        if self.free_bytes is not None:
            return self.free_bytes
        # Where a driver tells only the whole, the screen and other programs need some of it.
        whole = self.memory_bytes or 0
        return whole if self.vendor == "apple" else whole * 9 // 10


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
