"""A shard that runs the GPU's kernels through an OpenCL driver."""

from .._graph.values import Value
from .._plan.batch import Batch
from .._plan.plan import DevicePlan
from .context import DeviceContext
from .discovery import Device
from .gpu_choices import KernelChooser
from .gpu_kernels import GpuKernels
from .gpu_launcher import GpuLauncher
from .shard import Shard, ShardSetup
from .shortlists import Shortlister
from .source import KernelVariant


class GpuShard(Shard):
    """Its steps are enqueued, and run while the host goes on."""

    context: DeviceContext
    launcher: GpuLauncher

    def __init__(
        self, setup: ShardSetup, device: Device, plan: DevicePlan, variant: KernelVariant
    ) -> None:
        super().__init__(setup, DeviceContext(device), plan, variant)

    def compile(self, variant: KernelVariant) -> None:
        setup, self.variant = self._setup, variant
        cache_type = self.layout.cache_type
        chooser = KernelChooser(self.plan.steps, variant, cache_type, self.device.compute_units)
        kernels = GpuKernels(self.context, variant, cache_type, setup.cache_folder)
        kernels.compile(chooser.all_kernels(setup.max_rows), setup.threads)
        self.launcher = GpuLauncher(self.context, kernels, chooser, self._steps, self._packer)

    @property
    def description(self) -> str:
        return f"{self.device.name} ({self.variant})"

    @property
    def fingerprint(self) -> list[str]:
        return [compiled.source for compiled in self.launcher.kernels.compiled.values()]

    def run(self, batch: Batch, start: int, stop: int) -> None:
        self.launcher.run(batch, start, stop)
        self.context.queue.flush()

    def new_shortlister(self, logits: Value, vocabulary_size: int) -> Shortlister:
        return Shortlister(self, logits, vocabulary_size)
