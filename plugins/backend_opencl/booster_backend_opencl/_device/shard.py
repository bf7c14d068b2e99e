"""One device, loaded with its part of a model."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .._graph import operations as ops
from .._graph.values import Activation
from .._plan.batch import Batch
from .._plan.plan import Work
from .._plan.pools import PageLayout, Pool
from .banks import Banks
from .discovery import Device
from .launching import Bound, CpuLauncher, GpuLauncher, Launcher
from .packing import Packer
from .session import Session
from .source import Variant, write_source
from .weights import Places, upload


class Shard:
    def __init__(
        self,
        device: Device,
        variant: Variant,
        work: Work,
        layout: PageLayout,
        *,
        pages: Mapping[Pool, int],
        batch_bytes: int,
        threads: int,
        cache_folder: Path,
    ) -> None:
        """`batch_bytes` is the most that a batch takes without its counters."""
        self.device, self.variant, self.work = device, variant, work
        self._session = session = Session(device)
        matrices = work.matrices
        types = sorted({matrix.type for matrix in matrices})
        program = session.compile(write_source(variant, types, layout.cache_type), cache_folder)
        places = upload(session, matrices, variant.tile, threads)
        self.banks = {pool: Banks(session, layout.parts(work, pool), pages[pool]) for pool in Pool}
        self._scratch = session.allocate(work.scratch_bytes)

        kept = {
            each: (int(pool), place.at_bytes, place.page_bytes)
            for pool, banks in self.banks.items()
            for each, place in banks.places.items()
        }
        offsets = {contents: at for contents, (_, at) in places.items()}
        table, vectors = Packer(work, types, offsets, kept).pack()
        threads = device.units if device.is_gpu else min(threads, device.units)
        using = "" if device.is_gpu else f"{threads} thread{'s' * (threads > 1)}, "
        self.description = f"{device.name} ({using}{variant.name} kernels)"
        counters = (threads + 1) * (sum(1 for _ in work.operations) + 16)
        self._batch = session.allocate(batch_bytes + 4 * counters)
        operations = session.hold(np.frombuffer(table, np.uint8))
        bound = self._bind(places, layout, session.hold(vectors), operations)
        self._launcher: Launcher = (
            GpuLauncher(session.queue, program, bound, variant)
            if variant.name == "gpu"
            else CpuLauncher(session.queue, program, bound, variant, threads)
        )
        self._writes: list[object] = []

    def begin(self, batch: Batch) -> None:
        data = batch.pack(self._launcher.counters)
        self._writes.append(self._session.write(self._batch, 0, data, wait=False))

    def run(self, batch: Batch, start: int, stop: int) -> None:
        """Start those steps, without waiting for them."""
        self._launcher.run(batch, start, stop)
        self._session.queue.flush()

    def read(self, activation: Activation, rows: int) -> NDArray[np.float32]:
        values = np.empty((rows, activation.stride), np.float32)
        self._session.read(self._scratch, 4 * self.work.places[activation], values)
        return values

    def write(self, activation: Activation, values: NDArray[np.float32]) -> None:
        at = 4 * self.work.places[activation]
        self._writes.append(self._session.write(self._scratch, at, values, wait=False))

    def finish(self) -> None:
        self._session.queue.finish()
        self._writes.clear()

    def _bind(
        self, places: Places, layout: PageLayout, vectors: cl.Buffer, operations: cl.Buffer
    ) -> list[Bound]:
        """A step keeps the buffers of the one before where it can, so that they can be fused."""
        nothing = self._session.allocate(0)
        matrices = next((buffer for buffer, _ in places.values()), nothing)
        pools = {
            pool: next((place.buffer for place in banks.places.values()), nothing)
            for pool, banks in self.banks.items()
        }
        bound, at = [], 0
        for step in self.work.steps:
            for operation in step.operations:
                if isinstance(operation, ops.Embed | ops.Matmul):
                    matrices = places[operation.matrix.contents][0]
                elif isinstance(operation, ops.Store | ops.Attend):
                    pool = layout.pool_of(operation.cache)
                    pools[pool] = self.banks[pool].places[operation.cache].buffer
                elif isinstance(operation, ops.Convolve | ops.DeltaRule):
                    pools[Pool.STATE_POOL] = (
                        self.banks[Pool.STATE_POOL].places[operation.state].buffer
                    )
            buffers = (matrices, vectors, *pools.values(), self._scratch, self._batch, operations)
            bound.append(Bound(step, at, buffers))
            at += len(step.operations)
        return bound
