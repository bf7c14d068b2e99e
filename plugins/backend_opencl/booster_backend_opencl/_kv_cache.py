"""The host's side of the paged KV cache: page tables, copy-on-write forks, saving and loading."""

import heapq
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from booster_core import CacheFull

from ._device.model import DeviceModel
from ._graph.sizes import PAGE_TOKENS
from ._model.types import Bytes
from ._plan.pools import Pool, pages_for


class PageTable:
    """The pages of one pool that each sequence holds. Forks share a page until one writes to it."""

    def __init__(self, pages: int, sequences: int, copy: Callable[[int, int], None]) -> None:
        self.pages_of = [array("i") for _ in range(sequences)]
        self.lengths = [0] * sequences
        self._evicted = [0] * sequences  # how many of a sequence's first pages are freed
        self._copy = copy
        self._ref_counts = [0] * pages
        self._free = list(range(pages))  # a min-heap, so that high pages stay untouched

    def has_room(self, additions: Sequence[tuple[int, int]]) -> bool:
        """Whether there are pages for all these pairs of a sequence and a number of new tokens."""
        needed = 0
        writers = Counter[int]()
        for seq, count in additions:
            needed += pages_for(self.lengths[seq] + count) - len(self.pages_of[seq])
            if self.lengths[seq] % PAGE_TOKENS:
                last = self.pages_of[seq][-1]
                writers[last] += 1
                # Each writer copies a shared page, except the last one that holds it.
                if writers[last] < self._ref_counts[last]:
                    needed += 1
        return needed <= len(self._free)

    def grow(self, additions: Sequence[tuple[int, int]]) -> None:
        """Allocate pages for the new tokens, or raise CacheFull and change nothing."""
        if not self.has_room(additions):
            raise CacheFull
        for seq, count in additions:
            own = self.pages_of[seq]
            if self.lengths[seq] % PAGE_TOKENS and self._ref_counts[own[-1]] > 1:
                shared = own[-1]
                self._ref_counts[shared] -= 1
                own[-1] = self._allocate()
                self._copy(shared, own[-1])
            self.lengths[seq] += count
            while len(own) * PAGE_TOKENS < self.lengths[seq]:
                own.append(self._allocate())

    def truncate(self, seq: int, n: int) -> None:
        self.lengths[seq] = n = min(n, self.lengths[seq])
        kept = pages_for(n)
        self._release(self.pages_of[seq][max(kept, self._evicted[seq]) :])
        del self.pages_of[seq][kept:]
        self._evicted[seq] = min(self._evicted[seq], kept)

    def fork(self, source: int, target: int, n: int) -> None:
        self.truncate(target, 0)
        self.lengths[target] = n = min(n, self.lengths[source])
        self.pages_of[target] = self.pages_of[source][: pages_for(n)]
        self._evicted[target] = min(self._evicted[source], pages_for(n))
        for page in self.pages_of[target][self._evicted[target] :]:
            self._ref_counts[page] += 1

    def first_held(self, seq: int) -> int:
        """The position of a sequence's first token that has not been evicted."""
        return self._evicted[seq] * PAGE_TOKENS

    def evict_before(self, seq: int, position: int) -> None:
        """Free the pages that hold only tokens before `position`."""
        if position // PAGE_TOKENS > self._evicted[seq]:
            self._release(self.pages_of[seq][self._evicted[seq] : position // PAGE_TOKENS])
            self._evicted[seq] = position // PAGE_TOKENS

    def restart_at(self, seq: int, position: int) -> None:
        """Make a sequence `position` tokens long, which is whole pages, all of them evicted."""
        self.truncate(seq, 0)
        self.pages_of[seq] = array("i", [0]) * (position // PAGE_TOKENS)
        self.lengths[seq], self._evicted[seq] = position, position // PAGE_TOKENS

    def _allocate(self) -> int:
        page = heapq.heappop(self._free)
        self._ref_counts[page] = 1
        return page

    def _release(self, pages: Sequence[int]) -> None:
        for page in pages:
            self._ref_counts[page] -= 1
            if not self._ref_counts[page]:
                heapq.heappush(self._free, page)


class KvPool(PageTable):
    """A pool of the KV cache, whose tokens can be saved and loaded.

    Saved tokens are the same bytes on any device and under any split. A full page is saved as it
    is. Of a partial page only the given tokens are saved, because the rest may be another user's.
    """

    def __init__(self, model: DeviceModel, pool: Pool, sequences: int) -> None:
        super().__init__(model.pages[pool], sequences, partial(model.copy_page, pool))
        self._model, self._pool = model, pool
        self._holds_keys = model.layout.key_tiles(pool)
        self.token_bytes = model.layout.page_bytes[pool] // PAGE_TOKENS

    def save(self, seq: int, start: int, end: int) -> Bytes:
        saved = np.empty((end - start) * self.token_bytes, np.uint8)
        for number, tokens, data in self._page_ranges(seq, start, end, saved):
            page = self._model.read_page(self._pool, number)
            if len(data) == len(page):
                data[:] = page
            else:
                parts = (view[index].tobytes() for view, index in self._token_views(page, tokens))
                data[:] = np.frombuffer(b"".join(parts), np.uint8)
        return saved

    def load(self, seq: int, count: int, saved: Bytes) -> None:
        """Append `count` saved tokens to a sequence, or raise CacheFull."""
        start = self.lengths[seq]
        self.grow([(seq, count)])
        for number, tokens, data in self._page_ranges(seq, start, start + count, saved):
            if len(data) == PAGE_TOKENS * self.token_bytes:
                page = data
            else:
                page = self._model.read_page(self._pool, number)
                for view, index in self._token_views(page, tokens):
                    old = view[index]
                    part, data = np.split(data, [old.nbytes])
                    view[index] = part.view(old.dtype).reshape(old.shape)
            self._model.write_page(self._pool, number, page)

    def _page_ranges(
        self, seq: int, start: int, end: int, saved: Bytes
    ) -> Iterator[tuple[int, slice, Bytes]]:
        """For each page in the range: its number, the range's slots in it, and their bytes."""
        while start < end:
            first = start % PAGE_TOKENS
            count = min(PAGE_TOKENS - first, end - start)
            data, saved = np.split(saved, [count * self.token_bytes])
            yield self.pages_of[seq][start // PAGE_TOKENS], slice(first, first + count), data
            start += count

    def _token_views(self, page: Bytes, tokens: slice) -> Iterator[tuple[NDArray[Any], Any]]:
        """Views of a page's keys, values and scales, each with the index that selects `tokens`."""
        tiles = page.view(self._model.layout.kv_tile)
        yield tiles["elements"], np.s_[self._holds_keys, :, tokens]
        yield tiles["elements"], np.s_[~self._holds_keys, tokens]
        if self._model.layout.cache_type == "q8_0":
            yield tiles["scales"], np.s_[:, tokens]
