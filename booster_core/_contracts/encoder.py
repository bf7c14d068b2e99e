"""What a backend supplies for a model that embeds or reranks, in place of a Backend."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .backend import Limits, Vocabulary


@dataclass(frozen=True)
class Passage:
    """One input of an Encoder, with the tokens that frame it."""

    tokens: Sequence[int]
    first_segment: int
    """How many tokens belong to the first text of a pair. All, if there is no pair."""


class Encoder(ABC):
    """A loaded model whose `task` is to embed or rerank. A backend's factory returns one for it."""

    limits: Limits
    """`context` is the longest passage. A batch has up to `sequences` and `batch_tokens`."""
    vocabulary: Vocabulary
    device: str = "CPU"
    on_gpu: bool = False
    dimensions: int
    """The width of a row: 1 for a reranker."""

    @abstractmethod
    def frame(self, text: Sequence[int], document: Sequence[int] | None = None) -> Passage:
        """Add the model's own tokens to a text, or to a query and a document. Thread-safe."""

    @abstractmethod
    def encode(self, passages: Sequence[Passage]) -> NDArray[np.float32]:
        """One row a passage: its pooled vector, not normalized, or a rerank score from 0 to 1.

        A passage longer than `batch_tokens` comes alone. An exception ends the worker.
        """
