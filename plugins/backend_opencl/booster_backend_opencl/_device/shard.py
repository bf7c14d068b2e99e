"""One device, loaded with its part of a model."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._graph.batch import Batch
from .._graph.plan import Work
from .._graph.scratch import Region, Scratch
from .._graph.steps import pack
from .._model.model import Model
from .cache import Cache
from .discovery import Device
from .launching import Bound, CpuLauncher, GpuLauncher, Launcher
from .session import Session
from .source import Variant, write_source
from .weights import upload


class Shard:
    def __init__(
        self,
        device: Device,
        variant: Variant,
        model: Model,
        work: Work,
        scratch: Scratch,
        *,
        pages: int,
        batch_pages: int,
        threads: int,
        cache_folder: Path,
    ) -> None:
        """`batch_pages` is the most that the sequences of one batch can list."""
        self.device, self.variant, self.work = device, variant, work
        self._session = session = Session(device)
        types = sorted({matrix.type for matrix in work.matrices})
        program = session.compile(write_source(variant, model, types), cache_folder)
        places = upload(session, work.matrices, variant.tile, threads)
        self.cache = Cache(session, work.cached, model.head, pages)
        self._scratch = session.allocate(scratch.size_bytes(len(work.tokens)))

        # A step that needs no matrix or no cache takes the last one's, so that they can be fused.
        matrices = places[work.matrices[0]][0]
        bank = self.cache.banks[0].buffer if self.cache.banks else session.allocate(0)
        chosen = []
        for step in work.steps:
            if step.weights:
                matrices, at = places[step.weights]
                step.type, step.matrix = types.index(step.weights.type), at // 64
            if step.layer is not None:
                own = self.cache.bank_of(step.layer)
                bank, step.slots = own.buffer, len(own.layers) * len(own.heads)
                step.slot = own.layers.index(step.layer) * len(own.heads)
            chosen.append((step, matrices, bank))
        threads = device.units if device.is_gpu else min(threads, device.units)
        using = "" if device.is_gpu else f"{threads} thread{'s' * (threads > 1)}, "
        self.description = f"{device.name} ({using}{variant.name} kernels)"
        counters = (threads + 1) * (len(work.steps) + 16)
        self._batch = session.allocate(Batch.most_bytes(scratch.rows, batch_pages, counters))
        vectors, steps = session.hold(np.concatenate(work.vectors)), session.hold(pack(work.steps))
        bound = [
            Bound(step, (matrices, vectors, bank, self._scratch, self._batch, steps))
            for step, matrices, bank in chosen
        ]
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

    def read(self, region: Region, rows: int) -> NDArray[np.float32]:
        values = np.empty((rows, region.stride), np.float32)
        self._session.read(self._scratch, 4 * region.at, values)
        return values

    def write(self, region: Region, values: NDArray[np.float32]) -> None:
        self._writes.append(self._session.write(self._scratch, 4 * region.at, values, wait=False))

    def finish(self) -> None:
        self._session.queue.finish()
        self._writes.clear()
