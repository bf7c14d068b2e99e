"""The backend contract, on llama.cpp's C API."""

import ctypes
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from booster_core import Backend, BackendSetup, BoosterError, CacheFull, Logits, Span, Vocabulary

from ._loading import LoadedModel
from ._native import llama, take_error
from ._vocabulary import read_vocabulary

_NO_CACHE_SLOT = 1


def load_backend(setup: BackendSetup) -> Backend:
    loaded = LoadedModel(setup)
    vocabulary = read_vocabulary(loaded.model)
    backend = _ForwardOnly(loaded, vocabulary)
    return _Rewinding(loaded, vocabulary) if backend.can_rewind() else backend


class _ForwardOnly(Backend):
    """For recurrent and hybrid models, whose state cannot go back."""

    def __init__(self, loaded: LoadedModel, vocabulary: Vocabulary) -> None:
        self._loaded = loaded
        self.limits = loaded.limits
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
        return n if n == llama.llama_memory_seq_pos_max(self._memory, seq) + 1 else 0

    def truncate(self, seq: int, n: int) -> None:
        if not llama.llama_memory_seq_rm(self._memory, seq, n, -1):
            raise BoosterError(f"llama.cpp cannot cut sequence {seq} back to {n} tokens")

    def can_rewind(self) -> bool:
        """Found by trying, since it is not only recurrent models that cannot."""
        model = self._loaded.model
        if llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model):
            return False
        for start in range(2):
            self.forward([Span(seq=0, start=start, tokens=[0], logits=1)])
        rewound = llama.llama_memory_seq_rm(self._memory, 0, 1, -1)
        self.truncate(0, 0)
        return bool(rewound)


class _Rewinding(_ForwardOnly):
    def reusable(self, seq: int, n: int) -> int:
        # Cells that fell out of a sliding window may have been given to other tokens.
        window = llama.llama_model_n_swa(self._loaded.model)
        needed = max(n - window, 0) if window else 0
        oldest = llama.llama_memory_seq_pos_min(self._memory, seq)
        return n if oldest <= needed else super().reusable(seq, n)

    def fork(self, source: int, target: int, n: int) -> None:
        # Some caches abort on a partial copy, so the whole is shared and then cut.
        llama.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        self.truncate(target, n)


@lru_cache(maxsize=32)
def _view(address: int, shape: tuple[int, int]) -> Logits:
    """llama.cpp's own output buffer, uncopied. It seldom moves, and making a view is slow."""
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)
