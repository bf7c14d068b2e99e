"""A model on its devices. It runs batches and moves pages, and knows nothing of sequences."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .._graph.sizes import MOST_LOGIT_ROWS
from .._plan.batch import Batch
from .._plan.plan import Exchange, Plan
from .._plan.pools import PageLayout, Pool
from .shard import Shard

Floats = NDArray[np.float32]


class Model:
    def __init__(
        self, plan: Plan, layout: PageLayout, pages: Mapping[Pool, int], shards: Sequence[Shard]
    ) -> None:
        self.plan, self.layout, self.pages, self.shards = plan, layout, pages, shards
        self.device = " + ".join(shard.description for shard in shards)
        self.on_gpu = any(shard.device.is_gpu for shard in shards)

    def run(self, batch: Batch) -> Floats:
        """The graph's result for each output row, with padding after its columns."""
        result = self._run_from(batch, 0, [0] * len(self.shards))
        if len(result) < batch.outputs:
            first_rows, result = result, np.empty((batch.outputs, result.shape[1]), np.float32)
            result[:MOST_LOGIT_ROWS] = first_rows
            for first in range(MOST_LOGIT_ROWS, batch.outputs, MOST_LOGIT_ROWS):
                batch.choose_logits(first)
                result[first : first + MOST_LOGIT_ROWS] = self._run_from(
                    batch, *self.plan.logits_from
                )
        for shard in self.shards:
            shard.finish()
        return result

    def read_page(self, pool: Pool, page: int) -> NDArray[np.uint8]:
        values = np.empty(self.layout.page_bytes[pool], np.uint8)
        for shard in self.shards:
            shard.banks[pool].read(page, values)
        return values

    def write_page(self, pool: Pool, page: int, values: NDArray[np.uint8]) -> None:
        for shard in self.shards:
            shard.banks[pool].write(page, values)

    def copy_page(self, pool: Pool, source: int, target: int) -> None:
        for shard in self.shards:
            shard.banks[pool].copy(source, target)

    def _run_from(self, batch: Batch, first_exchange: int, starts: Sequence[int]) -> Floats:
        for shard in self.shards:
            shard.begin(batch)
        for exchange in self.plan.exchanges[first_exchange:]:
            for shard, start, stop in zip(self.shards, starts, exchange.stops, strict=True):
                shard.run(batch, start, stop)
            whole, starts = self._exchange(exchange, batch), exchange.stops
        return whole

    def _exchange(self, exchange: Exchange, batch: Batch) -> Floats:
        activation = exchange.activation
        rows = batch.count(exchange.rows) * activation.copies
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
