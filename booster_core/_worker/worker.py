"""A worker's threads: one reads the pipe, some prepare requests, and the main one steps."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty, SimpleQueue

from .._contracts.engine import ModelStats
from .._contracts.errors import BoosterError
from .._contracts.events import Event, Finished, Reasoning, Started, Text, ToolCallPart
from .._contracts.prefix_store import Origin
from .._contracts.request import GenerateRequest
from .._text.images import check_images, has_images
from .._text.tokenizer import unquote
from .generation import Generation, Plan
from .heartbeat import Working
from .lanes import Lanes
from .origin import LiveOrigins
from .outbox import Outbox
from .pipe import Pipe
from .planner import Planner
from .protocol import Ask, Cancel, Generate
from .scheduler import Scheduler

logger = logging.getLogger(__name__)

# With nothing to do for this long, the worker begins to save what it has cached.
_QUIET_S = 0.05
# After this much longer it indexes the vocabulary for grammars, which would hold up streams.
_IDLE_S = 0.25


@dataclass(eq=False)
class _Call:
    id: int
    tenant: str
    origin: Origin
    unfinished: int
    started: bool = False
    has_text: bool = False


class Worker:
    def __init__(
        self, blank: ModelStats, pipe: Pipe, scheduler: Scheduler, planner: Planner
    ) -> None:
        self._blank = blank
        self._pipe = pipe
        self._planner = planner
        self._scheduler = scheduler
        self._lanes = Lanes(pipe, planner.tokenizer, planner.tokenizer.with_bos, self._close)
        self._calls: dict[int, _Call] = {}  # one that is not here has ended
        self._origins = LiveOrigins()
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()  # for the stepping thread
        self._outbox = Outbox(pipe)
        self._busy_s = 0.0
        self._stopping = False

    def run(self) -> None:
        """Step until stopped. Only this thread touches the scheduler and the backend."""
        scheduler = self._scheduler
        while not self._stopping:
            if not self._inbox.empty() or not (scheduler.running or scheduler.waiting):
                self._outbox.send()
                task = self._next_task()
                with Working():
                    task()
                del task  # or an idle worker would keep the task's request in memory
                continue
            began = time.perf_counter()
            with Working():
                scheduler.step()
            self._busy_s += (took_s := time.perf_counter() - began)
            self._outbox.send_unless_it_can_wait(took_s)
        scheduler.close()

    def stop(self) -> None:
        """Make `run` save the cache and return. Any thread or signal handler may call it."""
        self._stopping = True
        self._inbox.put(lambda: None)

    def _next_task(self) -> Callable[[], None]:
        wait_s: float | None = _QUIET_S
        while True:
            try:
                return self._inbox.get(timeout=wait_s)
            except Empty:
                with Working():
                    wait_s = self._use_the_quiet(wait_s)

    def _use_the_quiet(self, waited_s: float | None) -> float | None:
        """Returns how long to wait for a task before the next chore."""
        if waited_s == _IDLE_S:
            self._planner.forms.grammars.prepare()
            return None
        return 0.005 if self._scheduler.cache.save_ahead(busy=False) else _IDLE_S

    def receive(self, call_id: int, message: Generate | Ask | Cancel) -> None:
        """Called by the reading thread, which must never wait for a step."""
        match message:
            case Generate(request, origin):
                self._origins.add(origin)
                call = self._calls[call_id] = _Call(call_id, request.tenant, origin, request.n)
                work = partial(self._prepare, call, request, time.perf_counter())
                size, native = _size(request), _is_native(request)
                self._lanes.defer(call_id, request.tenant, work, size, native=native)
            case Ask("check" | "count" as question, request):
                answer = partial(
                    self._check if question == "check" else self._planner.prompts.count, request
                )
                size, native = _size(request), _is_native(request)
                self._lanes.reply(call_id, request.tenant, answer, size, native=native)
            case Ask("check_images", request):
                check = partial(check_images, request)
                self._lanes.reply(call_id, request.tenant, check, _size(request), native=True)
            case Ask("forget", labels):
                # The marks keep it off the disk at once. Memory is cleared after this step.
                self._origins.mark_erased(labels)
                self._inbox.put(partial(self._scheduler.forget, labels))
                self._pipe.send([(call_id, None)])
            case Ask("rescan"):
                self._inbox.put(self._scheduler.cache.rescan)
                self._pipe.send([(call_id, None)])
            case Cancel():
                self._close(call_id)
            case Ask("stats"):
                self._pipe.send([(call_id, self._stats())])
            case Ask():
                self._lanes.translate(call_id, message)

    def _prepare(self, call: _Call, request: GenerateRequest, arrived: float) -> None:
        if call.id in self._calls:
            plan = self._planner.plan(request, arrived)
            if logger.isEnabledFor(logging.DEBUG):
                logger.debug("%s, request %d: prompt %r", plan.model, call.id, unquote(plan.text))
            self._inbox.put(partial(self._submit, call, plan))

    def _check(self, request: GenerateRequest) -> None:
        self._planner.plan(request, arrived=0.0)

    def _submit(self, call: _Call, plan: Plan) -> None:
        if call.id in self._calls:
            emit = partial(self._emit, call)
            for choice in range(plan.request.n):
                self._scheduler.submit(Generation(call.id, call.origin, plan, choice, emit))

    def _emit(self, call: _Call, event: Event | BoosterError) -> None:
        if isinstance(event, Started):
            if call.started:
                return
            call.started = True
        elif isinstance(event, Finished):
            call.unfinished -= 1
            if not call.unfinished:
                self._calls.pop(call.id, None)
        elif isinstance(event, BoosterError):
            self._close(call.id)
        is_text = isinstance(event, Text | Reasoning | ToolCallPart)
        self._outbox.add(call.id, event, urgent=not (is_text and call.has_text))
        call.has_text |= is_text
        if isinstance(event, Started):
            # If the pass that follows is fatal, the Engine must know not to queue this again.
            self._outbox.send()

    def _close(self, call_id: int) -> None:
        self._lanes.cancel(call_id)
        if call := self._calls.pop(call_id, None):
            self._inbox.put(partial(self._scheduler.cancel, call.tenant, call.id))

    def _stats(self) -> ModelStats:
        scheduler = self._scheduler
        return replace(
            self._blank,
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


def _size(request: GenerateRequest) -> int:
    # A control token costs llama.cpp far more than its characters would.
    prompt = request.prompt or ""
    size = len(prompt) + 32 * (prompt.count("<") + prompt.count("["))
    size += len(request.suffix or "") + len(request.history_tokens)
    size += len(request.prompt_tokens or ())
    for message in request.messages or ():
        size += len(message.content) + len(message.reasoning) + 64
        size += sum(len(call.arguments) + 64 for call in message.tool_calls)
    return size + sum(len(tool.description) + 256 for tool in request.tools)


def _is_native(request: GenerateRequest) -> bool:
    return bool(request.constraint or request.tools or has_images(request))
