"""Turns what a reranker's head puts out into a score from 0 to 1."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from booster_core import InvalidModel, ModelFile, TensorInfo

from .._native import llama

_GIVE_PROBABILITIES = ("qwen3", "qwen3vl")  # llama.cpp ends these with a softmax


class Scoring:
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
        self._relevant = labels.index(b"yes") if b"yes" in labels else self.classes - 1
        self._is_probability = file.architecture in _GIVE_PROBABILITIES

    def scores(self, outputs: NDArray[np.float32]) -> NDArray[np.float32]:
        relevant = outputs[:, [self._relevant]]
        if self._is_probability:
            return relevant
        odds = relevant - outputs[:, [1 - self._relevant]] if self.classes == 2 else relevant
        scores: NDArray[np.float32] = np.exp(-np.logaddexp(0, -odds))  # a sigmoid, with no overflow
        return scores
