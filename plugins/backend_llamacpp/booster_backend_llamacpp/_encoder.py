"""Implements the Encoder contract: one pooled vector or score for each passage of a batch."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from booster_core import (
    BackendSetup,
    BoosterError,
    Encoder,
    InvalidModel,
    InvalidSettings,
    Limits,
    ModelFile,
    Passage,
    TensorInfo,
)

from ._context import Batch, forward_failure
from ._costs import shape
from ._encoder_input import Framing, SegmentEmbeddings, use_original_wordpiece
from ._native import llama, use_threads
from ._vocabulary import read_vocabulary
from ._weights import Weights

# Attention runs over the whole batch under a mask, so on a CPU a larger one is slower per token.
_CPU_BATCH_TOKENS = 256
_MEAN, _CLS, _LAST, _RANK = 1, 2, 3, 4  # llama_pooling_type
_ARCHITECTURES_WITH_SOFTMAX = ("qwen3", "qwen3vl")  # llama.cpp returns probabilities for these


class LlamaEncoder(Encoder):
    """An embedding model or reranker, either a BERT or a decoder whose file names a pooling."""

    def __init__(self, setup: BackendSetup) -> None:
        file = setup.file
        if setup.settings.projector:
            raise InvalidSettings(
                f"{file.path} can only {file.task} text, so it takes no projector; leave that out"
            )
        self._weights = weights = Weights(setup)
        model = weights.model
        if llama.llama_model_is_diffusion(model) or llama.llama_model_has_encoder(model):
            raise InvalidModel(
                f"{file.path} is a {file.architecture} model, which this backend can use "
                "neither to embed text nor to continue it token by token; choose another"
            )
        self.device = weights.device
        self.on_gpu = weights.on_gpu
        self.vocabulary = read_vocabulary(model)
        self._framing = Framing(model, self.vocabulary)
        if self._framing.is_wordpiece:
            self.vocabulary = use_original_wordpiece(self.vocabulary, file.metadata)
        self._head = self._segments = None
        self.dimensions = self._output_width = llama.llama_model_n_embd_out(model)
        if file.task == "rerank":
            tensors = file.read_tensors()
            self._head = RerankHead(file, tensors, model)
            self.dimensions = 1
            self._output_width = self._head.classes
            # RoBERTa and its kin have token type embeddings too, but use only the first.
            types = tensors.get("token_types.weight")
            if self._framing.is_wordpiece and types and types.shape[:-1] >= (2,):
                _refuse_adapted_embeddings(setup.adapter_files)
                self._segments = SegmentEmbeddings(tensors["token_embd.weight"], types)

        self._make_context(setup)
        self._memory = llama.llama_get_memory(self._context)
        self._batch = Batch(self.limits.cache_tokens, self._segments.width if self._segments else 0)
        self._batch.wants_output[:] = 1

    def frame(self, text: Sequence[int], document: Sequence[int] | None = None) -> Passage:
        return self._framing.frame(text, document)

    def encode(self, passages: Sequence[Passage]) -> NDArray[np.float32]:
        count = self._fill_batch(passages)
        if factors := self._weights.rope_factors:
            longest = max(len(passage.tokens) for passage in passages)
            factors.use(long=longest > factors.short_tokens)
        if self._memory:
            llama.llama_memory_clear(self._memory, False)
        with self._weights.threads.forward_pass() as threads:
            use_threads(self._context, threads)
            status = self._batch.run(self._context, count)
        if status:
            raise forward_failure(status)
        rows = np.empty((len(passages), self._output_width), np.float32)
        for seq, row in enumerate(rows):
            pooled = llama.llama_get_embeddings_seq(self._context, seq)
            row[:] = np.ctypeslib.as_array(pooled, row.shape)
        return self._head.scores(rows) if self._head else rows

    def _make_context(self, setup: BackendSetup) -> None:
        """Choose the limits, and make a context that fits them."""
        file, settings, options = setup.file, setup.settings, setup.options
        weights = self._weights
        pooling = _RANK if file.task == "rerank" else int(shape(file, "pooling_type")) or _MEAN
        if pooling not in (_MEAN, _CLS, _LAST, _RANK):
            raise InvalidModel(
                f"{file.path} has the unknown pooling type {pooling}; convert it again"
            )
        if file.architecture == "bert" and (options.rope_scaling or options.rope_freq_base):
            raise InvalidSettings(f"{file.path} does not use RoPE; leave out the rope options")
        batch_tokens = min(settings.batch_tokens, settings.cache_tokens or settings.batch_tokens)
        packed_tokens = batch_tokens if weights.on_gpu else min(batch_tokens, _CPU_BATCH_TOKENS)
        if weights.rope_factors:  # so that a passage that takes the long factors runs alone
            packed_tokens = min(packed_tokens, weights.rope_factors.short_tokens)
        sequences = min(settings.sequences, packed_tokens)
        # llama.cpp tries a micro-batch of equal sequences, and aborts unless they fill it exactly.
        cache_tokens = ceil(max(weights.limits.context, packed_tokens) / sequences) * sequences
        ubatch_tokens = cache_tokens
        is_causal = file.metadata.get(f"{file.architecture}.attention.causal") is not False
        if is_causal and pooling in (_LAST, _RANK):  # only such a model can split a passage
            ubatch_tokens = min(ceil(batch_tokens / sequences) * sequences, cache_tokens)
        self.limits = Limits(
            context=weights.limits.context,
            cache_tokens=cache_tokens,
            sequences=sequences,
            batch_tokens=packed_tokens,
        )
        self._context = weights.make_context(
            cache_tokens=cache_tokens,
            sequences=sequences,
            batch_tokens=cache_tokens,
            ubatch_tokens=ubatch_tokens,
            pooling=pooling,
        )

    def _fill_batch(self, passages: Sequence[Passage]) -> int:
        """Put the passages into the batch, and return their number of tokens."""
        limits, batch = self.limits, self._batch
        lengths = [len(passage.tokens) for passage in passages]
        count = sum(lengths)
        max_tokens = limits.context if len(lengths) == 1 else limits.batch_tokens
        # llama.cpp would abort, or read beyond its table of position embeddings.
        if count > max_tokens or max(lengths) > limits.context or len(lengths) > limits.sequences:
            raise BoosterError(f"passages of {lengths} tokens are beyond {limits}")
        batch.tokens[:count] = [token for passage in passages for token in passage.tokens]
        batch.positions[:count] = np.concatenate([np.arange(length) for length in lengths])
        batch.seqs[:count] = np.repeat(np.arange(len(lengths)), lengths)
        if self._segments:
            boundaries = np.repeat([passage.first_segment for passage in passages], lengths)
            is_second = batch.positions[:count] >= boundaries
            batch.embeddings[:count] = self._segments.embed(batch.tokens[:count], is_second)
        return count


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


def _refuse_adapted_embeddings(adapters: Sequence[ModelFile]) -> None:
    """llama.cpp applies a LoRA adapter only to the embeddings that it looks up itself."""
    for adapter in adapters:
        if "token_embd.weight.lora_a" in adapter.read_tensors():
            raise InvalidModel(
                f"{adapter.path} adapts the embeddings, which a BERT reranker cannot have adapted; "
                "merge it into the original and convert that"
            )
