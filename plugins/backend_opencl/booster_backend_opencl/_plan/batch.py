"""A batch, as `kernels/batch.cl` reads it.

The rows that want logits come first, so that a step which needs only those works on fewer rows
and not on other ones. A span therefore has two stretches of rows: its outputs, and its lead.
"""

from array import array
from collections.abc import Sequence

from booster_core import Span

from .._graph.sizes import CHUNK, MOST_LOGIT_ROWS, SPARE_PARTIALS
from .plan import RowSet

_HEADER = 16
_FIELDS = (
    *("all_rows", "output_rows", "logit_rows", "first_logit_row", "all_runs", "output_runs"),
    *("spans", "splits", "rows_at", "runs_at", "spans_at", "counters_at"),
)
# Rows that attend together, and so share each page while it is in the nearest cache.
_RUN_ROWS = 12
_FEW_ROWS = 128


class Batch:
    def __init__(
        self,
        spans: Sequence[Span],
        pages: Sequence[tuple[Sequence[int], Sequence[int]]],
        first_segments: Sequence[int] | None = None,
    ) -> None:
        """`pages` are each span's, for the layers that see everything and those with a window.

        An encoder gives `first_segments`, and then each token sees all of its span.
        """
        self.rows = sum(len(span.tokens) for span in spans)
        self.outputs = sum(span.logits for span in spans)
        self.longest = max(span.start + len(span.tokens) for span in spans)
        self.spans = len(spans)
        self._ints = ints = array("i", bytes(4 * _HEADER))
        output_rows, lead_rows, output_runs, lead_runs, span_fields = (array("i") for _ in range(5))
        output_at, lead_at = 0, self.outputs
        for number, (span, (full, window)) in enumerate(zip(spans, pages, strict=True)):
            full_at, window_at = len(ints), len(ints) + len(full)
            ints.extend(full)
            ints.extend(window)
            end = span.start + len(span.tokens)
            lead = len(span.tokens) - span.logits
            for position, token in enumerate(span.tokens, span.start):
                last, flag = position, span.long_rope
                if first_segments:
                    last, flag = end - 1, position >= first_segments[number]
                rows = lead_rows if position < span.start + lead else output_rows
                rows.extend((token, position, last, flag, full_at, window_at))
            _add_runs(lead_runs, lead_at, lead)
            _add_runs(output_runs, output_at, span.logits)
            span_fields.extend((span.seq, span.start, len(span.tokens), lead, lead_at, output_at))
            output_at, lead_at = output_at + span.logits, lead_at + lead

        # Few rows give too few tasks, unless each chunk of their keys is one.
        chunks = -(-self.longest // CHUNK)
        has_room = self.rows * chunks <= self.rows + SPARE_PARTIALS
        self.splits = chunks if self.rows <= _FEW_ROWS and has_room else 1
        for field, table in (
            ("rows_at", output_rows + lead_rows),
            ("runs_at", output_runs + lead_runs),
            ("spans_at", span_fields),
        ):
            self._set(**{field: len(ints)})
            ints.extend(table)
        ints.extend([0] * (-len(ints) % 16))
        self._set(all_rows=self.rows, output_rows=self.outputs, spans=self.spans)
        self._set(all_runs=len(output_runs + lead_runs) // 2, output_runs=len(output_runs) // 2)
        self._set(splits=self.splits, counters_at=len(ints))
        self.choose_logits(0)

    def choose_logits(self, first: int) -> None:
        """Make the last steps work on the output rows from that one on."""
        self._set(logit_rows=min(self.outputs - first, MOST_LOGIT_ROWS), first_logit_row=first)

    def count(self, rows: RowSet) -> int:
        return self._ints[rows]

    def pack(self, counters: int) -> bytes:
        return self._ints.tobytes() + bytes(4 * counters)

    @staticmethod
    def most_bytes(rows: int, pages: int) -> int:
        """Without its counters. Each row may be a run and a span of its own."""
        return 4 * (_HEADER + 2 * pages + (6 + 2 + 6) * rows + 16)

    def _set(self, **fields: int) -> None:
        for name, value in fields.items():
            self._ints[_FIELDS.index(name)] = value


def _add_runs(runs: "array[int]", first: int, count: int) -> None:
    for at in range(0, count, _RUN_ROWS):
        runs.extend((first + at, min(_RUN_ROWS, count - at)))
