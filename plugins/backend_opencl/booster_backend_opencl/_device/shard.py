"""One device, loaded with its part of a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._graph.values import Activation, Value
from .._plan.batch import Batch
from .._plan.plan import DevicePlan
from .._plan.pools import PageLayout, Pool
from .binding import bind_steps
from .buffers import DeviceMemory, PoolBuffers, upload_matrices
from .packing import Packer
from .source import KernelVariant

if TYPE_CHECKING:
    from .shortlists import Shortlister

Floats = NDArray[np.float32]


@dataclass(frozen=True, kw_only=True)
class ShardSetup:
    """What all the shards of a model have in common."""

    layout: PageLayout
    pages: Mapping[Pool, int]
    max_rows: int
    batch_bytes: int
    threads: int
    shares_cores: bool
    cache_folder: Path


class Shard(ABC):
    """Holds a device's buffers, and runs its steps once `compile` has given it kernels."""

    def __init__(
        self, setup: ShardSetup, context: DeviceMemory, plan: DevicePlan, variant: KernelVariant
    ) -> None:
        self.context, self.device, self.variant = context, context.device, variant
        self.plan, self.layout, self._setup = plan, setup.layout, setup
        locations = upload_matrices(context, plan.matrices, variant.tile_rows, setup.threads)
        self.pools = {
            pool: PoolBuffers(context, setup.layout.slices(plan, pool), pages)
            for pool, pages in setup.pages.items()
        }
        self._scratch = context.allocate(plan.scratch_bytes)
        self._batch = context.allocate(setup.batch_bytes)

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

    @abstractmethod
    def compile(self, variant: KernelVariant) -> None:
        """Switch to these kernels, which must suit the plan. Raises InvalidSettings."""

    @property
    @abstractmethod
    def description(self) -> str: ...

    @property
    @abstractmethod
    def fingerprint(self) -> list[str]:
        """Strings that identify the compiled kernels, and on a CPU also its features."""

    @abstractmethod
    def run(self, batch: Batch, start: int, stop: int) -> None:
        """Run the steps from `start` up to `stop`. A GPU goes on with them after this returns."""

    def new_shortlister(self, logits: Value, vocabulary_size: int) -> "Shortlister | None":
        """What picks the best logits on the device, where fetching whole rows is slow."""
        return None

    def begin(self, batch: Batch) -> None:
        self._pending_writes.append(self.context.write(self._batch, 0, batch.pack(), wait=False))

    def read(self, activation: Activation, rows: int, first_row: int = 0) -> Floats:
        values = np.empty((rows, activation.stride), np.float32)
        offset = self.plan.offsets[activation] + first_row * activation.stride
        self.context.read(self._scratch, 4 * offset, values)
        return values

    def write(self, activation: Activation, values: Floats) -> None:
        offset = 4 * self.plan.offsets[activation]
        self._pending_writes.append(self.context.write(self._scratch, offset, values, wait=False))

    def finish(self) -> None:
        self.context.finish()
        self._pending_writes.clear()
