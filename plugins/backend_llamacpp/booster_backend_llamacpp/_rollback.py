"""Lets a hybrid model take back rejected draft tokens, with llama.cpp's state snapshots.

With `n_rs_seq`, llama.cpp keeps the recurrent state after each token of a short span. Truncating
the span only notes which snapshot the sequence's next forward pass is to start from. That has
three traps, of which the first two give wrong logits and no error:

- A later micro-batch can move a sequence's state to another cell, and leave its snapshots behind.
  So drafts go last in a batch, padded to one length, which makes them a single micro-batch.
- A fork does not copy the note. So the snapshot becomes the source's own state first.
- A span can be truncated only once. So its padding is removed with the rejected tokens, or else
  before the next forward pass or copy.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from booster_core import CacheFull, Logits, Span

from ._context import Context, in_order
from ._native import llama
from ._threads import ThreadCount


class RollbackContext(Context):
    """A context with snapshots. Its batch must have room for the padding of every sequence."""

    def __init__(self, handle: Any, threads: ThreadCount) -> None:
        super().__init__(handle, threads, rope_factors=None)
        self._snapshots: int = llama.llama_n_rs_seq(handle)
        self._unpadded_lengths: dict[int, int] = {}  # of the sequences that end in padding
        self._rolled_back: set[int] = set()  # the sequences whose state is in a snapshot

    def forward(self, spans: Sequence[Span]) -> Logits:
        # This pass may move the state of any sequence, even of one that is not in it.
        for seq in list(self._unpadded_lengths):
            self._remove_padding(seq)
        drafts = [span for span in spans if self._is_draft(span)]
        if drafts and len(spans) > 1:
            logits = self._forward_with_drafts_last(spans, drafts)
        else:
            logits = super().forward(spans)
        self._rolled_back.difference_update(span.seq for span in spans)
        return logits

    def positions(self, seq: int) -> range:
        length = self._unpadded_lengths.get(seq)
        return super().positions(seq) if length is None else range(length - 1, length)

    def try_truncate(self, seq: int, n: int) -> bool:
        n = min(n, self._unpadded_lengths.pop(seq, n))
        if 0 < n < super().positions(seq).stop:
            self._rolled_back.add(seq)
        elif n == 0:
            self._rolled_back.discard(seq)
        return super().try_truncate(seq, n)

    def share(self, source: int, target: int) -> None:
        self._remove_padding(source)
        if source in self._rolled_back:
            self.load(source, self.save(source, partial=True), partial=True)
        super().share(source, target)

    def save(self, seq: int, *, partial: bool = False, tail: bytes = b"") -> memoryview:
        self._remove_padding(seq)
        return super().save(seq, partial=partial, tail=tail)

    def load(self, seq: int, state: memoryview, *, partial: bool = False) -> None:
        self._remove_padding(seq)
        super().load(seq, state, partial=partial)
        self._rolled_back.discard(seq)

    def _is_draft(self, span: Span) -> bool:
        return span.logits > 1 and len(span.tokens) <= self._snapshots + 1

    def _forward_with_drafts_last(self, spans: Sequence[Span], drafts: Sequence[Span]) -> Logits:
        batch = [span for span in spans if not self._is_draft(span)]
        longest = max(len(span.tokens) for span in drafts)
        unpadded_lengths = {}
        for span in drafts:
            padding = longest - len(span.tokens)
            tokens = [*span.tokens, *[span.tokens[-1]] * padding]
            batch.append(replace(span, tokens=tokens, logits=span.logits + padding))
            if padding:
                unpadded_lengths[span.seq] = span.start + len(span.tokens)
        if sum(len(span.tokens) for span in batch) > self.cache_tokens:
            raise CacheFull  # llama.cpp aborts on a batch that is larger than its cache
        logits = super().forward(batch)
        self._unpadded_lengths |= unpadded_lengths
        return in_order(spans, [(batch, logits)])

    def _remove_padding(self, seq: int) -> None:
        if seq in self._unpadded_lengths:
            self.truncate(seq, self._unpadded_lengths[seq])
