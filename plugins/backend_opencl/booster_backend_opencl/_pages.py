"""Which pages of the cache each sequence holds. Sequences share a page until one writes to it."""

import heapq
from array import array
from collections import Counter
from collections.abc import Callable, Sequence

from booster_core import CacheFull

from ._graph.steps import PAGE


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


class Pages:
    def __init__(self, pages: int, sequences: int, copy: Callable[[int, int], None]) -> None:
        self.of = [array("i") for _ in range(sequences)]
        self.lengths = [0] * sequences
        self._copy = copy
        self._holders = [0] * pages
        self._free = list(range(pages))  # a heap: memory that was never used stays untouched

    def grow(self, additions: Sequence[tuple[int, int]]) -> None:
        """Make room in each sequence for that many more tokens, or raise CacheFull."""
        lengths, needed, writers = self.lengths, 0, Counter[int]()
        for seq, count in additions:
            needed += pages_for(lengths[seq] + count) - len(self.of[seq])
            if lengths[seq] % PAGE:
                last = self.of[seq][-1]
                writers[last] += 1
                needed += writers[last] < self._holders[last]
        if needed > len(self._free):
            raise CacheFull
        for seq, count in additions:
            own = self.of[seq]
            if lengths[seq] % PAGE and self._holders[shared := own[-1]] > 1:
                self._holders[shared] -= 1
                own[-1] = self._take()
                self._copy(shared, own[-1])
            lengths[seq] += count
            while len(own) * PAGE < lengths[seq]:
                own.append(self._take())

    def truncate(self, seq: int, n: int) -> None:
        self.lengths[seq] = n = min(n, self.lengths[seq])
        own = self.of[seq]
        while len(own) > pages_for(n):
            self._holders[page := own.pop()] -= 1
            if not self._holders[page]:
                heapq.heappush(self._free, page)

    def fork(self, source: int, target: int, n: int) -> None:
        self.truncate(target, 0)
        self.lengths[target] = n = min(n, self.lengths[source])
        self.of[target] = self.of[source][: pages_for(n)]
        for page in self.of[target]:
            self._holders[page] += 1

    def _take(self) -> int:
        page = heapq.heappop(self._free)
        self._holders[page] = 1
        return page
