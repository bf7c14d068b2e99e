"""The worker of a model that embeds or reranks: it packs all callers' passages into batches."""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._contracts.embedding import (
    Embeddings,
    EmbedRequest,
    Encoder,
    Passage,
    Ranking,
    RerankRequest,
)
from .._contracts.engine import ModelStats
from .._contracts.errors import BoosterError
from .._text.passages import PassageBuilder
from .base_worker import BaseWorker
from .fair_queue import FairQueue
from .protocol import Ask, Cancel, Generate, Pipe, Watched


@dataclass(eq=False)
class _Call:
    """One request, with a row of output for each of its passages."""

    id: int
    request: EmbedRequest | RerankRequest
    passages: list[Passage]
    rows: NDArray[np.float32]
    missing_rows: int


class EncoderWorker(BaseWorker):
    """Queues passages, each as a call and an index into it, and encodes them in turn."""

    def __init__(
        self,
        stats: ModelStats,
        pipe: Pipe,
        encoder: Encoder,
        context: int,
        *,
        nfc: bool = False,
        truncate: bool = False,
    ) -> None:
        self._passages = PassageBuilder(encoder, context, nfc=nfc, truncate=truncate)
        super().__init__(pipe, self._passages.tokenizer, self._passages.frame)
        self._totals = stats
        self._encoder = encoder
        self._queue: FairQueue[tuple[_Call, int]] = FairQueue()

    def run(self) -> None:
        while not self._stopping:
            if not self._inbox.empty() or not self._queue:
                self._inbox.get()()
            elif batch := self._next_batch():
                with Watched():
                    self._encode(batch)

    def stats(self) -> ModelStats:
        running = min(len(self._open_calls), self._totals.sequences)
        return replace(self._totals, running=running, waiting=len(self._open_calls) - running)

    def receive(self, call_id: int, message: Generate | Ask | Cancel) -> None:
        match message:
            case Ask("encode", request):
                self._open_calls.add(call_id)
                texts = request.texts if isinstance(request, EmbedRequest) else request.documents
                work = partial(self._prepare, call_id, request)
                self._run_in(self._pool(sum(map(len, texts))), request.tenant, call_id, work)
            case Ask("forget" | "rescan"):  # an encoder caches no text
                self._pipe.send(call_id, None)
            case _:
                super().receive(call_id, message)

    def _prepare(self, call_id: int, request: EmbedRequest | RerankRequest) -> None:
        passages = self._passages.read(request)
        rows = np.empty((len(passages), self._encoder.dimensions), np.float32)
        call = _Call(call_id, request, passages, rows, len(passages))
        self._inbox.put(partial(self._submit, call))

    def _submit(self, call: _Call) -> None:
        # Passages of like length pack well, also for a backend that pads them.
        for at in sorted(range(len(call.passages)), key=lambda at: len(call.passages[at].tokens)):
            self._queue.add(call.request.tenant, call.id, (call, at))

    def _next_batch(self) -> list[tuple[_Call, int]]:
        limits = self._encoder.limits
        batch: list[tuple[_Call, int]] = []
        num_tokens = 0
        while self._queue and len(batch) < limits.sequences:
            call, at = self._queue.peek()
            if call.id not in self._open_calls:
                self._queue.remove(call.id)
                continue
            num_tokens += len(call.passages[at].tokens)
            if batch and num_tokens > limits.batch_tokens:
                break
            batch.append(self._queue.pop(call.request.tenant, call.id))
        return batch

    def _encode(self, batch: list[tuple[_Call, int]]) -> None:
        passages = [call.passages[at] for call, at in batch]
        began = time.perf_counter()
        rows = self._encoder.encode(passages)
        took_s = time.perf_counter() - began
        tokens = sum(len(passage.tokens) for passage in passages)
        self._totals = replace(
            self._totals,
            steps=self._totals.steps + 1,
            computed_tokens=self._totals.computed_tokens + tokens,
            encoded_tokens=self._totals.encoded_tokens + tokens,
            forward_s=self._totals.forward_s + took_s,
            busy_s=self._totals.busy_s + took_s,
        )
        for (call, at), row in zip(batch, rows, strict=True):
            call.rows[at] = row
            call.missing_rows -= 1
            if not call.missing_rows:
                self._close(call.id)
                self._pipe.send(call.id, _result(self._totals.model, call))


def _result(model: str, call: _Call) -> Embeddings | Ranking | BoosterError:
    if not np.isfinite(call.rows).all():
        return BoosterError("the model's output is not a number; its file may be unsuitable")
    tokens = sum(len(passage.tokens) for passage in call.passages)
    if isinstance(call.request, RerankRequest):
        return Ranking(model=model, scores=tuple(call.rows[:, 0].tolist()), prompt_tokens=tokens)
    vectors = np.ascontiguousarray(call.rows[:, : call.request.dimensions])
    if call.request.normalize:
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return Embeddings(model=model, vectors=vectors, prompt_tokens=tokens)
