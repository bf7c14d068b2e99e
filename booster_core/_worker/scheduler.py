"""Continuous batching: synchronous, free of I/O, and blind to text.

There is no prompt phase and no output phase. A job has tokens that are known and tokens that are
computed, and each step spends one budget on the gaps. Chunked prompts, prefix reuse and resuming
a paused job all follow from that.
"""

import time
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

from .._contracts.backend import Backend, CacheFull, Logits, Span
from .._errors import BoosterError, Unavailable
from .fair_queue import FairQueue
from .prefix_cache import PrefixCache, Slot, common_prefix

# A shared prefix of this length is worth waiting for, rather than computing twice.
_WORTH_WAITING_TOKENS = 32
# While answers are streaming, prompts get this fraction of a batch, so the streams keep moving.
_PROMPT_SHARE = 4


class Job(Protocol):
    """One answer in the making. None of its methods raises."""

    request: Hashable
    tenant: str
    tokens: list[int]
    """The prompt, then the output so far."""

    def start(self, cached_tokens: int) -> None:
        """It has a sequence for the first time."""

    def advance(self, logits: Logits) -> bool:
        """Append the next token and return True, or end and return False."""

    def fail(self, error: BoosterError) -> None: ...


@dataclass(eq=False)
class _Run:
    job: Job
    slot: Slot | None = None
    started: bool = False
    leader: "_Run | None" = None
    """An older run with which it shares its first `shared` tokens."""
    shared: int = 0

    @property
    def computed(self) -> int:
        return len(self.slot.tokens) if self.slot else 0

    @property
    def gap(self) -> int:
        return len(self.job.tokens) - self.computed


class Scheduler:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._limits = backend.limits
        self._cache = PrefixCache(backend)
        self._queue: FairQueue[_Run] = FairQueue()
        self._paused: deque[_Run] = deque()  # oldest first; they go before the queue
        self._running: list[_Run] = []  # oldest first
        self._crowded = False  # nothing more fits until a run leaves
        self.steps = 0
        self.computed_tokens = 0
        self.forward_s = 0.0

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._paused)

    def submit(self, job: Job) -> None:
        self._queue.add(job.tenant, job.request, _Run(job))

    def cancel(self, tenant: str, request: Hashable) -> None:
        """Drop all jobs of a request. What they computed stays cached."""
        self._queue.remove(tenant, request)
        self._paused = deque(run for run in self._paused if run.job.request != request)
        for run in [run for run in self._running if run.job.request == request]:
            self._leave(run)
        self._crowded = False

    def step(self) -> None:
        """Run one forward pass, and give each job whose gap it closes one more token."""
        self._admit()
        self._seat()
        while batch := self._plan():
            began = time.perf_counter()
            try:
                logits = self._backend.forward([span for _, span in batch])
            except CacheFull:
                self._make_room()
                continue
            self.forward_s += time.perf_counter() - began
            self._record(batch, logits)
            return

    def _admit(self) -> None:
        """Take waiting jobs, strictly in turn, while they fit beside the running ones."""
        while self.waiting and self.running < self._limits.sequences and not self._crowded:
            run = self._paused[0] if self._paused else self._queue.peek()
            self._find_leader(run)
            held = sum(len(other.job.tokens) - other.shared for other in (*self._running, run))
            if self._running and held > self._limits.cache_tokens:
                self._crowded = True
            else:
                self._running.append(self._paused.popleft() if self._paused else self._queue.pop())

    def _find_leader(self, run: _Run) -> None:
        run.leader, run.shared = None, 0
        for other in self._running if self._cache.can_fork else ():
            if other is run:
                break
            if other.job.tenant == run.job.tenant:
                shared = common_prefix(other.job.tokens, run.job.tokens)
                shared = min(shared, len(run.job.tokens) - 1)
                if shared > run.shared:
                    run.leader, run.shared = other, shared

    def _seat(self) -> None:
        """Give admitted jobs a sequence, unless their leader is still computing their prefix."""
        for run in self._running:
            if run.slot or (
                run.leader and run.shared >= max(run.leader.computed + 1, _WORTH_WAITING_TOKENS)
            ):
                continue
            run.slot = self._cache.claim(run.job.tokens, run.job.tenant)
            if not run.started:
                run.started = True
                run.job.start(run.computed)

    def _plan(self) -> list[tuple[_Run, Span]]:
        """Spend the budget: one token for each stream, then chunks of prompts."""
        budget = self._limits.batch_tokens
        seated = [run for run in self._running if run.slot]
        shares = dict.fromkeys([run for run in seated if run.gap == 1][:budget], 1)
        if prompts := [run for run in seated if run.gap > 1]:
            if shares:
                budget = min(budget - len(shares), max(budget // _PROMPT_SHARE, 1))
            # The oldest prompt is sure of half, and short ones get the rest first: neither a long
            # prompt nor a flood of short ones can hold up the others.
            shares[prompts[0]] = min(prompts[0].gap, (budget + 1) // 2)
            budget -= shares[prompts[0]]
            for run in sorted(prompts, key=lambda run: run.gap):
                more = min(run.gap - shares.get(run, 0), budget)
                shares[run] = shares.get(run, 0) + more
                budget -= more
        batch = []
        for run, count in shares.items():
            if count and run.slot:
                start = run.computed
                tokens = run.job.tokens[start : start + count]
                wanted = int(count == run.gap)
                batch.append(
                    (run, Span(seq=run.slot.seq, start=start, tokens=tokens, logits=wanted))
                )
        return batch

    def _record(self, batch: list[tuple[_Run, Span]], logits: Logits) -> None:
        self.steps += 1
        row = 0
        for run, span in batch:
            assert run.slot
            run.slot.tokens += span.tokens
            self.computed_tokens += len(span.tokens)
            if span.logits and not run.job.advance(logits[row]):
                self._leave(run)
            row += span.logits

    def _make_room(self) -> None:
        """Evict an idle sequence, else pause the newest job, so the oldest always finishes."""
        if self._cache.evict():
            return
        run = self._running[-1]
        self._leave(run)
        if self._running:
            self._paused.appendleft(run)
            self._crowded = True
        else:
            message = f"the cache cannot hold {len(run.job.tokens)} tokens; raise cache_tokens"
            run.job.fail(Unavailable(message))

    def _leave(self, run: _Run) -> None:
        self._running.remove(run)
        if run.slot:
            self._cache.release(run.slot)
        run.slot = run.leader = None
        for other in self._running:
            if other.leader is run:
                self._find_leader(other)
        self._crowded = False
