"""Wraps a `llama_context`: a KV cache of sequences, and the forward pass over it.

Text goes in through a reusable `llama_batch` over NumPy arrays. A call with image tokens needs the
slower `llama_batch_ext`, which can mix token ids with embeddings.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from booster_core import BoosterError, CacheFull, Logits, Span

from ._long_rope import RopeFactors
from ._native import llama, take_error, use_threads
from ._threads import ThreadCount

_NO_CACHE_SLOT = 1  # a status of llama_decode
_STATE_FLAGS = {False: 0, True: llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY}  # by `partial`


class Batch:
    """A `llama_batch` that points into NumPy arrays, so that slice assignments fill it."""

    def __init__(self, size: int, embedding_width: int = 0) -> None:
        """With an `embedding_width`, the model reads `embeddings` instead of `tokens`."""
        self.tokens, self.positions, self.seqs = np.zeros((3, size), np.int32)
        self.embeddings = np.zeros((size, embedding_width), np.float32)
        self.wants_output = np.zeros(size, np.int8)
        self._seq_counts = np.ones(size, np.int32)
        self._seq_pointers = np.arange(size, dtype=np.uintp) * 4 + self.seqs.ctypes.data
        self._native = llama.llama_batch()
        types = dict(self._native._fields_)
        for field, array in (
            ("embd", self.embeddings) if embedding_width else ("token", self.tokens),
            ("pos", self.positions),
            ("n_seq_id", self._seq_counts),
            ("seq_id", self._seq_pointers),
            ("logits", self.wants_output),
        ):
            setattr(self._native, field, ctypes.cast(array.ctypes.data, types[field]))

    def run(self, context: Any, count: int) -> int:
        """Compute the first `count` entries, and return llama.cpp's status."""
        self._native.n_tokens = count
        status: int = llama.llama_decode(context, self._native)
        return status


@dataclass(frozen=True)
class ImageTokens:
    """The vision encoder's output for one chunk. A Context takes it as `Media.content`."""

    embeddings: NDArray[np.float32]
    positions: NDArray[np.int32]
    """Four M-RoPE coordinates for each token. Models without M-RoPE read only the first."""
    causal: bool


def _run_with_image(context: Any, spans: Sequence[Span]) -> int:
    """Return llama.cpp's status. Image tokens that are not causal must be the only span."""
    batch = llama.llama_batch_ext_init(context)
    causal = True
    try:
        for span in spans:
            if span.media:
                _add_image(batch, span.seq, span.media.content)
                causal = span.media.content.causal
            else:
                _add_text(batch, span)
        llama.llama_set_causal_attn(context, causal)
        status: int = llama.llama_process(context, llama.LLAMA_PROCESS_TYPE_DECODE, batch)
        return status
    finally:
        llama.llama_set_causal_attn(context, True)
        llama.llama_batch_ext_free(batch)


def _add_image(batch: Any, seq: int, image: ImageTokens) -> None:
    for row, position in zip(image.embeddings, image.positions.tolist(), strict=True):
        entry = llama.llama_embd(row.ctypes.data_as(ctypes.POINTER(ctypes.c_float)), 1, len(row))
        _set_position(batch, llama.llama_batch_ext_add_embd(batch, seq, entry), position)


def _add_text(batch: Any, span: Span) -> None:
    first_output = len(span.tokens) - span.logits
    for offset, token in enumerate(span.tokens):
        index = llama.llama_batch_ext_add_token(batch, span.seq, token)
        _set_position(batch, index, [span.start + offset])
        llama.llama_batch_ext_set_output_logits(batch, index, offset >= first_output)


def _set_position(batch: Any, index: int, position: Sequence[int]) -> None:
    coordinates = (ctypes.c_int32 * 4)(*position)
    if index < 0 or not llama.llama_batch_ext_set_pos(batch, index, coordinates):
        raise BoosterError(f"llama.cpp cannot add to a batch: status {index}")


