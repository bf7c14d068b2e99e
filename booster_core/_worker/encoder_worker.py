"""The worker of a model that embeds or reranks: it packs all callers' passages into batches."""

import contextlib
import time
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty, SimpleQueue

import numpy as np
from numpy.typing import NDArray

from .._contracts.embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .._contracts.encoder import Encoder, Passage
from .._contracts.engine import ModelStats
from .._contracts.errors import BoosterError
from .._text.passages import Passages
from .fair_queue import FairQueue
from .heartbeat import Working
from .lanes import Lanes
from .pipe import Pipe
from .protocol import Ask, Cancel, Generate


@dataclass(eq=False)
class _Call:
    id: int
    request: EmbedRequest | RerankRequest
    passages: list[Passage]
    rows: NDArray[np.float32]
    missing: int


class EncoderWorker:
    def __init__(
        self, blank: ModelStats, pipe: Pipe, encoder: Encoder, context: int, *, nfc: bool = False
    ) -> None:
        self._stats, self._pipe, self._encoder = blank, pipe, encoder
        self._passages = Passages(encoder, context, nfc=nfc)
        self._lanes = Lanes(pipe, self._passages.tokenizer, self._passages.frame, self._close)
        self._open: set[int] = set()
        self._inbox: SimpleQueue[_Call | None] = SimpleQueue()
        self._queue: FairQueue[tuple[_Call, int]] = FairQueue()
        self._stopping = False

    def run(self) -> None:
        while not self._stopping:
            with contextlib.suppress(Empty):
                if call := self._inbox.get(block=not self._queue):
                    # Passages of like length pack well, also for a backend that pads them.
                    order = sorted(
                        range(call.missing), key=lambda at: len(call.passages[at].tokens)
                    )
                    for at in order:
                        self._queue.add(call.request.tenant, call.id, (call, at))
                continue
            if batch := self._next_batch():
                with Working():
                    self._encode(batch)

    def stop(self) -> None:
        self._stopping = True
        self._inbox.put(None)

    def receive(self, call_id: int, message: Generate | Ask | Cancel) -> None:
        match message:
            case Ask("encode", request):
                self._open.add(call_id)
                texts = request.texts if isinstance(request, EmbedRequest) else request.documents
                work = partial(self._prepare, call_id, request)
                self._lanes.defer(call_id, request.tenant, work, sum(map(len, texts)))
            case Ask("forget" | "rescan"):  # it keeps no text
                self._pipe.send([(call_id, None)])
            case Cancel():
                self._close(call_id)
            case Ask("stats"):
                running = min(len(self._open), self._stats.sequences)
                stats = replace(self._stats, running=running, waiting=len(self._open) - running)
                self._pipe.send([(call_id, stats)])
            case Ask():
                self._lanes.translate(call_id, message)

    def _close(self, call_id: int) -> None:
        self._lanes.cancel(call_id)
        self._open.discard(call_id)

    def _prepare(self, call_id: int, request: EmbedRequest | RerankRequest) -> None:
        if call_id in self._open:
            passages = self._passages.read(request)
            rows = np.empty((len(passages), self._encoder.dimensions), np.float32)
            self._inbox.put(_Call(call_id, request, passages, rows, len(passages)))

    def _next_batch(self) -> list[tuple[_Call, int]]:
        limits, tokens = self._encoder.limits, 0
        batch: list[tuple[_Call, int]] = []
        while self._queue and len(batch) < limits.sequences:
            call, at = self._queue.peek()
            if call.id not in self._open:
                self._queue.remove(call.request.tenant, call.id)
                continue
            tokens += len(call.passages[at].tokens)
            if batch and tokens > limits.batch_tokens:
                break
            batch.append(self._queue.pop())
        return batch

    def _encode(self, batch: list[tuple[_Call, int]]) -> None:
        passages, began = [call.passages[at] for call, at in batch], time.perf_counter()
        rows = self._encoder.encode(passages)
        stats, took_s = self._stats, time.perf_counter() - began
        self._stats = replace(
            stats,
            steps=stats.steps + 1,
            computed_tokens=stats.computed_tokens + sum(len(p.tokens) for p in passages),
            forward_s=stats.forward_s + took_s,
            busy_s=stats.busy_s + took_s,
        )
        for (call, at), row in zip(batch, rows, strict=True):
            call.rows[at] = row
            call.missing -= 1
            if not call.missing:
                self._close(call.id)
                self._pipe.send([(call.id, self._result(call))])

    def _result(self, call: _Call) -> Embeddings | Ranking | BoosterError:
        model, tokens = self._stats.model, sum(len(passage.tokens) for passage in call.passages)
        if not np.isfinite(call.rows).all():
            return BoosterError("the model's output is not a number; its file may be unsuitable")
        if isinstance(call.request, RerankRequest):
            return Ranking(
                model=model, scores=tuple(call.rows[:, 0].tolist()), prompt_tokens=tokens
            )
        vectors = np.ascontiguousarray(call.rows[:, : call.request.dimensions])
        if call.request.normalize:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return Embeddings(model=model, vectors=vectors, prompt_tokens=tokens)
