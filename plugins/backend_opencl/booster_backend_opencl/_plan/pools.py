"""What sequences keep between passes: three pools of pages, and where each layer is in a page."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from .._graph.graph import Graph
from .._graph.sizes import PAGE
from .._graph.values import KvCache, State
from .._options import CacheType
from .plan import Work

REWIND_TOKENS = 4096
"""How much a sliding-window layer keeps beyond its window, so that a sequence can go back."""

SQUARES = {
    "f16": np.dtype([("cells", "<u2", (32, 32))]),
    "q8_0": np.dtype([("cells", "i1", (32, 32)), ("scales", "<u2", (PAGE,))]),
}
"""A page's tokens by 32 numbers of their keys or values, as in `kernels/operations/cache.cl`."""


class Pool(IntEnum):
    FULL_POOL = 0
    """A page is 32 tokens, of the layers that keep all of a sequence."""
    WINDOW_POOL = 1
    """The same, of the layers that keep only its end."""
    STATE_POOL = 2
    """A page is one sequence's convolutions and recurrences."""


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


class PageLayout:
    """A page of the whole model, as the host sees it. A device holds some parts of each."""

    def __init__(self, graph: Graph, cache_type: CacheType, context: int) -> None:
        self.cache_type, self.square = cache_type, SQUARES[cache_type]
        window = max((cache.window for cache in graph.caches), default=0)
        self.window = window if context > window + REWIND_TOKENS else 0
        """The longest of the window pool's layers. At a short context that pool has none."""
        self.page_bytes = dict.fromkeys(Pool, 0)
        self._starts: dict[KvCache | State, int] = {}
        for cache in graph.caches:
            self._add(cache, cache.kv_heads * self._head_bytes(cache))
        for state in graph.states:
            self._add(state, 4 * state.floats)

    def pool_of(self, kept: KvCache | State) -> Pool:
        if isinstance(kept, State):
            return Pool.STATE_POOL
        return Pool.WINDOW_POOL if kept.window and self.window else Pool.FULL_POOL

    def key_squares(self, pool: Pool) -> NDArray[np.bool_]:
        """For each square of a page, whether it holds keys."""
        flags: list[bool] = []
        for cache in self._starts:
            if isinstance(cache, KvCache) and self.pool_of(cache) == pool:
                count = cache.head // 32
                flags += ([True] * count + [False] * count) * cache.kv_heads
        return np.array(flags, np.bool_)

    def window_pages(self, sequences: int, batch_tokens: int, affordable_bytes: int) -> int:
        """The size of the window pool: a batch, one sequence's way back, and the window of every
        sequence, or of as many as can be afforded. The others then wait their turn."""
        each, shared = pages_for(self.window) + 3, pages_for(batch_tokens + REWIND_TOKENS)
        affordable = affordable_bytes // max(self.page_bytes[Pool.WINDOW_POOL], 1)
        return min(max(affordable, shared + each), shared + sequences * each)

    def parts(self, work: Work, pool: Pool) -> dict[KvCache | State, range]:
        """The bytes that a device holds of each page of a pool."""
        parts: dict[KvCache | State, range] = {}
        for cache, heads in work.cached.items():
            start, size = self._starts[cache], self._head_bytes(cache)
            parts[cache] = range(start + heads.start * size, start + heads.stop * size)
        for state in work.states:
            parts[state] = range(self._starts[state], self._starts[state] + 4 * state.floats)
        return {kept: own for kept, own in parts.items() if self.pool_of(kept) == pool}

    def _head_bytes(self, cache: KvCache) -> int:
        return 2 * cache.head // 32 * self.square.itemsize

    def _add(self, kept: KvCache | State, size_bytes: int) -> None:
        pool = self.pool_of(kept)
        self._starts[kept] = self.page_bytes[pool]
        self.page_bytes[pool] += size_bytes
