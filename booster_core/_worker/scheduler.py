"""Continuous batching: synchronous, and blind to text and files.

There is no prompt phase and no output phase. A job has tokens that are known and tokens that are
computed, and each step spends one budget on the gaps. Chunked prompts, prefix reuse and resuming
a paused job all follow from that. What is left of the budget may go to drafts.
"""

import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Set

from booster_cache_prefixes.store import Store

from .._contracts.backend import Backend, CacheFull, Logits, Span
from .._contracts.drafter import Drafter, GuesserSetup
from .._contracts.errors import Unavailable
from .budget import PAUSE_S, PromptBudget, divide
from .fair_queue import FairQueue
from .fairness import newest_of_the_greediest, next_owed, victim_for
from .prefix_cache import PrefixCache
from .run import Job, Run, turn_ends
from .slot import common_prefix
from .speculator import Speculator

# A shared prefix of this length is worth waiting for, rather than computing twice.
_WORTH_WAITING_TOKENS = 32

_Batch = list[tuple[Run, Span]]


class Scheduler:
    def __init__(
        self,
        backend: Backend,
        drafters: Mapping[str, Drafter] | None = None,
        store: Store | None = None,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._backend = backend
        self._limits = backend.limits
        self._clock = clock
        self.cache = PrefixCache(backend, store)
        self.speculator = Speculator(backend, drafters or {}, clock)
        self._budget = PromptBudget(backend.limits.batch_tokens)
        self._queue: FairQueue[Run] = FairQueue()
        self._paused: deque[Run] = deque()  # oldest first; they go before the queue
        self._running: list[Run] = []  # oldest first
        self._crowded = False  # nothing more fits until a run leaves
        self.steps = 0
        self.computed_tokens = self.prompt_tokens = self.cached_tokens = self.output_tokens = 0
        self.forward_s = 0.0

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._paused)

    def submit(self, job: Job) -> None:
        run = Run(job, len(job.tokens))
        if short_tokens := self._limits.short_rope_tokens:
            run.rope = "long" if len(job.tokens) > short_tokens else "short"
        self._queue.add(job.tenant, job.request, run)

    def cancel(self, tenant: str, request: Hashable) -> None:
        """Drop all jobs of a request. What they computed stays cached."""
        self._queue.remove(tenant, request)
        self._paused = deque(run for run in self._paused if run.job.request != request)
        for run in [run for run in self._running if run.job.request == request]:
            self._leave(run)
        self._crowded = False

    def forget(self, labels: Set[str]) -> None:
        """Drop what ended jobs with any of the labels have left. Others see `Origin.erased`."""
        self.cache.forget(labels)
        self.speculator.forget(labels)

    def close(self) -> None:
        """Drop what is running, and put all that is cached on disk."""
        while self._running:
            self._leave(self._running[-1])
        self.cache.flush()

    def step(self) -> None:
        """Run one forward pass, and give each job whose gap it closes one token or more."""
        self._admit_the_owed()
        self._admit()
        self._seat()
        if any(run.stream for run in self._running):
            self.cache.save_ahead(busy=True)
        may_draft = True
        while batch := self._plan(may_draft=may_draft):
            began = self._clock()
            try:
                logits = self._backend.forward([span for _, span in batch])
            except CacheFull:
                if self.cache.evict():
                    continue
                if not any(span.logits > 1 for _, span in batch):
                    self._pause_for_room()
                may_draft = False
            else:
                self._record(batch, logits, self._clock() - began)
                return

    def _admit_the_owed(self) -> None:
        """Take waiting jobs out of turn, as `fairness` says, and pause others until they fit."""
        now = self._clock()
        while self.waiting and (
            run := next_owed(self._running, self._paused, self._queue, now, self._fits_the_cache)
        ):
            while not self._fits(run):
                if not (victim := victim_for(run, self._running, self.steps, now)):
                    self._crowded = True  # so that nothing else takes the room that was freed
                    return
                self._pause(victim)
            self._begin(run)

    def _admit(self) -> None:
        """Take waiting jobs, strictly in turn, while they fit beside the running ones."""
        while self.waiting and not self._crowded:
            run = self._paused[0] if self._paused else self._queue.peek()
            if self._fits(run):
                self._begin(run)
            else:
                self._crowded = True

    def _fits(self, run: Run) -> bool:
        return self.running < self._limits.sequences and self._fits_the_cache(run)

    def _fits_the_cache(self, run: Run) -> bool:
        if self.cache.needs_checkpoints and not run.checkpoints:
            run.checkpoints = turn_ends(run.job.tokens, self._backend.vocabulary.end_tokens)
        self._find_leader(run)
        held = sum(len(other.job.tokens) - other.shared for other in (*self._running, run))
        return not self._running or held <= self._limits.cache_tokens

    def _begin(self, run: Run) -> None:
        if run in self._paused:
            self._paused.remove(run)
        else:
            self._queue.pop_from(run.job.tenant, run.job.request)
        run.admitted_at, run.admitted_step = self._clock(), self.steps
        self._running.append(run)

    def _find_leader(self, run: Run) -> None:
        run.leader, run.shared = None, 0
        for other in self._running if self.cache.can_fork else ():
            if other is run:
                break
            if other.cache_scope == run.cache_scope:
                shared = common_prefix(other.job.tokens, run.job.tokens)
                shared = min(shared, len(run.job.tokens) - 1)
                if other.slot and other.computed > shared:
                    shared = self._backend.reusable(other.slot.seq, shared)
                if shared > run.shared:
                    run.leader, run.shared = other, shared
                if shared == len(run.job.tokens) - 1:
                    break
        if run.leader and self.cache.needs_checkpoints and run.shared >= _WORTH_WAITING_TOKENS:
            run.leader.checkpoints.add(run.shared)

    def _seat(self) -> None:
        """Give admitted jobs a sequence, unless their leader is still computing their prefix."""
        until = self._clock() + PAUSE_S
        for run in self._running:
            job = run.job
            if not run.slot:
                least = 1 if job.repeatable else _WORTH_WAITING_TOKENS
                if run.leader and run.shared >= max(run.leader.computed + 1, least):
                    continue
                run.slot = self.cache.claim(
                    job.tokens, run.cache_scope, job.origin, repeatable=job.repeatable
                )
            while run.slot.to_restore and (self._clock() < until or self._all_repeatable()):
                self.cache.restore_part(run.slot)
            while not run.slot.to_restore and (whole := run.whole_length) < run.computed:
                self.cache.cut(run.slot, self._backend.reusable(run.slot.seq, whole))
            if not (run.started or run.slot.to_restore):
                run.started = True
                self.prompt_tokens += run.prompt_length
                self.cached_tokens += run.computed
                job.start(run.computed)

    def _plan(self, *, may_draft: bool) -> _Batch:
        """Spend the budget: each answer's last tokens, then chunks of prompts, or else drafts."""
        budget = self._limits.batch_tokens
        seated = [run for run in self._running if run.slot and not run.slot.to_restore]
        streams = [run.stream for run in seated if run.stream]
        for stream in streams:
            stream.draft = None
        shares: dict[Run, int] = {}
        if answers := [run for run in seated if run.is_answering][:budget]:
            shares = {run: min(run.gap, budget // len(answers)) for run in answers}
        reading = [run for run in seated if not run.is_answering]
        if prompts := [run for run in reading if not run.next_media]:
            budget = self._budget.tokens(sum(shares.values()), repeatable=self._all_repeatable())
            shares.update(zip(prompts, divide(budget, [r.stride for r in prompts]), strict=True))
        elif may_draft and streams and all(run.stream and run.gap == 1 for run in seated):
            self.speculator.plan(streams[:budget], budget - len(answers))
        # One piece of media a step, so that answers go on between the pieces of a large image.
        for run in reading:
            if run.next_media:
                shares[run] = run.next_media.cells
                break
        batch = []
        for run, count in shares.items():
            if count and run.slot:
                start = run.computed
                drafted = run.stream.drafted if run.stream else []
                tokens = run.job.tokens[start : start + count] + drafted
                wanted = (count == run.gap) + len(drafted)
                span = Span(
                    seq=run.slot.seq,
                    start=start,
                    tokens=tokens,
                    logits=wanted,
                    media=run.next_media,
                    long_rope=run.rope == "long",
                )
                batch.append((run, span))
        # Recurrent models run sequences together only in the order of their numbers.
        return sorted(batch, key=lambda pair: pair[1].seq)

    def _record(self, batch: _Batch, logits: Logits, took_s: float) -> None:
        computed = sum(len(span.tokens) for _, span in batch)
        self.steps += 1
        self.computed_tokens += computed
        self.forward_s += took_s
        streams = [run.stream for run, _ in batch if run.stream and run.gap == 1]
        lengths = [len(stream.tokens) for stream in streams]
        row = 0
        for run, span in batch:
            self._take(run, span, logits[row : row + span.logits])
            row += span.logits
        if len(streams) == len(batch):
            self.speculator.record(streams, lengths, took_s)
        elif not any(span.media for _, span in batch):
            self._budget.record(computed, took_s)
            self.speculator.record_prompt(took_s)

    def _take(self, run: Run, span: Span, logits: Logits) -> None:
        """Sample each row as usual, for as long as the draft agrees with what comes out."""
        job, slot = run.job, run.slot
        assert slot
        slot.tokens += span.tokens
        if run.catch_up_s is None and run.computed > run.computed_before_pause:
            run.catch_up_s = self._clock() - run.admitted_at
        if run.computed in run.checkpoints:
            self.cache.checkpoint(slot)
        if not span.logits:
            return
        first = length = len(job.tokens)
        while goes_on := job.advance(logits[length - first]):
            if slot.tokens[length : len(job.tokens)] != job.tokens[length:]:
                break
            length = len(job.tokens)
        self.output_tokens += len(job.tokens) - first
        self.cache.cut(slot, length)
        if not goes_on:
            self._leave(run)
        elif run.rope == "short" and len(job.tokens) > self._limits.short_rope_tokens:
            # What it has cached was computed with the short factors, so it starts again.
            self._pause(run)
            run.rope = "long"
        elif not run.stream:
            max_length = job.max_length
            if run.rope == "short":  # no drafted token may lie past the short factors' reach
                max_length = min(max_length, self._limits.short_rope_tokens + 1)
            setup = GuesserSetup(
                tenant=job.tenant,
                prompt=job.tokens[:length],
                repeatable=job.repeatable,
                labels=job.origin.labels,
            )
            run.stream = self.speculator.follow(
                job.tokens, max_length, setup, has_media=bool(job.media)
            )

    def _all_repeatable(self) -> bool:
        return all(run.job.repeatable for run in self._running)

    def _pause_for_room(self) -> None:
        """The oldest run is the last to be paused, so that something always finishes."""
        run = newest_of_the_greediest(self._running)
        if self.running > 1:
            self._pause(run)
            self._crowded = True
        else:
            self._leave(run)
            message = f"the cache cannot hold {len(run.job.tokens)} tokens; raise cache_tokens"
            run.job.fail(Unavailable(message))

    def _pause(self, run: Run) -> None:
        run.computed_before_pause = max(run.computed, run.computed_before_pause)
        run.paused_at, run.catch_up_s = self._clock(), None
        self._leave(run)
        self._paused.appendleft(run)

    def _leave(self, run: Run) -> None:
        self._running.remove(run)
        if run.slot:
            self.cache.release(run.slot)
        if run.stream:
            run.stream.guesses.finish(run.job.tokens)
            if run.job.origin.erased:
                self.speculator.forget(run.job.origin.erased)
        # Its followers still share with its own leader, and with each other.
        heir = (run.leader, run.shared)
        for other in [other for other in self._running if other.leader is run]:
            shared = other.shared
            if other.slot:
                other.leader, other.shared = heir[0], min(heir[1], shared)
            else:
                self._find_leader(other)
            if shared > heir[1]:
                heir = (other, shared)
        run.slot = run.leader = run.stream = None
        self._crowded = False
