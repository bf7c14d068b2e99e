"""The input of one llama.cpp call."""

import ctypes
from typing import Any

import numpy as np

from ._native import llama


class Batch:
    """It points into these arrays, so that filling it is a few slice assignments."""

    def __init__(self, size: int, row_width: int = 0) -> None:
        """With a `row_width`, the model is given `rows` in place of the embeddings of `tokens`."""
        self.tokens, self.positions, self.seqs = np.zeros((3, size), np.int32)
        self.rows = np.zeros((size, row_width), np.float32)
        self.wanted = np.zeros(size, np.int8)
        self._ones = np.ones(size, np.int32)
        self._seq_pointers = np.arange(size, dtype=np.uintp) * 4 + self.seqs.ctypes.data
        self._native = llama.llama_batch()
        types = dict(self._native._fields_)
        for field, array in (
            ("embd", self.rows) if row_width else ("token", self.tokens),
            ("pos", self.positions),
            ("n_seq_id", self._ones),
            ("seq_id", self._seq_pointers),
            ("logits", self.wanted),
        ):
            setattr(self._native, field, ctypes.cast(array.ctypes.data, types[field]))

    def run(self, context: Any, count: int) -> int:
        """Compute the first `count` entries, and return llama.cpp's status."""
        self._native.n_tokens = count
        status: int = llama.llama_decode(context, self._native)
        return status
