"""Drafts with the model's multi-token-prediction (MTP) head.

The head takes a token and the model's hidden state after the token before it. It gives the logits
of the next token, and a hidden state of its own with which it can go on to guess further.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from booster_core import CacheFull, InvalidModel, Span

from ._device.model import DeviceModel
from ._device.shard import Floats
from ._graph.graph import Head
from ._kv_cache import PageTable
from ._plan.batch import Batch, SpanPages


def warm_up_head(model: DeviceModel) -> None:
    """Run any head once, after the model's own first pass of one token, so that it fails now."""
    if model.head:
        span = Span(seq=0, start=1, tokens=[0], logits=1)
        batch = Batch([span], [([0], [0])], sees_itself=model.head.cache is not None)
        logits, _ = model.run_head(batch, model.read_hidden(1)[0])
        if not np.isfinite(logits[: model.head.logits.width]).all():
            raise InvalidModel("its results are not numbers")


class HeadDrafter:
    """Guesses for the sequences of the last pass, whose hidden states are still on the device."""

    def __init__(
        self,
        model: DeviceModel,
        head: Head,
        full_pool: PageTable,
        pages_of: Callable[[int], SpanPages],
        context: int,
        vocab_size: int,
    ) -> None:
        self._model, self._head, self._context = model, head, context
        self._full_pool, self._pages_of, self._vocab_size = full_pool, pages_of, vocab_size
        self._rows: dict[int, dict[int, int]] = {}
        """For each sequence of the last pass, the output row that goes with each of its lengths."""
        self._outputs = 0
        self._hidden: Floats | None = None

    def begin_pass(self, spans: Sequence[Span]) -> None:
        self._rows, self._outputs, self._hidden = {}, 0, None
        for span in spans:
            first = span.start + len(span.tokens) - span.logits + 1
            self._rows[span.seq] = {first + n: self._outputs + n for n in range(span.logits)}
            self._outputs += span.logits

    def truncate(self, seq: int, n: int) -> None:
        rows = self._rows.get(seq, {})
        self._rows[seq] = {length: row for length, row in rows.items() if length <= n}

    def guess(self, seq: int, token: int) -> Iterator[tuple[int, float]]:
        if not 0 <= token < self._vocab_size:
            raise ValueError(f"token ids must be from 0 to {self._vocab_size - 1}")
        length = self._full_pool.lengths[seq]
        if length not in self._rows.get(seq, {}):
            return
        if self._hidden is None:  # the head's pass overwrites these, so all are read at once
            self._hidden = self._model.read_hidden(self._outputs)
        hidden = self._hidden[self._rows[seq][length]]
        for position in range(length, self._context):
            try:
                batch = self._batch(seq, position, token)
            except CacheFull:
                return
            logits, hidden = self._model.run_head(batch, hidden)
            logits = logits[: self._vocab_size]
            token = int(logits.argmax())
            if not np.isfinite(logits[token]):
                return
            likely = logits[logits >= logits[token] - 8]  # the others add little to the softmax
            yield token, 1 / float(np.exp(likely - logits[token]).sum())

    def _batch(self, seq: int, position: int, token: int) -> Batch:
        length = self._full_pool.lengths[seq]
        if not self._head.cache:  # such a head was trained to make all its guesses at one position
            span = Span(seq=seq, start=length, tokens=[token], logits=1)
            return Batch([span], [self._pages_of(seq)], sees_itself=False)
        # The head's keys go past the sequence's end. Any new page is only borrowed: the next guess
        # gets the same one, since nothing else is allocated in between.
        self._full_pool.grow([(seq, position + 1 - length)])
        span = Span(seq=seq, start=position, tokens=[token], logits=1)
        batch = Batch([span], [self._pages_of(seq)])
        self._full_pool.truncate(seq, length)
        return batch
