"""Gives a reranker segment embeddings for its input, and turns its output into a score."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from booster_core import InvalidModel, ModelFile, TensorInfo

from .._native import ggml, llama

_ARCHITECTURES_WITH_SOFTMAX = ("qwen3", "qwen3vl")  # llama.cpp returns probabilities for these
_TO_FP32 = {"F16": "ggml_fp16_to_fp32_row", "BF16": "ggml_bf16_to_fp32_row"}


class RerankHead:
    """Turns the output of a reranker's classification head into a score from 0 to 1."""

    def __init__(self, file: ModelFile, tensors: Mapping[str, TensorInfo], model: Any) -> None:
        self.classes: int = llama.llama_model_n_cls_out(model)
        head = tensors.get("cls.output.weight") or tensors.get("cls.weight")
        if not head or np.prod(head.shape[:-1]) != self.classes:
            raise InvalidModel(
                f"{file.path} is marked as a reranker, but has no head that gives a score; "
                "convert the original again"
            )
        if self.classes > 2:
            raise InvalidModel(
                f"{file.path} sorts texts into {self.classes} classes, and gives no one score; "
                "choose a reranker"
            )
        labels = [llama.llama_model_cls_label(model, index) for index in range(self.classes)]
        self._relevant_class = labels.index(b"yes") if b"yes" in labels else self.classes - 1
        self._has_softmax = file.architecture in _ARCHITECTURES_WITH_SOFTMAX

    def scores(self, outputs: NDArray[np.float32]) -> NDArray[np.float32]:
        relevant = outputs[:, [self._relevant_class]]
        if self._has_softmax:
            return relevant
        if self.classes == 2:
            relevant -= outputs[:, [1 - self._relevant_class]]
        sigmoid: NDArray[np.float32] = np.exp(-np.logaddexp(0, -relevant))  # this cannot overflow
        return sigmoid


class SegmentEmbeddings:
    """Embeds a BERT's input so that the model can tell the document from the query.

    llama.cpp adds the first segment's token type embedding to every token. So it is given
    embeddings instead of ids, with the difference between the segments added to the document's.
    """

    def __init__(self, tokens: TensorInfo, types: TensorInfo) -> None:
        self._tokens = _EmbeddingTable(tokens)
        first, second = _EmbeddingTable(types).rows(np.arange(2, dtype=np.int32))
        self._difference = second - first
        self.width = tokens.shape[-1]

    def embed(self, tokens: NDArray[np.int32], is_second: NDArray[np.bool_]) -> NDArray[np.float32]:
        rows = self._tokens.rows(tokens)
        rows[is_second] += self._difference
        return rows


def refuse_adapted_embeddings(adapters: Sequence[ModelFile]) -> None:
    """llama.cpp applies a LoRA adapter only to the embeddings that it looks up itself."""
    for adapter in adapters:
        if "token_embd.weight.lora_a" in adapter.read_tensors():
            raise InvalidModel(
                f"{adapter.path} adapts the embeddings, which a BERT reranker cannot have adapted; "
                "merge it into the original and convert that"
            )


class _EmbeddingTable:
    """A matrix of any ggml type, mapped from its file and dequantized a few rows at a time."""

    def __init__(self, tensor: TensorInfo) -> None:
        count, self._width = tensor.shape
        shape = (count, tensor.size_bytes // count)
        self._bytes = np.memmap(tensor.path, np.uint8, "r", tensor.offset, shape)
        self._to_fp32 = None
        if tensor.type != "F32":
            dequantizer = f"dequantize_row_{tensor.type.lower().replace('_k', '_K')}"
            name = _TO_FP32.get(tensor.type, dequantizer)
            self._to_fp32 = ggml(name, None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)

    def rows(self, indices: NDArray[np.int32]) -> NDArray[np.float32]:
        stored = np.array(self._bytes[indices])
        if self._to_fp32 is None:
            return stored.view(np.float32)
        rows = np.empty((len(indices), self._width), np.float32)
        self._to_fp32(stored.ctypes.data, rows.ctypes.data, rows.size)
        return rows
