"""The input of a llama.cpp call that has a piece of an image in it."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from booster_core import BoosterError, Span

from ._native import llama


@dataclass(frozen=True)
class Cells:
    """What the projector made of a piece, as a Context takes it in `Media.content`."""

    rows: NDArray[np.float32]
    positions: NDArray[np.int32]
    """Four for each row. Most models use the first alone."""
    causal: bool


def run_with_media(context: Any, spans: Sequence[Span]) -> int:
    """Returns llama.cpp's status. Media that are not causal must come alone."""
    batch = llama.llama_batch_ext_init(context)
    causal = True
    try:
        for span in spans:
            if span.media:
                _add_cells(batch, span.seq, span.media.content)
                causal = span.media.content.causal
            else:
                _add_tokens(batch, span)
        llama.llama_set_causal_attn(context, causal)
        status: int = llama.llama_process(context, llama.LLAMA_PROCESS_TYPE_DECODE, batch)
        return status
    finally:
        llama.llama_set_causal_attn(context, True)
        llama.llama_batch_ext_free(batch)


def _add_cells(batch: Any, seq: int, cells: Cells) -> None:
    for row, position in zip(cells.rows, cells.positions.tolist(), strict=True):
        entry = llama.llama_embd(row.ctypes.data_as(ctypes.POINTER(ctypes.c_float)), 1, len(row))
        _place(batch, llama.llama_batch_ext_add_embd(batch, seq, entry), position)


def _add_tokens(batch: Any, span: Span) -> None:
    for offset, token in enumerate(span.tokens):
        index = llama.llama_batch_ext_add_token(batch, span.seq, token)
        _place(batch, index, [span.start + offset])
        llama.llama_batch_ext_set_output_logits(
            batch, index, offset >= len(span.tokens) - span.logits
        )


def _place(batch: Any, index: int, position: Sequence[int]) -> None:
    if index < 0 or not llama.llama_batch_ext_set_pos(
        batch, index, (ctypes.c_int32 * 4)(*position)
    ):
        raise BoosterError(f"llama.cpp cannot add to a batch: status {index}")
