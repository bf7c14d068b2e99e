"""A model on its devices. It runs batches and moves pages, and knows nothing of sequences."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from booster_core import BackendSetup, Limits, Shortlist

from .._graph.graph import Graph
from .._graph.sizes import MAX_LOGIT_ROWS
from .._plan.batch import Batch
from .._plan.plan import DevicePlan, Exchange, ExecutionPlan, RowSet
from .._plan.pools import PageLayout, Pool, pages_for
from .cpu_shard import CpuShard
from .discovery import Device
from .environment import kernel_cache_folder
from .shard import Floats, Shard, ShardSetup
from .source import KernelVariant

if TYPE_CHECKING:
    from .shortlists import Shortlister

StepRunner = Callable[[Shard, Batch, int, int], None]
"""`_run_steps`, or something that watches it."""


def _run_steps(shard: Shard, batch: Batch, start: int, stop: int) -> None:
    shard.run(batch, start, stop)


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
        """Each shard must then be told to `compile` its kernels."""
        self.plan, self.head = plan, graph.head
        self.cache_folder = kernel_cache_folder(setup)
        self.layout = PageLayout(graph, setup.options.cache_type, limits.context)
        full_pages = pages_for(limits.cache_tokens) + limits.sequences
        self.pages = {
            Pool.FULL_POOL: full_pages,
            Pool.WINDOW_POOL: min(pages_for(setup.costs.window_tokens), full_pages),
            Pool.STATE_POOL: limits.sequences,
        }
        batch_pages = limits.sequences * pages_for(limits.context)
        shard_setup = ShardSetup(
            layout=self.layout,
            pages=self.pages,
            max_rows=plan.max_rows,
            batch_bytes=Batch.max_bytes(plan.max_rows, batch_pages),
            threads=setup.threads,
            shares_cores=setup.shares_cores,
            cache_folder=self.cache_folder,
        )
        self.shards = [
            _new_shard(shard_setup, device, own, variants[device])
            for device, own in zip(variants, plan.device_plans, strict=True)
        ]
        self.on_gpu = any(device.is_gpu for device in variants)

        self.shortlister: Shortlister | None = None
        """Set if the logits all end up on one device that has the GPU's kernels."""
        (holder, _), *others = plan.exchanges[-1].sources
        has_logits = plan.exchanges[-1].rows == RowSet.LOGIT_ROWS
        if has_logits and not others:
            self.shortlister = self.shards[holder].new_shortlister(graph.result, graph.vocab_size)

    @property
    def device(self) -> str:
        return " + ".join(shard.description for shard in self.shards)

    def run(self, batch: Batch, run_steps: StepRunner = _run_steps) -> Floats:
        """Return the graph's result for each output row. Rows have padding after their columns."""
        self._compute(batch, self.plan.exchanges, [0] * len(self.shards), run_steps)
        result = self._exchange(self.plan.exchanges[-1], batch)
        if len(result) < batch.outputs:
            # A pass gives the logits of a few rows. Its last steps are repeated for the others.
            first_rows = result
            result = np.empty((batch.outputs, first_rows.shape[1]), np.float32)
            result[:MAX_LOGIT_ROWS] = first_rows
            for row in range(MAX_LOGIT_ROWS, batch.outputs, MAX_LOGIT_ROWS):
                self._compute_logits(batch, row)
                result[row : row + MAX_LOGIT_ROWS] = self._exchange(self.plan.exchanges[-1], batch)
        self._finish()
        return result

    def run_shortlists(self, batch: Batch) -> list[Shortlist | None]:
        """Like `run`, but the logits stay on their device, where `read_logits` finds them."""
        assert self.shortlister
        self._compute(batch, self.plan.exchanges, [0] * len(self.shards))
        shortlists = []
        for row in range(0, batch.outputs, MAX_LOGIT_ROWS):
            if row:
                self._compute_logits(batch, row)
            shortlists += self.shortlister.find(batch.temperatures[row : row + MAX_LOGIT_ROWS])
        self._finish()
        return shortlists

    def read_logits(self, batch: Batch, row: int) -> Floats:
        """One row of the batch that `run_shortlists` has just run."""
        assert self.shortlister
        first_row = row - row % MAX_LOGIT_ROWS
        if first_row != batch.first_logit_row:
            self._compute_logits(batch, first_row)
        logits = self.shortlister.logits.activation
        values: Floats = self.shortlister.shard.read(logits, 1, row - first_row)[0]
        return values

    def read_hidden(self, rows: int) -> Floats:
        """The hidden states of the last pass's output rows, until a head's pass overwrites them."""
        assert self.head
        return self._hidden_holders()[0].read(self.head.hidden.activation, rows)

    def run_head(self, batch: Batch, hidden: Floats) -> tuple[Floats, Floats]:
        """Run the MTP head on one token. Returns its logits, and its own hidden state."""
        assert self.head
        for shard in self._hidden_holders():
            shard.write(self.head.hidden.activation, hidden)
        exchanges = self.plan.head_exchanges
        self._compute(batch, exchanges[:-1], self.plan.exchanges[-1].stops)
        logits, next_hidden = (self._exchange(each, batch)[0] for each in exchanges[-2:])
        self._finish()
        return logits, next_hidden

    def _hidden_holders(self) -> list[Shard]:
        assert self.head
        return [shard for shard in self.shards if self.head.hidden.activation in shard.plan.offsets]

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

    def _compute(
        self,
        batch: Batch,
        exchanges: Sequence[Exchange],
        starts: Sequence[int],
        run_steps: StepRunner = _run_steps,
    ) -> None:
        """Enqueue all that is left of a pass, but for the last exchange, which reads its result."""
        for shard in self.shards:
            shard.begin(batch)
        for exchange in exchanges:
            for shard, start, stop in zip(self.shards, starts, exchange.stops, strict=True):
                run_steps(shard, batch, start, stop)
            if exchange.targets:
                self._exchange(exchange, batch)
            starts = exchange.stops

    def _compute_logits(self, batch: Batch, first_row: int) -> None:
        batch.choose_logits(first_row)
        first_exchange, starts = self.plan.logits_from
        self._compute(batch, self.plan.exchanges[first_exchange:], starts)

    def _finish(self) -> None:
        for shard in self.shards:
            shard.finish()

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


def _new_shard(
    setup: ShardSetup, device: Device, plan: DevicePlan, variant: KernelVariant
) -> Shard:
    if variant.name != "gpu":
        return CpuShard(setup, device, plan, variant)
    from .gpu_shard import GpuShard  # it imports pyopencl, which a machine with no GPU may lack

    return GpuShard(setup, device, plan, variant)
