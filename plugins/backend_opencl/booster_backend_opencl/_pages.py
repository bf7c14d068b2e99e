"""Which pages of a pool each sequence holds. Sequences share a page until one writes to it."""

import heapq
from array import array
from collections import Counter
from collections.abc import Callable, Sequence

from booster_core import CacheFull

from ._graph.sizes import PAGE
from ._plan.pools import pages_for


class Pages:
    def __init__(self, pages: int, sequences: int, copy: Callable[[int, int], None]) -> None:
        self.of = [array("i") for _ in range(sequences)]
        self.lengths = [0] * sequences
        self._forgotten = [0] * sequences  # how many of its first pages it has given back
        self._copy = copy
        self._holders = [0] * pages
        self._free = list(range(pages))  # a heap: memory that was never used stays untouched

    def has_room(self, additions: Sequence[tuple[int, int]]) -> bool:
        """Whether each of those sequences can take that many more tokens."""
        lengths, needed, writers = self.lengths, 0, Counter[int]()
        for seq, count in additions:
            needed += pages_for(lengths[seq] + count) - len(self.of[seq])
            if lengths[seq] % PAGE:
                last = self.of[seq][-1]
                writers[last] += 1
                needed += writers[last] < self._holders[last]
        return needed <= len(self._free)

    def grow(self, additions: Sequence[tuple[int, int]]) -> None:
        """Make that room, or raise CacheFull."""
        if not self.has_room(additions):
            raise CacheFull
        for seq, count in additions:
            own = self.of[seq]
            if self.lengths[seq] % PAGE and self._holders[shared := own[-1]] > 1:
                self._holders[shared] -= 1
                own[-1] = self._take()
                self._copy(shared, own[-1])
            self.lengths[seq] += count
            while len(own) * PAGE < self.lengths[seq]:
                own.append(self._take())

    def truncate(self, seq: int, n: int) -> None:
        self.lengths[seq] = n = min(n, self.lengths[seq])
        kept = pages_for(n)
        self._release(self.of[seq][max(kept, self._forgotten[seq]) :])
        del self.of[seq][kept:]
        self._forgotten[seq] = min(self._forgotten[seq], kept)

    def fork(self, source: int, target: int, n: int) -> None:
        self.truncate(target, 0)
        self.lengths[target] = n = min(n, self.lengths[source])
        self.of[target] = self.of[source][: pages_for(n)]
        self._forgotten[target] = min(self._forgotten[source], pages_for(n))
        for page in self.of[target][self._forgotten[target] :]:
            self._holders[page] += 1

    def first_held(self, seq: int) -> int:
        """The position of the first token that a sequence has not forgotten."""
        return self._forgotten[seq] * PAGE

    def forget_before(self, seq: int, position: int) -> None:
        """Give back the pages that hold only tokens before that one."""
        if position // PAGE > self._forgotten[seq]:
            self._release(self.of[seq][self._forgotten[seq] : position // PAGE])
            self._forgotten[seq] = position // PAGE

    def restart_at(self, seq: int, position: int) -> None:
        """Leave a sequence as if it had that many tokens, a multiple of PAGE, and forgot them."""
        self.truncate(seq, 0)
        self.of[seq] = array("i", [0]) * (position // PAGE)
        self.lengths[seq], self._forgotten[seq] = position, position // PAGE

    def _take(self) -> int:
        page = heapq.heappop(self._free)
        self._holders[page] = 1
        return page

    def _release(self, pages: Sequence[int]) -> None:
        for page in pages:
            self._holders[page] -= 1
            if not self._holders[page]:
                heapq.heappush(self._free, page)
