"""The memory that sequences keep between passes: three pools of pages, and the layout of a page."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from .._graph.graph import Graph
from .._graph.sizes import PAGE_TOKENS
from .._graph.values import KvCache, State
from .._options import CacheType
from .plan import DevicePlan

REWIND_TOKENS = 4096
"""Tokens that a sliding-window layer keeps before its window, so that a sequence can be rewound."""

KV_TILES = {
    "f16": np.dtype([("elements", "<u2", (32, 32))]),
    "q8_0": np.dtype([("elements", "i1", (32, 32)), ("scales", "<u2", (PAGE_TOKENS,))]),
}
"""The `KvTile` of `kernels/operations/kv_cache.cl`: 32 dimensions of a head for a page's tokens."""


class Pool(IntEnum):
    """The kinds of page."""

    FULL_POOL = 0
    """A page is the keys and values of 32 tokens, in the layers that keep a whole sequence."""
    WINDOW_POOL = 1
    """A page is 32 tokens in the sliding-window layers, which keep only a sequence's end."""
    STATE_POOL = 2
    """A page is one sequence's state in all convolutions and recurrences, each with its log."""


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_TOKENS)


class PageLayout:
    """Where each layer is in a page, as the host sees it. A device holds slices of each page."""

    def __init__(self, graph: Graph, cache_type: CacheType, context: int) -> None:
        self.cache_type, self.kv_tile = cache_type, KV_TILES[cache_type]
        window = max((cache.window for cache in graph.caches), default=0)
        self.window = window if context > window + REWIND_TOKENS else 0
        """The longest sliding window, or 0 if the context is too short to need the window pool."""
        self.page_bytes = dict.fromkeys(Pool, 0)
        self._starts: dict[KvCache | State, int] = {}
        for cache in graph.caches:
            self._add(cache, self.cache_bytes(cache))
        for state in graph.states:
            self._add(state, state.size_bytes)

    def pool_of(self, store: KvCache | State) -> Pool:
        if isinstance(store, State):
            return Pool.STATE_POOL
        return Pool.WINDOW_POOL if store.window and self.window else Pool.FULL_POOL

    def key_tiles(self, pool: Pool) -> NDArray[np.bool_]:
        """For each tile of a page, whether it holds keys and not values."""
        flags: list[bool] = []
        for cache in self._starts:
            if isinstance(cache, KvCache) and self.pool_of(cache) == pool:
                count = cache.head_size // 32
                flags += ([True] * count + [False] * count) * cache.kv_heads
        return np.array(flags, np.bool_)

    def state_slices(self) -> list[slice]:
        """The bytes of a page of the state pool that are states, and not their logs."""
        states = (each for each in self._starts if isinstance(each, State))
        return [slice(self._starts[each], self._starts[each] + 4 * each.floats) for each in states]

    def window_pages(self, sequences: int, batch_tokens: int, affordable_bytes: int) -> int:
        """The size of the window pool. It holds a batch, one sequence's `REWIND_TOKENS`, and the
        windows of as many sequences as are affordable. Other sequences wait their turn."""
        per_sequence = pages_for(self.window) + 3
        shared = pages_for(batch_tokens + REWIND_TOKENS)
        affordable = affordable_bytes // max(self.page_bytes[Pool.WINDOW_POOL], 1)
        return min(max(affordable, shared + per_sequence), shared + sequences * per_sequence)

    def slices(self, plan: DevicePlan, pool: Pool) -> dict[KvCache | State, range]:
        """The bytes that a device holds of each page of a pool."""
        slices: dict[KvCache | State, range] = {}
        for cache, heads in plan.kv_heads.items():
            start, size = self._starts[cache], self._head_bytes(cache)
            slices[cache] = range(start + heads.start * size, start + heads.stop * size)
        for state in plan.states:
            slices[state] = range(self._starts[state], self._starts[state] + state.size_bytes)
        return {store: own for store, own in slices.items() if self.pool_of(store) == pool}

    def cache_bytes(self, cache: KvCache) -> int:
        """What one layer takes of a page."""
        return cache.kv_heads * self._head_bytes(cache)

    def _head_bytes(self, cache: KvCache) -> int:
        return 2 * cache.head_size // 32 * self.kv_tile.itemsize

    def _add(self, store: KvCache | State, size_bytes: int) -> None:
        pool = self.pool_of(store)
        self._starts[store] = self.page_bytes[pool]
        self.page_bytes[pool] += size_bytes
