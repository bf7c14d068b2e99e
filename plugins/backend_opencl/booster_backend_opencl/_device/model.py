"""A model on its devices. It runs batches and moves pages, and knows nothing of sequences."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from booster_core import BackendSetup, Limits

from .._graph import operations as ops
from .._graph.graph import Graph
from .._graph.sizes import MAX_LOGIT_ROWS
from .._graph.values import Activation
from .._plan.batch import Batch
from .._plan.plan import DevicePlan, Exchange, ExecutionPlan
from .._plan.pools import PageLayout, Pool, pages_for
from .context import DeviceContext, MatrixLocations, PoolBuffers, upload_matrices
from .discovery import Device
from .environment import provide_linker, usable_cache_folder
from .launching import BoundStep, CpuLauncher, GpuLauncher
from .packing import pack_operations
from .source import KernelVariant, write_source

Floats = NDArray[np.float32]


class Shard:
    """One device, loaded with its part of a model."""

    def __init__(
        self, model: "DeviceModel", device: Device, variant: KernelVariant, plan: DevicePlan
    ) -> None:
        self.device, self.variant, self.plan = device, variant, plan
        self._context = context = DeviceContext(device)
        matrices, layout = plan.matrices, model.layout
        types = sorted({matrix.type for matrix in matrices})
        source = write_source(variant, types, layout.cache_type)
        program = context.compile(source, model.cache_folder)
        locations = upload_matrices(context, matrices, variant.tile_rows, model.threads)
        self.pools = {
            pool: PoolBuffers(context, layout.slices(plan, pool), pages)
            for pool, pages in model.pages.items()
        }
        self._scratch = context.allocate(plan.scratch_bytes)

        page_slices = {
            store: (int(pool), page_slice.offset_bytes, page_slice.page_bytes)
            for pool, buffers in self.pools.items()
            for store, page_slice in buffers.slices.items()
        }
        offsets = {identity: offset for identity, (_, offset) in locations.items()}
        table, vectors = pack_operations(plan, types, offsets, page_slices)
        if device.is_gpu:
            threads = device.compute_units
            self.description = f"{device.name} ({variant.name} kernels)"
        else:
            threads = min(model.threads, device.compute_units)
            noun = "threads" if threads > 1 else "thread"
            self.description = f"{device.name} ({threads} {noun}, {variant.name} kernels)"
        max_counters = (threads + 1) * (len(list(plan.operations)) + 16)
        self._batch = context.allocate(model.batch_bytes + 4 * max_counters)
        steps = self._bind(locations, layout, context.upload(vectors), context.upload(table))
        launcher_class = GpuLauncher if variant.name == "gpu" else CpuLauncher
        self._launcher = launcher_class(context.queue, program, steps, variant, threads)
        self._pending_writes: list[object] = []

    def begin(self, batch: Batch) -> None:
        data = batch.pack(self._launcher.counters)
        self._pending_writes.append(self._context.write(self._batch, 0, data, wait=False))

    def run(self, batch: Batch, start: int, stop: int) -> None:
        """Enqueue the steps from `start` up to `stop`, without waiting for them."""
        self._launcher.run(batch, start, stop)
        self._context.queue.flush()

    def read(self, activation: Activation, rows: int) -> Floats:
        values = np.empty((rows, activation.stride), np.float32)
        self._context.read(self._scratch, 4 * self.plan.offsets[activation], values)
        return values

    def write(self, activation: Activation, values: Floats) -> None:
        offset = 4 * self.plan.offsets[activation]
        self._pending_writes.append(self._context.write(self._scratch, offset, values, wait=False))

    def finish(self) -> None:
        self._context.queue.finish()
        self._pending_writes.clear()

    def _bind(
        self,
        locations: MatrixLocations,
        layout: PageLayout,
        vectors: cl.Buffer,
        operations: cl.Buffer,
    ) -> list[BoundStep]:
        """Choose each step's buffers. A step keeps those of the step before it where it can,
        because only steps with the same buffers can share a launch."""
        empty = self._context.allocate(0)
        matrices = next((buffer for buffer, _ in locations.values()), empty)
        pools = {
            pool: next((page_slice.buffer for page_slice in buffers.slices.values()), empty)
            for pool, buffers in self.pools.items()
        }
        steps, op_index = [], 0
        for step in self.plan.steps:
            for operation in step.operations:
                if isinstance(operation, ops.Embed | ops.Matmul):
                    matrices = locations[operation.matrix.identity][0]
                elif isinstance(operation, ops.KvStore | ops.Attention):
                    pool = layout.pool_of(operation.cache)
                    pools[pool] = self.pools[pool].slices[operation.cache].buffer
                elif isinstance(operation, ops.Convolve | ops.DeltaRule):
                    pool = Pool.STATE_POOL
                    pools[pool] = self.pools[pool].slices[operation.state].buffer
            buffers = (matrices, vectors, *pools.values(), self._scratch, self._batch, operations)
            steps.append(BoundStep(step, op_index, buffers))
            op_index += len(step.operations)
        return steps


class DeviceModel:
    """The shards of a model, which it runs in step and passes activations between."""

    def __init__(
        self,
        setup: BackendSetup,
        graph: Graph,
        plan: ExecutionPlan,
        variants: Mapping[Device, KernelVariant],
        limits: Limits,
    ) -> None:
        self.plan, self.threads = plan, setup.threads
        self.cache_folder = usable_cache_folder(setup.cache_folder / "opencl")
        self.layout = PageLayout(graph, setup.options.cache_type, limits.context)
        full_pages = pages_for(limits.cache_tokens) + limits.sequences
        self.pages = {
            Pool.FULL_POOL: full_pages,
            Pool.WINDOW_POOL: min(pages_for(setup.costs.window_tokens), full_pages),
            Pool.STATE_POOL: limits.sequences,
        }
        batch_pages = limits.sequences * pages_for(limits.context)
        self.batch_bytes = Batch.max_bytes(plan.max_rows, batch_pages)
        if any(device.is_pocl for device in variants):
            provide_linker()
        self.shards = [
            Shard(self, device, variants[device], own)
            for device, own in zip(variants, plan.device_plans, strict=True)
        ]
        self.device = " + ".join(shard.description for shard in self.shards)
        self.on_gpu = any(device.is_gpu for device in variants)

    def run(self, batch: Batch) -> Floats:
        """Return the graph's result for each output row. Rows have padding after their columns."""
        result = self._run_from(batch, 0, [0] * len(self.shards))
        if len(result) < batch.outputs:
            # A pass gives the logits of a few rows. Its last steps are repeated for the others.
            first_rows = result
            result = np.empty((batch.outputs, first_rows.shape[1]), np.float32)
            result[:MAX_LOGIT_ROWS] = first_rows
            for row in range(MAX_LOGIT_ROWS, batch.outputs, MAX_LOGIT_ROWS):
                batch.choose_logits(row)
                result[row : row + MAX_LOGIT_ROWS] = self._run_from(batch, *self.plan.logits_from)
        for shard in self.shards:
            shard.finish()
        return result

    def read_page(self, pool: Pool, page: int) -> NDArray[np.uint8]:
        values = np.empty(self.layout.page_bytes[pool], np.uint8)
        for shard in self.shards:
            shard.pools[pool].read(page, values)
        return values

    def write_page(self, pool: Pool, page: int, values: NDArray[np.uint8]) -> None:
        for shard in self.shards:
            shard.pools[pool].write(page, values)

    def copy_page(self, pool: Pool, source: int, target: int) -> None:
        for shard in self.shards:
            shard.pools[pool].copy(source, target)

    def _run_from(self, batch: Batch, first_exchange: int, starts: Sequence[int]) -> Floats:
        for shard in self.shards:
            shard.begin(batch)
        for exchange in self.plan.exchanges[first_exchange:]:
            for shard, start, stop in zip(self.shards, starts, exchange.stops, strict=True):
                shard.run(batch, start, stop)
            whole = self._exchange(exchange, batch)
            starts = exchange.stops
        return whole

    def _exchange(self, exchange: Exchange, batch: Batch) -> Floats:
        activation = exchange.activation
        rows = batch.count(exchange.rows) * activation.rows_per_token
        if not rows:
            return np.empty((0, activation.stride), np.float32)
        devices = {device for device, _ in exchange.sources}
        held = {device: self.shards[device].read(activation, rows) for device in devices}
        if len(held) == 1:
            (whole,) = held.values()
        else:
            whole = np.zeros((rows, activation.stride), np.float32)
            for device, columns in exchange.sources:
                own = slice(columns.start, columns.stop)
                whole[:, own] += held[device][:, own]
        for target in exchange.targets:
            self.shards[target].write(activation, whole)
        return whole
