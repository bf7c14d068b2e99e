"""One device, loaded with its part of a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._graph.values import Activation
from .._plan.batch import Batch
from .._plan.plan import DevicePlan
from .._plan.pools import PageLayout, Pool
from .binding import bind_steps
from .context import DeviceContext, PoolBuffers, upload_matrices
from .cpu_launcher import CpuLauncher
from .discovery import Device
from .gpu_choices import KernelChooser
from .gpu_kernels import GpuKernels
from .gpu_launcher import GpuLauncher
from .packing import Packer
from .source import KernelVariant, cpu_source

Floats = NDArray[np.float32]


@dataclass(frozen=True, kw_only=True)
class ShardSetup:
    """What all the shards of a model have in common."""

    layout: PageLayout
    pages: Mapping[Pool, int]
    max_rows: int
    batch_bytes: int
    threads: int
    cache_folder: Path


class Shard:
    """Holds a device's buffers, and runs its steps once `compile` has given it kernels."""

    variant: KernelVariant
    launcher: CpuLauncher | GpuLauncher

    def __init__(self, setup: ShardSetup, device: Device, plan: DevicePlan, tile_rows: int) -> None:
        self.device, self.plan, self._setup = device, plan, setup
        self.layout = setup.layout
        self.context = context = DeviceContext(device)
        locations = upload_matrices(context, plan.matrices, tile_rows, setup.threads)
        self.pools = {
            pool: PoolBuffers(context, setup.layout.slices(plan, pool), pages)
            for pool, pages in setup.pages.items()
        }
        self._scratch = context.allocate(plan.scratch_bytes)
        units = device.compute_units
        self._threads = units if device.is_gpu else min(setup.threads, units)
        max_counters = (self._threads + 1) * (len(list(plan.operations)) + 16)
        self._batch = context.allocate(setup.batch_bytes + 4 * max_counters)

        page_slices = {
            store: (int(pool), page_slice.offset_bytes, page_slice.page_bytes)
            for pool, buffers in self.pools.items()
            for store, page_slice in buffers.slices.items()
        }
        offsets = {identity: offset for identity, (_, offset) in locations.items()}
        self._packer = Packer(plan, offsets, page_slices)
        self._steps = bind_steps(
            plan,
            setup.layout,
            locations,
            self.pools,
            vectors=context.upload(self._packer.vectors),
            scratch=self._scratch,
            batch=self._batch,
            operations=context.upload(self._packer.table),
            empty=context.allocate(0),
        )
        self._packer.vectors.clear()
        self._pending_writes: list[object] = []

    def compile(self, variant: KernelVariant) -> None:
        setup, context, cache_type = self._setup, self.context, self.layout.cache_type
        self.variant = variant
        if variant.name == "gpu":
            chooser = KernelChooser(self.plan.steps, self.device.compute_units)
            kernels = GpuKernels(context, variant, cache_type, setup.cache_folder)
            kernels.compile(chooser.all_kernels(setup.max_rows), setup.threads)
            self.launcher = GpuLauncher(context, kernels, chooser, self._steps, self._packer)
        else:
            types = sorted({matrix.type for matrix in self.plan.matrices})
            program = context.compile(cpu_source(variant, types, cache_type), setup.cache_folder)
            self.launcher = CpuLauncher(context.queue, program, self._steps, variant, self._threads)

    @property
    def description(self) -> str:
        if self.device.is_gpu:
            return f"{self.device.name} ({self.variant})"
        noun = "threads" if self._threads > 1 else "thread"
        return f"{self.device.name} ({self._threads} {noun}, {self.variant})"

    def begin(self, batch: Batch) -> None:
        data = batch.pack(self.launcher.counters)
        self._pending_writes.append(self.context.write(self._batch, 0, data, wait=False))

    def run(self, batch: Batch, start: int, stop: int) -> None:
        """Enqueue the steps from `start` up to `stop`, without waiting for them."""
        self.launcher.run(batch, start, stop)
        self.context.queue.flush()

    def read(self, activation: Activation, rows: int, first_row: int = 0) -> Floats:
        values = np.empty((rows, activation.stride), np.float32)
        offset = self.plan.offsets[activation] + first_row * activation.stride
        self.context.read(self._scratch, 4 * offset, values)
        return values

    def write(self, activation: Activation, values: Floats) -> None:
        offset = 4 * self.plan.offsets[activation]
        self._pending_writes.append(self.context.write(self._scratch, offset, values, wait=False))

    def finish(self) -> None:
        self.context.queue.finish()
        self._pending_writes.clear()
