"""A shard that runs natively compiled kernels on the CPU."""

from functools import partial

from .._native.compiler import host_macros
from .._native.launcher import CpuLauncher, build_kernels
from .._native.memory import MainMemory
from .._native.threads import MAX_THREADS, thread_pool
from .._plan.batch import Batch
from .._plan.plan import DevicePlan
from .discovery import Device
from .shard import Shard, ShardSetup
from .source import KernelVariant


class CpuShard(Shard):
    """Its steps are done when `run` returns."""

    launcher: CpuLauncher

    def __init__(
        self, setup: ShardSetup, device: Device, plan: DevicePlan, variant: KernelVariant
    ) -> None:
        self._threads = min(setup.threads, MAX_THREADS)
        super().__init__(setup, MainMemory(device, self._threads), plan, variant)

    def compile(self, variant: KernelVariant) -> None:
        self.launcher, self.variant = self.new_launcher(variant), variant

    def new_launcher(self, variant: KernelVariant) -> CpuLauncher:
        """Any instruction set's kernels can run on the shard's buffers."""
        types = sorted({matrix.type for matrix in self.plan.matrices})
        folder = self._setup.cache_folder / "cpu"
        build = partial(
            build_kernels, variant, types, self.layout.cache_type, folder, self._threads
        )
        pool = thread_pool(self._threads, folder, self._setup.shares_cores)
        return CpuLauncher(build, self._steps, pool)

    @property
    def description(self) -> str:
        noun = "threads" if self._threads > 1 else "thread"
        return f"{self.device.name} ({self._threads} {noun}, {self.variant})"

    @property
    def fingerprint(self) -> list[str]:
        return [self.launcher.library.name, *sorted(host_macros())]

    def run(self, batch: Batch, start: int, stop: int) -> None:
        self.launcher.run(start, stop)
