"""The backend contract, on llama.cpp's C API."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from booster_core import Backend, BackendSetup, BoosterError, CacheFull, Logits, Span, Vocabulary

from ._checkpoints import Checkpoints, unpack
from ._loading import LoadedModel
from ._native import llama, take_error
from ._state import PARTIAL, WHOLE, build, read_state, write_state
from ._vocabulary import read_vocabulary

_NO_CACHE_SLOT = 1
_DRAFT_TOKENS = 63


def load_backend(setup: BackendSetup) -> Backend:
    loaded = LoadedModel(setup)
    vocabulary = read_vocabulary(loaded.model)
    backend = _Attention(loaded, vocabulary)
    rewinds = backend.can_rewind()
    if rewinds and not loaded.window:
        return backend
    return _Checkpointing(loaded, vocabulary, rewinds=rewinds)


class _Attention(Backend):
    """For models that keep all they know of each token."""

    def __init__(self, loaded: LoadedModel, vocabulary: Vocabulary) -> None:
        self._loaded = loaded
        self.limits = replace(loaded.limits, draft_tokens=_DRAFT_TOKENS)
        self.state_format = f"{build()} {loaded.state_format}"
        self.saves_parts = loaded.has_spare_sequence
        self.device = loaded.device
        self.on_gpu = loaded.on_gpu
        self.vocabulary = vocabulary
        self._context = loaded.context
        self._memory = llama.llama_get_memory(loaded.context)

        # The batch points into these arrays, so that filling it is a few slice assignments.
        size = self.limits.batch_tokens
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
        self._counting = np.arange(self.limits.context + 1, dtype=np.int32)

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
        if (status := llama.llama_decode(self._context, self._batch)) == _NO_CACHE_SLOT:
            raise CacheFull
        if status:
            raise BoosterError(
                f"llama.cpp's forward pass failed with status {status}: {take_error()}"
            )
        shape = (rows, len(self.vocabulary.pieces))
        if not rows:
            llama.llama_synchronize(self._context)
            return np.empty(shape, np.float32)
        address = ctypes.addressof(llama.llama_get_logits(self._context).contents)
        return _view(address, shape)

    def reusable(self, seq: int, n: int) -> int:
        return n

    def truncate(self, seq: int, n: int) -> None:
        if not llama.llama_memory_seq_rm(self._memory, seq, n, -1):
            raise BoosterError(f"llama.cpp cannot cut sequence {seq} back to {n} tokens")

    def fork(self, source: int, target: int, n: int) -> None:
        # Some caches abort on a partial copy, so the whole is shared and then cut.
        llama.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        self.truncate(target, n)

    def save(self, seq: int, start: int, end: int) -> memoryview:
        """llama.cpp saves and loads only whole sequences, so a part passes through a spare one."""
        if not self.saves_parts:
            return read_state(self._context, seq, WHOLE)
        spare = self.limits.sequences
        self.fork(seq, spare, end)
        llama.llama_memory_seq_rm(self._memory, spare, 0, start)
        state = read_state(self._context, spare, WHOLE)
        self.truncate(spare, 0)
        return state

    def load(self, seq: int, start: int, state: memoryview) -> None:
        spare = self.limits.sequences
        write_state(self._context, spare if start else seq, WHOLE, state)
        if start:
            llama.llama_memory_seq_cp(self._memory, spare, seq, -1, -1)
            self.truncate(spare, 0)

    def can_rewind(self) -> bool:
        """Found by trying, since it is not only recurrent models that cannot."""
        if self._loaded.recurrent:
            return False
        for start in range(2):
            self.forward([Span(seq=0, start=start, tokens=[0], logits=1)])
        rewound = llama.llama_memory_seq_rm(self._memory, 0, 1, -1)
        llama.llama_memory_seq_rm(self._memory, 0, 0, -1)
        return bool(rewound)


class _Checkpointing(_Attention):
    """For models that forget: recurrent ones at once, others what leaves their sliding window."""

    def __init__(self, loaded: LoadedModel, vocabulary: Vocabulary, *, rewinds: bool) -> None:
        super().__init__(loaded, vocabulary)
        self.saves_parts = False
        self._rewinds = rewinds
        if not rewinds:
            self.limits = replace(self.limits, draft_tokens=0)
        self._checkpoints = Checkpoints(loaded.checkpoint_bytes)

    def checkpoint(self, seq: int) -> None:
        self._checkpoints.add(seq, self._length(seq), read_state(self._context, seq, PARTIAL))

    def reusable(self, seq: int, n: int) -> int:
        if self._remembers(seq, n):
            return n
        return max((length for length in self._checkpoints.of(seq) if length <= n), default=0)

    def truncate(self, seq: int, n: int) -> None:
        self._checkpoints.cut(seq, n)
        if n and not self._remembers(seq, n):
            try:
                write_state(self._context, seq, PARTIAL, self._checkpoints.of(seq)[n])
            except CacheFull:
                self._checkpoints.cut(seq, 0)
                raise
        super().truncate(seq, n)

    def fork(self, source: int, target: int, n: int) -> None:
        for length, state in self._checkpoints.of(source).items():
            if length <= n:
                self._checkpoints.add(target, length, state)
        super().fork(source, target, n)

    def save(self, seq: int, start: int, end: int) -> memoryview:
        return read_state(self._context, seq, WHOLE, self._checkpoints.pack(seq))

    def load(self, seq: int, start: int, state: memoryview) -> None:
        own, checkpoints = unpack(state)
        write_state(self._context, seq, WHOLE, own)
        for length in sorted(checkpoints):
            self._checkpoints.add(seq, length, checkpoints[length])

    def _length(self, seq: int) -> int:
        return int(llama.llama_memory_seq_pos_max(self._memory, seq)) + 1

    def _remembers(self, seq: int, n: int) -> bool:
        # Cells that fell out of a sliding window may have been given to other tokens.
        needed = max(n - self._loaded.window + 1, 0)
        oldest = llama.llama_memory_seq_pos_min(self._memory, seq)
        return (self._rewinds and oldest <= needed) or n == self._length(seq)


@lru_cache(maxsize=32)
def _view(address: int, shape: tuple[int, int]) -> Logits:
    """llama.cpp's own output buffer, uncopied. It seldom moves, and making a view is slow."""
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)
