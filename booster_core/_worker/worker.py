"""The worker of a model that generates: it prepares requests, steps and sends events."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty

from .._contracts.engine import ModelStats
from .._contracts.errors import BoosterError
from .._contracts.events import (
    Event,
    Finished,
    PromptLogprobs,
    Reasoning,
    Started,
    Text,
    ToolCallPart,
)
from .._contracts.prefix_store import Origin
from .._contracts.request import GenerateRequest
from .._text.images import check_images, has_images
from .._text.tokenizer import unescape
from .base_worker import BaseWorker
from .fair_queue import FairPool
from .generation import Generation, PreparedRequest
from .origin import LiveOrigins
from .preparer import RequestPreparer
from .prompt_logprobs import PromptScorer
from .protocol import Ask, Cancel, Generate, Pipe, Watched
from .scheduler import Scheduler

logger = logging.getLogger(__name__)

# An idle worker first saves its cached prefixes, part by part. Then it indexes the vocabulary for
# grammars, which would otherwise hold up streams later. It waits this long before each task.
_BEFORE_SAVING_S = 0.05
_BETWEEN_PARTS_S = 0.005
_BEFORE_INDEXING_S = 0.25


@dataclass(eq=False)
class _Call:
    """The progress of one request, over all its choices."""

    id: int
    origin: Origin
    unfinished_choices: int
    started: bool = False
    has_text: bool = False


class Worker(BaseWorker):
    """Turns each request into one Generation for each choice, and runs the scheduler on them."""

    def __init__(
        self, stats: ModelStats, pipe: Pipe, scheduler: Scheduler, preparer: RequestPreparer
    ) -> None:
        super().__init__(pipe, preparer.tokenizer, preparer.tokenizer.with_bos)
        self._initial_stats = stats
        self._preparer = preparer
        self._scheduler = scheduler
        self._store = scheduler.cache.store
        self._origins = LiveOrigins()
        self._busy_s = 0.0

    def run(self) -> None:
        """Step until stopped, and then save the KV cache."""
        scheduler = self._scheduler
        while not self._stopping:
            if self._inbox.empty() and (scheduler.running or scheduler.waiting):
                began = time.perf_counter()
                with Watched():
                    scheduler.step()
                took_s = time.perf_counter() - began
                self._busy_s += took_s
                self._pipe.flush(if_due_within_s=took_s)  # the next step may take as long
            else:
                self._pipe.flush()
                task = self._wait_for_task()
                with Watched():
                    task()
                del task  # or an idle worker would keep the task's request in memory
        scheduler.close()

    def _wait_for_task(self) -> Callable[[], None]:
        timeout_s: float | None = _BEFORE_SAVING_S
        while True:
            try:
                return self._inbox.get(timeout=timeout_s)
            except Empty:
                with Watched():
                    if timeout_s == _BEFORE_INDEXING_S:
                        self._preparer.grammar_engine.warm_up()
                        timeout_s = None
                    elif self._store and self._store.save_ahead(busy=False):
                        timeout_s = _BETWEEN_PARTS_S
                    else:
                        timeout_s = _BEFORE_INDEXING_S

    def receive(self, call_id: int, message: Generate | Ask | Cancel) -> None:
        match message:
            case Generate(request, origin):
                self._origins.add(origin)
                self._open_calls.add(call_id)
                call = _Call(call_id, origin, request.n)
                work = partial(self._prepare, call, request, time.perf_counter())
                self._run_in(self._pool_for(request), request.tenant, call_id, work)
            case Ask("check" | "check_images" | "count" | "render" as question, request):
                answer = partial(self._examine, question, request)
                self._answer_in(self._pool_for(request), request.tenant, call_id, answer)
            case Ask("forget", labels):
                # The marks keep the text off the disk at once. Memory is cleared after this step.
                self._origins.mark_erased(labels)
                self._inbox.put(partial(self._scheduler.forget, labels))
                self._pipe.send(call_id, None)
            case Ask("rescan"):
                if self._store:
                    self._inbox.put(self._store.rescan)
                self._pipe.send(call_id, None)
            case _:
                super().receive(call_id, message)

    def _pool_for(self, request: GenerateRequest) -> FairPool:
        native = bool(request.constraint or request.tools or has_images(request))
        return self._pool(_cost_in_characters(request), native=native)

    def _examine(self, question: str, request: GenerateRequest) -> int | str | None:
        if question == "count":
            return self._preparer.prompts.count(request)
        if question == "render":
            return self._preparer.prompts.render(request)
        if question == "check_images":
            check_images(request)
        else:
            self._preparer.prepare(request, arrived=0.0)
        return None

    def _prepare(self, call: _Call, request: GenerateRequest, arrived: float) -> None:
        prepared = self._preparer.prepare(request, arrived)
        if logger.isEnabledFor(logging.DEBUG):
            text = unescape(prepared.prompt.text)
            logger.debug("%s, request %d: prompt %r", prepared.model, call.id, text)
        self._inbox.put(partial(self._submit, call, prepared))

    def _submit(self, call: _Call, prepared: PreparedRequest) -> None:
        if call.id not in self._open_calls:
            return
        emit = partial(self._emit, call)
        scorer = None
        if (alternatives := prepared.request.prompt_logprobs) is not None:
            pieces = self._preparer.tokenizer.vocabulary.pieces
            scorer = PromptScorer(prepared.prompt.tokens, alternatives, pieces, emit)
        for choice in range(prepared.request.n):
            self._scheduler.submit(Generation(call.id, call.origin, prepared, choice, emit, scorer))

    def _emit(self, call: _Call, event: Event | BoosterError) -> None:
        match event:
            case Text() | Reasoning() | ToolCallPart():
                self._pipe.buffer(call.id, event, urgent=not call.has_text)
                call.has_text = True
            case PromptLogprobs():
                self._pipe.buffer(call.id, event, urgent=True)
            case Started() if not call.started:
                call.started = True
                # If the next forward pass is fatal, the Engine must not queue this call again.
                self._pipe.buffer(call.id, event, urgent=True)
                self._pipe.flush()
            case Finished():
                self._pipe.buffer(call.id, event, urgent=True)
                call.unfinished_choices -= 1
                if not call.unfinished_choices:
                    self._open_calls.discard(call.id)
            case BoosterError():
                self._pipe.buffer(call.id, event, urgent=True)
                self._close(call.id)

    def _close(self, call_id: int) -> None:
        was_open = call_id in self._open_calls
        super()._close(call_id)  # first, so that `_submit` cannot come after the cancellation
        if was_open:
            self._inbox.put(partial(self._scheduler.cancel, call_id))

    def stats(self) -> ModelStats:
        scheduler = self._scheduler
        return replace(
            self._initial_stats,
            running=scheduler.running,
            waiting=scheduler.waiting,
            steps=scheduler.steps,
            computed_tokens=scheduler.computed_tokens,
            prompt_tokens=scheduler.prompt_tokens,
            cached_tokens=scheduler.cached_tokens,
            output_tokens=scheduler.output_tokens,
            drafted_tokens=scheduler.speculator.drafted_tokens,
            accepted_tokens=scheduler.speculator.accepted_tokens,
            restored_tokens=scheduler.cache.restored_tokens,
            forward_s=scheduler.forward_s,
            busy_s=self._busy_s,
        )


def _cost_in_characters(request: GenerateRequest) -> int:
    """The length of a plain text that would take about as long to prepare."""
    prompt = request.prompt or ""
    # A control token costs some tokenizers far more than its characters would.
    cost = len(prompt) + 32 * (prompt.count("<") + prompt.count("["))
    cost += len(request.suffix or "") + len(request.history_tokens)
    cost += len(request.prompt_tokens or ())
    cost += sum(len(file.name) + len(file.text) + 64 for file in request.files or ())
    for message in request.messages or ():
        cost += len(message.content) + len(message.reasoning) + 64
        cost += sum(len(call.arguments) + 64 for call in message.tool_calls)
    return cost + sum(len(tool.description) + 256 for tool in request.tools)