class Context:
    """One llama.cpp context. Its errors become CacheFull, ValueError or BoosterError."""

    def __init__(self, handle: Any, threads: ThreadCount, rope_factors: RopeFactors | None) -> None:
        self._handle = handle
        self._threads = threads
        self._rope_factors = rope_factors
        self._memory = llama.llama_get_memory(handle)
        self._scratch_seq = llama.llama_n_seq_max(handle) - 1
        vocab = llama.llama_model_get_vocab(llama.llama_get_model(handle))
        self._vocabulary_size = llama.llama_vocab_n_tokens(vocab)
        self.cache_tokens: int = llama.llama_n_ctx(handle)
        batch_tokens = llama.llama_n_batch(handle)
        self._batch = Batch(batch_tokens)
        self._all_positions = np.arange(self.cache_tokens + batch_tokens, dtype=np.int32)

    def forward(self, spans: Sequence[Span]) -> Logits:
        """The content of a span's media must be ImageTokens."""
        factors = self._rope_factors
        if not factors:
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
        return in_order(spans, [(short, short_logits), (long, long_logits)])

    def _forward(self, spans: Sequence[Span]) -> Logits:
        with self._threads.forward_pass() as threads:
            use_threads(self._handle, threads)
            status = self._run(spans)
        # llama.cpp finds room for the whole batch before it runs any, so the cache is unchanged.
        if status == _NO_CACHE_SLOT:
            take_error()  # some caches log an error, which a later failure must not report
            raise CacheFull
        if status:
            raise forward_failure(status)
        rows = sum(span.logits for span in spans)
        shape = (rows, self._vocabulary_size)
        if not rows:
            llama.llama_synchronize(self._handle)
            return np.empty(shape, np.float32)
        address = ctypes.addressof(llama.llama_get_logits(self._handle).contents)
        return _logits_view(address, shape)

    def _run(self, spans: Sequence[Span]) -> int:
        if any(span.media for span in spans):
            if sum(len(span.tokens) for span in spans) > self.cache_tokens:
                return _NO_CACHE_SLOT  # llama.cpp takes no batch larger than its cache
            return _run_with_image(self._handle, spans)
        batch = self._batch
        end = 0
        for span in spans:
            start = end
            end += len(span.tokens)
            batch.tokens[start:end] = span.tokens
            batch.positions[start:end] = self._all_positions[span.start : span.start + end - start]
            batch.seqs[start:end] = span.seq
            batch.wants_output[start:end] = 0
            batch.wants_output[end - span.logits : end] = 1
        return batch.run(self._handle, end)

    def positions(self, seq: int) -> range:
        """The positions of the sequence that are cached in every layer."""
        oldest = llama.llama_memory_seq_pos_min(self._memory, seq)
        return range(max(oldest, 0), llama.llama_memory_seq_pos_max(self._memory, seq) + 1)

    def try_truncate(self, seq: int, n: int) -> bool:
        return bool(llama.llama_memory_seq_rm(self._memory, seq, n, -1))

    def truncate(self, seq: int, n: int) -> None:
        if not self.try_truncate(seq, n):
            raise BoosterError(f"llama.cpp cannot cut sequence {seq} back to {n} tokens")

    def share(self, source: int, target: int) -> None:
        """Give `target` the whole of `source`. Some caches abort on a copy of only a part."""
        llama.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def state_bytes(self, seq: int, *, partial: bool = False) -> int:
        return int(llama.llama_state_seq_get_size_ext(self._handle, seq, _STATE_FLAGS[partial]))

    def save(self, seq: int, *, partial: bool = False, tail: bytes = b"") -> memoryview:
        """Return a copy of the sequence's state, followed by `tail`.

        A `partial` state holds only what cannot be rewound: a recurrent state or a sliding window.
        """
        size = self.state_bytes(seq, partial=partial)
        state = np.empty(size + len(tail), np.uint8).data
        copy_out = llama.llama_state_seq_get_data_ext
        if copy_out(self._handle, _pointer(state), size, seq, _STATE_FLAGS[partial]) != size:
            raise BoosterError(f"llama.cpp cannot save sequence {seq}: {take_error()}")
        state[size:] = tail
        return state

    def load(self, seq: int, state: memoryview, *, partial: bool = False) -> None:
        """Replace the sequence's state. A failure leaves the sequence empty."""
        take_error()
        copy_in = llama.llama_state_seq_set_data_ext
        if copy_in(self._handle, _pointer(state), len(state), seq, _STATE_FLAGS[partial]) != len(
            state
        ):
            self.truncate(seq, 0)
            cause = take_error()
            if "cells in kv cache" in cause:  # only llama.cpp's log tells the failures apart
                raise CacheFull
            raise ValueError(f"llama.cpp cannot load it: {cause}")

    def save_part(self, seq: int, start: int, end: int, tail: bytes = b"") -> memoryview:
        """llama.cpp saves only whole sequences, so a part passes through a scratch sequence."""
        llama.llama_memory_seq_cp(self._memory, seq, self._scratch_seq, start, end)
        state = self.save(self._scratch_seq, tail=tail)
        self.truncate(self._scratch_seq, 0)
        return state

    def append_part(self, seq: int, state: memoryview) -> None:
        self.load(self._scratch_seq, state)
        self.share(self._scratch_seq, seq)
        self.truncate(self._scratch_seq, 0)

    def close(self) -> None:
        llama.llama_free(self._handle)


def in_order(spans: Sequence[Span], passes: Sequence[tuple[Sequence[Span], Logits]]) -> Logits:
    """The rows that `spans` ask for, from passes that ran them in another order or padded."""
    rows = {}
    for batch, logits in passes:
        first = 0
        for span in batch:
            rows[span.seq] = logits[first:]
            first += span.logits
    return np.concatenate([rows[span.seq][: span.logits] for span in spans])


def forward_failure(status: int) -> BoosterError:
    return BoosterError(f"llama.cpp's forward pass failed with status {status}: {take_error()}")


def _is_long(span: Span, factors: RopeFactors) -> bool:
    return span.long_rope or span.start + len(span.tokens) > factors.short_tokens


def _pointer(state: memoryview) -> Any:
    return ctypes.byref(ctypes.c_uint8.from_buffer(state))


@lru_cache(maxsize=32)
def _logits_view(address: int, shape: tuple[int, int]) -> Logits:
    """A view of llama.cpp's output buffer. The buffer seldom moves, and making a view is slow."""
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)
