"""A batch, as `kernels/step.cl` reads it."""

from array import array
from collections.abc import Sequence

from booster_core import Span

from .steps import CHUNK

_HEADER = 8
# Rows that attend together, and so share each page while it is in the nearest cache.
_RUN_ROWS = 12


class Batch:
    def __init__(self, spans: Sequence[Span], pages: Sequence[Sequence[int]], room: int) -> None:
        """`pages` are those of each span's sequence. There is `room` for that many partials."""
        self._ints = ints = array("i", bytes(4 * _HEADER))
        rows: list[int] = []
        runs: list[int] = []
        self.wanted: list[int] = []
        self.rows = self.outputs = self.longest = 0
        for span, own in zip(spans, pages, strict=True):
            pages_at, end = len(ints), self.rows + len(span.tokens)
            ints.extend(own)
            for position, token in enumerate(span.tokens, span.start):
                rows += token, position, pages_at
            for first in range(self.rows, end, _RUN_ROWS):
                runs += first, min(_RUN_ROWS, end - first)
            self.wanted += range(end - span.logits, end)
            self.rows, self.longest = end, max(self.longest, span.start + len(span.tokens))
        # Few rows give too few tasks, unless each chunk of their keys is one.
        chunks = -(-self.longest // CHUNK)
        self.splits = chunks if self.rows * chunks <= room else 1
        ints[0], ints[2], ints[3] = self.rows, len(runs) // 2, self.splits
        for field, values in ((4, rows), (5, self.wanted), (6, runs)):
            ints[field] = len(ints)
            ints.extend(values)
        self._wanted_at = ints[5]
        ints.extend([0] * (-len(ints) % 16))
        ints[7] = len(ints)

    def choose_outputs(self, first: int, most: int) -> None:
        """Make the output steps work on that part of the rows that want logits."""
        self.outputs = self._ints[1] = min(len(self.wanted) - first, most)
        self._ints[5] = self._wanted_at + first

    def pack(self, counters: int) -> bytes:
        return self._ints.tobytes() + bytes(4 * counters)

    @staticmethod
    def most_bytes(rows: int, pages: int, counters: int) -> int:
        return 4 * (_HEADER + pages + 6 * rows + 16 + counters)
