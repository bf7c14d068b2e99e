"""Builds the input of one llama.cpp call.

Text uses a reusable `llama_batch` over NumPy arrays. A call with image tokens needs the slower
`llama_batch_ext`, which can mix token ids with embeddings.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from booster_core import BoosterError, Span

from ._native import llama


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


def run_with_image(context: Any, spans: Sequence[Span]) -> int:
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
