"""Turns an encoder's rows for the tokens of a passage into one embedding or one score."""

import numpy as np
from numpy.typing import NDArray

from booster_core import ModelFile

from ._graph.graph import Graph
from ._model.reader import damaged, unsupported

_MEAN, _FIRST, _LAST = 1, 2, 3  # GGUF's pooling types


class Pooling:
    """A file's pooling method, or for a reranker, how its head's output becomes a probability."""

    def __init__(self, file: ModelFile, graph: Graph) -> None:
        self._reranks = file.task == "rerank"
        self.dimensions = 1 if self._reranks else graph.width
        if self._reranks:
            head = "cls.output.weight" if "cls.output.weight" in graph.tensors else "cls.weight"
            self._classes = graph.tensors.height(head) if head in graph.tensors else 0
            if self._classes not in (1, 2):
                raise unsupported("a reranker that has no head for one score or for two classes")
            labels = graph.hparams.get("classifier.output_labels")
            says_yes_first = isinstance(labels, list) and labels[:1] in (["yes"], [b"yes"])
            self._relevant_class = 0 if says_yes_first else self._classes - 1
        else:
            self._kind = graph.hparams.count("pooling_type", 0, least=0) or _MEAN
            if self._kind not in (_MEAN, _FIRST, _LAST):
                raise damaged(f"its pooling type {self._kind} is unknown")

    def pool(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        if self._reranks:
            logit = rows[:1, self._relevant_class]
            if self._classes == 2:
                logit = logit - rows[:1, 1 - self._relevant_class]
            pooled = np.exp(-np.logaddexp(0, -logit))  # a sigmoid, with no overflow
        elif self._kind == _MEAN:
            pooled = rows[:, : self.dimensions].mean(axis=0)
        else:
            pooled = rows[0 if self._kind == _FIRST else -1, : self.dimensions]
        return np.asarray(pooled, np.float32)
