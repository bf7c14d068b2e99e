"""Tells BERT which tokens belong to the second text of a pair.

llama.cpp adds the first segment's embedding to every token. So it is given the tokens' embeddings
in place of their ids, and those of the second text come with the difference added.
"""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from booster_core import InvalidModel, TensorInfo

from .._header import NativeHeader
from .._native import ggml

_WIDENERS = {"F16": "ggml_fp16_to_fp32_row", "BF16": "ggml_bf16_to_fp32_row"}


class Segments:
    def __init__(self, tokens: TensorInfo, types: TensorInfo) -> None:
        self._tokens = _Table(tokens)
        first, second = _Table(types).rows(np.arange(2, dtype=np.int32))
        self._shift = second - first
        self.width = tokens.shape[-1]

    def embed(self, tokens: NDArray[np.int32], second: NDArray[np.bool_]) -> NDArray[np.float32]:
        rows = self._tokens.rows(tokens)
        rows[second] += self._shift
        return rows


def refuse_adapted_embeddings(adapters: Sequence[Path]) -> None:
    """llama.cpp adapts only the embeddings that it looks up itself."""
    for path in adapters:
        with NativeHeader(path) as header:
            if header.has_tensor("token_embd.weight.lora_a"):
                raise InvalidModel(
                    f"{path} adapts the embeddings, which a BERT reranker cannot have adapted; "
                    "merge it into the original and convert that"
                )


class _Table:
    """A matrix of any of ggml's types, read from its file a few rows at a time."""

    def __init__(self, tensor: TensorInfo) -> None:
        count, self._width = tensor.shape
        shape = (count, tensor.size_bytes // count)
        self._bytes = np.memmap(tensor.path, np.uint8, "r", tensor.offset, shape)
        self._widen = None
        if tensor.type != "F32":
            quantized = f"dequantize_row_{tensor.type.lower().replace('_k', '_K')}"
            name, pointer = _WIDENERS.get(tensor.type, quantized), ctypes.c_void_p
            self._widen = ggml(name, None, pointer, pointer, ctypes.c_int64)

    def rows(self, indices: NDArray[np.int32]) -> NDArray[np.float32]:
        stored = np.array(self._bytes[indices])
        if self._widen is None:
            return stored.view(np.float32)
        rows = np.empty((len(indices), self._width), np.float32)
        self._widen(stored.ctypes.data, rows.ctypes.data, rows.size)
        return rows
