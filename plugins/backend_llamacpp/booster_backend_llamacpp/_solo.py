"""Runs a lone, long answer on a CPU without flash attention, and all else with it.

On x86 CPUs llama.cpp's flash attention is the quicker for prompts and for several sequences, and
much the slower for a few tokens of one long sequence. A context has it or not for life. So such a
sequence is copied to a second context, the lane, and each token computed there is copied back.
The pool always has everything, and the lane can be dropped at any time.
"""

import logging
from collections.abc import Sequence

import numpy as np

from booster_core import Logits, Span

from ._backend import DRAFT_TOKENS, LlamaBackend
from ._context import Context
from ._loading import LoadedModel
from ._transposing import transpose

logger = logging.getLogger(__name__)

# Neither rule looks at a clock or at what the lane holds, so a seeded answer repeats.
_LEAST_DEPTH = 448  # below it, copying one token back costs what the lane saves
_LEAST_DRAFT_DEPTH = 256
_PATIENCE_STEPS = 4  # a shorter answer would not repay the copy of its prompt
_COPY_TOKENS = 256


class SoloBackend(LlamaBackend):
    def __init__(self, loaded: LoadedModel) -> None:
        super().__init__(loaded)
        self._most_tokens = min(loaded.spare_bytes // loaded.token_bytes, self.limits.context)
        self._lane: Context | None = None
        self._in_lane: dict[int, int] = {}  # how many first tokens of each sequence it holds
        self._streak = (-1, 0, 0)  # the sequence that runs alone, its last start, and its steps

    def forward(self, spans: Sequence[Span]) -> Logits:
        span = spans[0]
        if len(spans) > 1 or not span.logits == len(span.tokens) <= DRAFT_TOKENS + 1:
            self._streak = (-1, 0, 0)
            return super().forward(spans)
        steps = self._streak[2] + 1 if self._streak[0] == span.seq else 1
        self._streak = (span.seq, span.start, steps)
        least = _LEAST_DEPTH if span.logits < 4 else _LEAST_DRAFT_DEPTH
        if steps > _PATIENCE_STEPS and least <= span.start <= self._most_tokens - span.logits:
            try:
                return self._forward_in_lane(span)
            except ValueError as error:
                logger.info("this model keeps to flash attention: %s", error)
                self._most_tokens = 0
                self._drop_lane()
        return super().forward(spans)

    def truncate(self, seq: int, n: int) -> None:
        super().truncate(seq, n)
        self._in_lane[seq] = min(self._in_lane.get(seq, 0), n)
        if seq == self._streak[0] and n <= self._streak[1]:  # more than a draft is taken back
            self._streak = (-1, 0, 0)

    def fork(self, source: int, target: int, n: int) -> None:
        self._in_lane[target] = self._in_lane.get(source, 0)
        super().fork(source, target, n)

    def _forward_in_lane(self, span: Span) -> Logits:
        seq, end = span.seq, span.start + span.logits
        expected = None
        if self._lane is None or self._lane.capacity < end:
            # A new lane must first agree with the pool, since few architectures were tried.
            expected = self._pool.forward([span])[-1].copy()
            self._pool.truncate(seq, span.start)
            self._drop_lane()
            self._lane = self._loaded.make_lane(min(end * 5 // 4 + 512, self._most_tokens))
        lane = self._lane
        held = self._in_lane.get(seq, 0)
        self._in_lane = {other: min(n, held) for other, n in self._in_lane.items()}
        lane.truncate(0, held)
        for start in range(held, span.start, _COPY_TOKENS):
            count = min(_COPY_TOKENS, span.start - start)
            state = self._pool.read_part(seq, start, start + count)
            lane.append_part(0, transpose(state, count, to_flash=False))
        self._in_lane[seq] = span.start
        logits = lane.forward(
            [Span(seq=0, start=span.start, tokens=span.tokens, logits=span.logits)]
        )
        if expected is not None and not np.std(logits[-1] - expected) <= 0.15 * np.std(expected):
            raise ValueError("its results differ without it")
        state = lane.read_part(0, span.start, end)
        self._pool.append_part(seq, transpose(state, span.logits, to_flash=True))
        self._in_lane[seq] = end
        return logits

    def _drop_lane(self) -> None:
        if self._lane:
            self._lane.close()
        self._lane = None
        self._in_lane.clear()
