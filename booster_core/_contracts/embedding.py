"""Embedding and reranking: the requests, the results, and the Encoder that a backend supplies."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from .backend import Limits, Vocabulary
from .request import ModelRequest
from .validation import Int, parse_request

MAX_INPUTS = 2048


class EncodeRequest(ModelRequest):
    """What requests to embed and to rerank share: what becomes of a long input."""

    truncate: bool | None = None
    """Whether an input past the context is cut or refused. Unset, `truncate_inputs` decides."""
    truncate_side: Literal["start", "end"] = "end"
    """The side of a text that any cut removes."""
    max_input_tokens: Int | None = Field(default=None, ge=1)
    """Cut each input to this length, in which the model's special tokens and any query count."""


class EmbedRequest(EncodeRequest):
    """Asks for the vectors of `texts` or `tokens`. The default model is the first embedder."""

    texts: tuple[str, ...] = Field(default=(), max_length=MAX_INPUTS, fail_fast=True)
    tokens: tuple[tuple[Int, ...], ...] = Field(default=(), max_length=MAX_INPUTS, fail_fast=True)
    """This model's own ids, framed or not."""
    dimensions: Int | None = Field(default=None, ge=1)
    """Keep this many leading values."""
    normalize: bool = True

    @classmethod
    def of(cls, request: Self | Sequence[str]) -> Self:
        """What an Engine is given, as a request."""
        if isinstance(request, cls):
            return request
        return parse_request(cls, {"texts": [request] if isinstance(request, str) else request})

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if bool(self.texts) == bool(self.tokens):
            raise ValueError("give at least one input, as texts or as tokens")
        return self


class RerankRequest(EncodeRequest):
    """Asks how well each document answers a query. The default model is the first reranker."""

    query: str
    documents: tuple[str, ...] = Field(min_length=1, max_length=MAX_INPUTS, fail_fast=True)
    max_document_tokens: Int | None = Field(default=None, ge=1)
    """Cut each document to this length."""
    max_query_tokens: Int | None = Field(default=None, ge=1)
    """Cut the query to this length. Nothing else cuts a query."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Embeddings:
    """The result of an EmbedRequest."""

    model: str
    vectors: NDArray[np.float32]
    """One row for each input."""
    prompt_tokens: int
    load_s: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """The result of a RerankRequest."""

    model: str
    scores: tuple[float, ...]
    """From 0 to 1, in the order of the documents."""
    prompt_tokens: int
    load_s: float = 0.0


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
