"""One llama.cpp context: a cache of sequences, and the forward pass over it."""

import ctypes
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from booster_core import BoosterError, CacheFull, Logits, Span

from ._batch import Batch
from ._long_rope import RopeFactors
from ._media_batch import run_with_media
from ._native import llama, take_error

_NO_CACHE_SLOT = 1
WHOLE = 0
PARTIAL = 1
"""Only what cannot be rewound: a recurrent state, or a sliding window."""


class Context:
    def __init__(self, handle: Any, rope_factors: RopeFactors | None = None) -> None:
        self._handle = handle
        self._rope_factors = rope_factors
        self._memory = llama.llama_get_memory(handle)
        self._spare = llama.llama_n_seq_max(handle) - 1
        vocab = llama.llama_model_get_vocab(llama.llama_get_model(handle))
        self._vocabulary_size = llama.llama_vocab_n_tokens(vocab)
        self.capacity: int = llama.llama_n_ctx(handle)
        size = llama.llama_n_batch(handle)
        self._batch = Batch(size)
        self._counting = np.arange(self.capacity + size, dtype=np.int32)

    def forward(self, spans: Sequence[Span]) -> Logits:
        """A span's media, if any, have Cells as their content."""
        if not (factors := self._rope_factors):
            return self._forward(spans)
        long = [span for span in spans if _is_long(span, factors)]
        short = [span for span in spans if not _is_long(span, factors)]
        if long and short:
            return self._forward_both_lengths(spans, short, long)
        factors.use(long=bool(long))
        return self._forward(spans)

    def _forward_both_lengths(
        self, spans: Sequence[Span], short: Sequence[Span], long: Sequence[Span]
    ) -> Logits:
        """A forward pass has one set of RoPE factors, so short and long sequences take one each."""
        short_logits = self.forward(short).copy()  # the next pass reuses llama.cpp's buffer
        try:
            long_logits = self.forward(long)
        except CacheFull:
            for span in short:
                self.truncate(span.seq, span.start)
            raise
        rows = {}
        for group, logits in ((short, short_logits), (long, long_logits)):
            first = 0
            for span in group:
                rows[span.seq] = logits[first : first + span.logits]
                first += span.logits
        return np.concatenate([rows[span.seq] for span in spans])

    def _forward(self, spans: Sequence[Span]) -> Logits:
        rows = sum(span.logits for span in spans)
        # Room for the whole batch is found before any of it runs, so this status changes nothing.
        if (status := self._run(spans)) == _NO_CACHE_SLOT:
            take_error()  # some caches log one, which would be taken for a later failure's cause
            raise CacheFull
        if status:
            raise BoosterError(
                f"llama.cpp's forward pass failed with status {status}: {take_error()}"
            )
        shape = (rows, self._vocabulary_size)
        if not rows:
            llama.llama_synchronize(self._handle)
            return np.empty(shape, np.float32)
        address = ctypes.addressof(llama.llama_get_logits(self._handle).contents)
        return _view(address, shape)

    def _run(self, spans: Sequence[Span]) -> int:
        if any(span.media for span in spans):
            if sum(len(span.tokens) for span in spans) > self.capacity:
                return _NO_CACHE_SLOT  # llama.cpp takes no batch larger than its cache
            return run_with_media(self._handle, spans)
        batch, end = self._batch, 0
        for span in spans:
            start, end = end, end + len(span.tokens)
            batch.tokens[start:end] = span.tokens
            batch.positions[start:end] = self._counting[span.start : span.start + end - start]
            batch.seqs[start:end] = span.seq
            batch.wanted[start:end] = 0
            batch.wanted[end - span.logits : end] = 1
        return batch.run(self._handle, end)

    def positions(self, seq: int) -> range:
        """Those that the sequence holds in every layer."""
        oldest = llama.llama_memory_seq_pos_min(self._memory, seq)
        return range(max(oldest, 0), llama.llama_memory_seq_pos_max(self._memory, seq) + 1)

    def try_truncate(self, seq: int, n: int) -> bool:
        return bool(llama.llama_memory_seq_rm(self._memory, seq, n, -1))

    def truncate(self, seq: int, n: int) -> None:
        if not self.try_truncate(seq, n):
            raise BoosterError(f"llama.cpp cannot cut sequence {seq} back to {n} tokens")

    def share(self, source: int, target: int) -> None:
        """All of it, since some caches abort on a partial copy."""
        llama.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def size_bytes(self, seq: int, kind: int = WHOLE) -> int:
        return int(llama.llama_state_seq_get_size_ext(self._handle, seq, kind))

    def read(self, seq: int, kind: int = WHOLE, tail: bytes = b"") -> memoryview:
        """A copy of the sequence's state, followed by `tail`."""
        size = self.size_bytes(seq, kind)
        state = np.empty(size + len(tail), np.uint8).data
        if (
            llama.llama_state_seq_get_data_ext(self._handle, _pointer(state), size, seq, kind)
            != size
        ):
            raise BoosterError(f"llama.cpp cannot save sequence {seq}: {take_error()}")
        state[size:] = tail
        return state

    def write(self, seq: int, state: memoryview, kind: int = WHOLE) -> None:
        """Replace what the sequence holds. If that fails, it is left empty."""
        size = len(state)
        take_error()
        if (
            llama.llama_state_seq_set_data_ext(self._handle, _pointer(state), size, seq, kind)
            != size
        ):
            self.truncate(seq, 0)
            if "cells in kv cache" in (cause := take_error()):
                raise CacheFull
            raise ValueError(f"llama.cpp cannot load it: {cause}")

    def read_part(self, seq: int, start: int, end: int, tail: bytes = b"") -> memoryview:
        """llama.cpp copies only whole sequences, so a part passes through the last, a spare."""
        llama.llama_memory_seq_cp(self._memory, seq, self._spare, start, end)
        state = self.read(self._spare, tail=tail)
        self.truncate(self._spare, 0)
        return state

    def append_part(self, seq: int, state: memoryview) -> None:
        self.write(self._spare, state)
        self.share(self._spare, seq)
        self.truncate(self._spare, 0)

    def close(self) -> None:
        llama.llama_free(self._handle)


def _is_long(span: Span, factors: RopeFactors) -> bool:
    return span.long_rope or span.start + len(span.tokens) > factors.short_tokens


def _pointer(state: memoryview) -> Any:
    return ctypes.byref(ctypes.c_uint8.from_buffer(state))


@lru_cache(maxsize=32)
def _view(address: int, shape: tuple[int, int]) -> Logits:
    """llama.cpp's own output buffer, uncopied. It seldom moves, and making a view is slow."""
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)
