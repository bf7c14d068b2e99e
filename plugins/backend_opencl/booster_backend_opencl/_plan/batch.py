"""Packs the spans of a forward pass into the array of ints that `kernels/batch.cl` reads.

Output rows, whose tokens need logits, come first. A step that needs only those rows then just works
on fewer rows. So a span has two ranges of rows: one for its outputs, and one for its other tokens.
"""

from array import array
from collections.abc import Sequence
from typing import NamedTuple, Self

from booster_core import Span

from .._graph.sizes import CHUNK_KEYS, MAX_LOGIT_ROWS, SPARE_PARTIALS
from .plan import RowSet

SpanPages = tuple[Sequence[int], Sequence[int]]
"""A span's page table in the full pool, and its page table in the window pool."""

_HEADER_INTS, _ROW_INTS, _RUN_INTS, _SPAN_INTS = 16, 6, 2, 9
_FIRST_LOGIT_ROW, _SPANS_OFFSET = 3, 10  # indexes in the header
_SPAN_COUNT = 2  # an index in a span
# The rows of a run attend together, and so share each KV page while it is in the L1 cache.
_RUN_ROWS = 12
_MAX_SPLIT_K_ROWS = 128


class LogUse(NamedTuple):
    """What a span does with the logs of its sequence's recurrent states. See `_rollback.py`."""

    replayed: int = 0
    """The logged tokens that enter the states before the span's own."""
    tentative: int = 0
    """How many of the span's last tokens are logged, and do not enter the states."""
    half: int = 0
    """The half of a log that is replayed. Tentative tokens go to the other."""


class Batch:
    """The input of one forward pass: tokens, positions and page tables."""

    def __init__(
        self,
        spans: Sequence[Span],
        pages: Sequence[SpanPages],
        first_segments: Sequence[int] | None = None,
        temperatures: Sequence[float] = (),
        logs: Sequence[LogUse] = (),
        *,
        sees_itself: bool = True,
    ) -> None:
        """An encoder gives the length of each span's first text in `first_segments`. That also
        makes attention bidirectional. Shortlists need a temperature for each span. Without
        `sees_itself`, a token attends only to those before it, so it need not be in the cache."""
        self.rows = sum(len(span.tokens) for span in spans)
        self.outputs = sum(span.logits for span in spans)
        self.longest = max(span.start + len(span.tokens) for span in spans)
        self.spans = len(spans)
        self.longest_span = max(len(span.tokens) for span in spans)
        # A small batch gives attention too few tasks, unless each chunk of keys is one (split-K).
        chunks = -(-self.longest // CHUNK_KEYS)
        partials_fit = self.rows * chunks <= self.rows + SPARE_PARTIALS
        self.splits = chunks if self.rows <= _MAX_SPLIT_K_ROWS and partials_fit else 1

        self._ints = ints = array("i", bytes(4 * _HEADER_INTS))
        output_rows, other_rows, output_runs, other_runs, span_ints = (array("i") for _ in range(5))
        output_row, other_row = 0, self.outputs
        for number, (span, (full, window)) in enumerate(zip(spans, pages, strict=True)):
            full_offset, window_offset = len(ints), len(ints) + len(full)
            ints.extend(full)
            ints.extend(window)
            count = len(span.tokens)
            others = count - span.logits
            for position, token in enumerate(span.tokens, span.start):
                last_visible, flag = position if sees_itself else position - 1, span.long_rope
                if first_segments:
                    last_visible = span.start + count - 1
                    flag = position >= first_segments[number]
                rows = other_rows if position < span.start + others else output_rows
                rows.extend((token, position, last_visible, flag, full_offset, window_offset))
            _add_runs(other_runs, other_row, others)
            _add_runs(output_runs, output_row, span.logits)
            span_ints.extend((span.seq, span.start, count, others, other_row, output_row))
            span_ints.extend(logs[number] if logs else LogUse())
            output_row += span.logits
            other_row += others

        runs = output_runs + other_runs
        run_counts = [len(runs) // _RUN_INTS, len(output_runs) // _RUN_INTS]
        # The fields of the kernels' `Batch`, in order. `choose_logits` fills in the two zeros.
        header = [self.rows, self.outputs, 0, 0, *run_counts, self.spans, self.splits]
        self.temperatures: list[float] = []  # of each output row
        for span, temperature in zip(spans, temperatures, strict=False):
            self.temperatures += [temperature] * span.logits
        temperature_bits = array("i", array("f", self.temperatures).tobytes())
        for table in (output_rows + other_rows, runs, span_ints, temperature_bits):
            header.append(len(ints))
            ints.extend(table)
        ints[: len(header)] = array("i", header)
        self.choose_logits(0)

    @classmethod
    def for_replay(cls, seq: int, length: int, log: LogUse) -> Self:
        """A batch in which recurrent steps replay a sequence's log, and do nothing else."""
        # Steps are launched only for a batch that has a row, but the kernels see a span of none.
        batch = cls([Span(seq=seq, start=length, tokens=[0], logits=0)], [((), ())], logs=[log])
        batch._ints[batch._ints[_SPANS_OFFSET] + _SPAN_COUNT] = 0
        return batch

    def choose_logits(self, first: int) -> None:
        """Make the last steps compute the logits of the output rows that begin at `first`."""
        self._ints[RowSet.LOGIT_ROWS] = min(self.outputs - first, MAX_LOGIT_ROWS)
        self._ints[_FIRST_LOGIT_ROW] = self.first_logit_row = first

    def count(self, rows: RowSet) -> int:
        return self._ints[rows]

    def pack(self) -> bytes:
        return self._ints.tobytes()

    @staticmethod
    def max_bytes(rows: int, pages: int) -> int:
        """The largest size, which has a run and a span for every row."""
        row_ints = _ROW_INTS + _RUN_INTS + _SPAN_INTS + 1
        return 4 * (_HEADER_INTS + 2 * pages + row_ints * rows)


def _add_runs(runs: "array[int]", first: int, count: int) -> None:
    for offset in range(0, count, _RUN_ROWS):
        runs.extend((first + offset, min(_RUN_ROWS, count - offset)))
