"""One llama.cpp context: a cache of sequences, and the forward pass over it."""

import ctypes
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from booster_core import BoosterError, CacheFull, Logits, Span

from ._native import llama, take_error

_NO_CACHE_SLOT = 1
WHOLE = 0
PARTIAL = 1
"""Only what cannot be rewound: a recurrent state, or a sliding window."""


class Context:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._memory = llama.llama_get_memory(handle)
        self._spare = llama.llama_n_seq_max(handle) - 1
        vocab = llama.llama_model_get_vocab(llama.llama_get_model(handle))
        self._vocabulary_size = llama.llama_vocab_n_tokens(vocab)
        self.capacity: int = llama.llama_n_ctx(handle)

        # The batch points into these arrays, so that filling it is a few slice assignments.
        size = llama.llama_n_batch(handle)
        self._tokens, self._positions, self._seqs = np.zeros((3, size), np.int32)
        self._wanted = np.zeros(size, np.int8)
        self._ones = np.ones(size, np.int32)
        self._seq_pointers = np.arange(size, dtype=np.uintp) * 4 + self._seqs.ctypes.data
        self._batch = llama.llama_batch()
        types = dict(self._batch._fields_)
        for field, array in (
            ("token", self._tokens),
            ("pos", self._positions),
            ("n_seq_id", self._ones),
            ("seq_id", self._seq_pointers),
            ("logits", self._wanted),
        ):
            setattr(self._batch, field, ctypes.cast(array.ctypes.data, types[field]))
        self._counting = np.arange(llama.llama_n_ctx(handle) + size, dtype=np.int32)

    def forward(self, spans: Sequence[Span]) -> Logits:
        end = rows = 0
        for span in spans:
            start, end = end, end + len(span.tokens)
            self._tokens[start:end] = span.tokens
            self._positions[start:end] = self._counting[span.start : span.start + end - start]
            self._seqs[start:end] = span.seq
            self._wanted[start:end] = 0
            self._wanted[end - span.logits : end] = 1
            rows += span.logits
        self._batch.n_tokens = end
        # Room for the whole batch is found before any of it runs, so this status changes nothing.
        if (status := llama.llama_decode(self._handle, self._batch)) == _NO_CACHE_SLOT:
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

    def read_part(self, seq: int, start: int, end: int) -> memoryview:
        """llama.cpp copies only whole sequences, so a part passes through the last, a spare."""
        llama.llama_memory_seq_cp(self._memory, seq, self._spare, start, end)
        state = self.read(self._spare)
        self.truncate(self._spare, 0)
        return state

    def append_part(self, seq: int, state: memoryview) -> None:
        self.write(self._spare, state)
        self.share(self._spare, seq)
        self.truncate(self._spare, 0)

    def close(self) -> None:
        llama.llama_free(self._handle)


def _pointer(state: memoryview) -> Any:
    return ctypes.byref(ctypes.c_uint8.from_buffer(state))


@lru_cache(maxsize=32)
def _view(address: int, shape: tuple[int, int]) -> Logits:
    """llama.cpp's own output buffer, uncopied. It seldom moves, and making a view is slow."""
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)
