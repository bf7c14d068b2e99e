"""The Encoder contract: one pooled row for each passage of a batch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from booster_core import BackendSetup, BoosterError, Encoder, InvalidModel, InvalidSettings, Passage

from .._batch import Batch
from .._native import llama, take_error
from .._vocabulary import read_vocabulary
from .._weights import Weights
from .framing import Framing
from .plan import plan_encoder
from .scoring import Scoring
from .segments import Segments, refuse_adapted_embeddings
from .wordpiece import WordPiece


class LlamaEncoder(Encoder):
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
        self.device, self.on_gpu = weights.device, bool(weights.gpus)
        self.vocabulary = read_vocabulary(model)
        self._framing = Framing(model, self.vocabulary)
        if self._framing.is_wordpiece:
            encode = WordPiece(self.vocabulary, file.metadata).encode
            self.vocabulary = replace(self.vocabulary, encode=encode)
        self._scoring = self._segments = None
        self.dimensions = self._width = llama.llama_model_n_embd_out(model)
        if file.task == "rerank":
            tensors = file.read_tensors()
            self._scoring = Scoring(file, tensors, model)
            self.dimensions, self._width = 1, self._scoring.classes
            # RoBERTa and its kin have such a table too, and use only its first row.
            types = tensors.get("token_types.weight")
            if self._framing.is_wordpiece and types and types.shape[:-1] >= (2,):
                refuse_adapted_embeddings(setup.settings.adapters)
                self._segments = Segments(tensors["token_embd.weight"], types)

        plan = plan_encoder(setup, weights)
        self.limits = plan.limits
        self._context = weights.make_context(
            tokens=plan.limits.cache_tokens,
            sequences=plan.limits.sequences,
            batch_tokens=plan.limits.cache_tokens,
            pass_tokens=plan.pass_tokens,
            flash_attention=setup.options.flash_attention,
            pooling=plan.pooling,
        )
        self._memory = llama.llama_get_memory(self._context)
        self._batch = Batch(self.limits.cache_tokens, self._segments.width if self._segments else 0)
        self._batch.wanted[:] = 1

    def frame(self, text: Sequence[int], document: Sequence[int] | None = None) -> Passage:
        return self._framing.frame(text, document)

    def encode(self, passages: Sequence[Passage]) -> NDArray[np.float32]:
        count = self._fill(passages)
        if factors := self._weights.rope_factors:
            factors.use(
                long=max(len(passage.tokens) for passage in passages) > factors.short_tokens
            )
        if self._memory:
            llama.llama_memory_clear(self._memory, False)
        if status := self._batch.run(self._context, count):
            raise BoosterError(
                f"llama.cpp's forward pass failed with status {status}: {take_error()}"
            )
        rows = np.empty((len(passages), self._width), np.float32)
        for seq, row in enumerate(rows):
            pooled = llama.llama_get_embeddings_seq(self._context, seq)
            row[:] = np.ctypeslib.as_array(pooled, row.shape)
        return self._scoring.scores(rows) if self._scoring else rows

    def _fill(self, passages: Sequence[Passage]) -> int:
        limits, batch = self.limits, self._batch
        lengths = [len(passage.tokens) for passage in passages]
        count, most = sum(lengths), limits.context if len(lengths) == 1 else limits.batch_tokens
        # llama.cpp would abort, or read beyond its table of positions.
        if count > most or max(lengths) > limits.context or len(lengths) > limits.sequences:
            raise BoosterError(f"passages of {lengths} tokens are beyond {limits}")
        batch.tokens[:count] = [token for passage in passages for token in passage.tokens]
        batch.positions[:count] = np.concatenate([np.arange(length) for length in lengths])
        batch.seqs[:count] = np.repeat(np.arange(len(lengths)), lengths)
        if self._segments:
            firsts = np.repeat([passage.first_segment for passage in passages], lengths)
            second = batch.positions[:count] >= firsts
            batch.rows[:count] = self._segments.embed(batch.tokens[:count], second)
        return count
