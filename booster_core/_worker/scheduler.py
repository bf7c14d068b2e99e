"""Continuous batching. The scheduler is synchronous, and knows nothing of text or files.

There is no prefill phase and no decode phase. A sequence has tokens that are known and tokens that
are computed, and each step spends one token budget on the difference. Chunked prefill, prefix
caching and resuming after a preemption all follow from that. A step without prefill may spend the
rest of its budget on speculative decoding.
"""

import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Set
from functools import partial
from typing import cast

from .._contracts.backend import Backend, CacheFull, Logits, Shortlisting, Span
from .._contracts.drafter import Drafter, GuesserSetup
from .._contracts.errors import Unavailable
from .._contracts.prefix_store import PrefixStore, Slot
from .chunked_prefill import TARGET_STEP_S, PrefillBudget, split_budget
from .fair_queue import FairQueue
from .preemption import lowest_priority, next_starved, victim_for
from .prefix_cache import PrefixCache, common_prefix
from .prompt_logprobs import rows_per_step
from .sequence import Completion, DeviceRow, SequenceState, turn_ends
from .speculator import Speculator

# A shared prefix of this length is worth waiting for, rather than computing twice.
_WORTH_WAITING_TOKENS = 32

_Batch = list[tuple[SequenceState, Span]]
_Rows = Logits | list[DeviceRow]


class Scheduler:
    """Runs completions on one backend, with one forward pass in each `step`."""

    def __init__(
        self,
        backend: Backend,
        drafters: Mapping[str, Drafter] | None = None,
        store: PrefixStore | None = None,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._backend = backend
        self._shortlisting = backend if isinstance(backend, Shortlisting) else None
        self._limits = backend.limits
        self._clock = clock
        self.cache = PrefixCache(backend, store)
        self.speculator = Speculator(backend, drafters or {}, clock)
        self._prefill_budget = PrefillBudget(backend.limits.batch_tokens)
        self._prompt_rows = rows_per_step(len(backend.vocabulary.pieces))
        self._queue: FairQueue[SequenceState] = FairQueue()
        self._preempted: deque[SequenceState] = deque()  # admitted again before the queue
        self._running: list[SequenceState] = []  # oldest first
        self._is_full = False  # nothing more fits until a sequence leaves
        self.steps = 0
        self.computed_tokens = self.prompt_tokens = self.cached_tokens = self.output_tokens = 0
        self.forward_s = 0.0

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._preempted)

    def submit(self, completion: Completion) -> None:
        seq = SequenceState(completion)
        if self._limits.short_rope_tokens:
            seq.rope = "long" if len(seq.tokens) > self._limits.short_rope_tokens else "short"
        self._queue.add(seq.tenant, seq.request, seq)

    def cancel(self, request: Hashable) -> None:
        """Drop all completions of a request. What they computed stays cached."""
        self._queue.remove(request)
        self._preempted = deque(seq for seq in self._preempted if seq.request != request)
        for seq in [seq for seq in self._running if seq.request == request]:
            self._remove(seq)
        self._is_full = False

    def forget(self, labels: Set[str]) -> None:
        """Drop the cached text that has any of the labels. Running sequences do so as they end."""
        self.cache.forget(labels)
        self.speculator.forget(labels)

    def close(self) -> None:
        """Drop what is running, and save the whole KV cache."""
        while self._running:
            self._remove(self._running[-1])
        if self.cache.store:
            self.cache.store.flush(self.cache.idle)

    def step(self) -> None:
        """Run one forward pass, and sample for each sequence that it brings up to date."""
        self._admit_starved()
        self._admit_in_order()
        self._assign_slots()
        if self.cache.store and any(seq.decoding for seq in self._running):
            self.cache.store.save_ahead(busy=True)
        may_draft = True
        while batch := self._schedule(may_draft=may_draft):
            began = self._clock()
            try:
                rows = self._forward(batch)
            except CacheFull:
                # First evict cached prefixes, then drop the drafts, and only then preempt.
                if self.cache.evict():
                    continue
                if not any(seq.decoding and span.logits > 1 for seq, span in batch):
                    self._preempt_for_room()
                may_draft = False
            else:
                self._update(batch, rows, self._clock() - began)
                return

    def _admit_starved(self) -> None:
        """Admit starved sequences out of turn, and preempt others until they fit."""
        now = self._clock()
        while self.waiting:
            seq = next_starved(self._running, self._preempted, self._queue, now, self._fits_cache)
            if not seq:
                return
            while not self._fits(seq):
                victim = victim_for(seq, self._running, self.steps, now)
                if not victim:
                    self._is_full = True  # so that nothing else takes the room that was freed
                    return
                self._preempt(victim)
            self._admit(seq)

    def _admit_in_order(self) -> None:
        while self.waiting and not self._is_full:
            seq = self._preempted[0] if self._preempted else self._queue.peek()
            if self._fits(seq):
                self._admit(seq)
            else:
                self._is_full = True

    def _fits(self, seq: SequenceState) -> bool:
        return self.running < self._limits.sequences and self._fits_cache(seq)

    def _fits_cache(self, seq: SequenceState) -> bool:
        """Whether the KV cache has room beside the running sequences, given what they share."""
        self._find_prefix_source(seq)
        needed = sum(len(other.tokens) - other.num_shared for other in (*self._running, seq))
        return not self._running or needed <= self._limits.cache_tokens

    def _admit(self, seq: SequenceState) -> None:
        if seq in self._preempted:
            self._preempted.remove(seq)
        else:
            self._queue.pop(seq.tenant, seq.request)
            if self.cache.needs_checkpoints:
                seq.checkpoints = turn_ends(seq.tokens, self._backend.vocabulary.end_tokens)
        seq.admitted_at = self._clock()
        seq.admitted_step = self.steps
        self._running.append(seq)

    def _find_prefix_source(self, seq: SequenceState) -> None:
        """Find the older running sequence that shares the longest prefix with this one."""
        seq.prefix_source, seq.num_shared = None, 0
        if not self.cache.can_fork:
            return
        most = len(seq.tokens) - 1  # the last token is always computed, for its logits
        for other in self._running:
            if other is seq:
                break
            if other.cache_scope != seq.cache_scope:
                continue
            shared = seq.shareable_with(other, common_prefix(other.tokens, seq.tokens))
            if other.slot and other.num_computed > shared:
                shared = self._backend.reusable(other.slot.id, shared)
            if shared > seq.num_shared:
                seq.prefix_source, seq.num_shared = other, shared
            if shared == most:
                break
        is_worth_waiting = seq.num_shared >= _WORTH_WAITING_TOKENS
        if seq.prefix_source and is_worth_waiting and self.cache.needs_checkpoints:
            seq.prefix_source.checkpoints.add(seq.num_shared)

    def _assign_slots(self) -> None:
        """Give each admitted sequence a slot that holds as much of its prompt as is cached."""
        restore_until = self._clock() + TARGET_STEP_S
        for seq in [seq for seq in self._running if not seq.decoding]:
            completion = seq.completion
            if not seq.slot:
                source = seq.prefix_source
                least = 1 if completion.repeatable else _WORTH_WAITING_TOKENS
                if source and seq.num_shared > source.num_computed and seq.num_shared >= least:
                    continue  # wait until the source has computed the prefix, and then fork it
                seq.slot = self._claim_slot(seq)
            while seq.slot.to_restore and (self._clock() < restore_until or self._all_repeatable()):
                self.cache.restore_part(seq.slot)
            if seq.slot.to_restore:
                continue
            while (start := seq.start_of_split_media()) is not None:
                self.cache.truncate(seq.slot, self._backend.reusable(seq.slot.id, start))
            if not seq.started:
                seq.started = True
                self.prompt_tokens += seq.prompt_length
                self.cached_tokens += seq.num_computed
                completion.start(seq.num_computed)

    def _claim_slot(self, seq: SequenceState) -> Slot:
        completion, scope = seq.completion, seq.cache_scope
        if seq.scorer:
            for known in self.cache.known_logprobs(scope):
                seq.scorer.adopt(known, common_prefix(known.tokens, seq.tokens))
        tokens = seq.tokens[: seq.first_needed_row + 1]
        slot = self.cache.claim(tokens, scope, completion.origin, repeatable=completion.repeatable)
        if seq.scorer:
            self.cache.keep_logprobs(slot, seq.scorer.known)
        return slot

    def _schedule(self, *, may_draft: bool) -> _Batch:
        """Spend the token budget: on decodes first, then on prefill chunks or else on drafts."""
        budget = self._limits.batch_tokens
        ready = [seq for seq in self._running if seq.slot and not seq.slot.to_restore]
        states = [seq.decoding for seq in ready if seq.decoding]
        for state in states:
            state.draft = None

        decodes = [seq for seq in ready if seq.is_decode][:budget]
        scheduled = {seq: min(seq.num_uncomputed, budget // len(decodes)) for seq in decodes}
        prefills = [seq for seq in ready if not seq.is_decode]
        if texts := [seq for seq in prefills if not seq.next_media]:
            decode_tokens = sum(scheduled.values())
            budget = self._prefill_budget.tokens(decode_tokens, repeatable=self._all_repeatable())
            num_scoring = sum(seq.is_scoring for seq in texts)
            rows_each = max(self._prompt_rows // max(num_scoring, 1), 1)
            chunks = split_budget(budget, [seq.longest_chunk(rows_each) for seq in texts])
            scheduled.update(zip(texts, chunks, strict=True))
        elif may_draft and ready and all(seq.decoding and seq.num_uncomputed == 1 for seq in ready):
            self.speculator.propose(states[:budget], budget - len(decodes))
        # One piece of media a step, so that decoding goes on between the pieces of a large image.
        for seq in prefills:
            if seq.next_media:
                scheduled[seq] = seq.next_media.cells
                break

        batch = [(seq, seq.span(count)) for seq, count in scheduled.items() if count]
        # Recurrent models run sequences together only in the order of their numbers.
        return sorted(batch, key=lambda pair: pair[1].seq)

    def _forward(self, batch: _Batch) -> _Rows:
        """Run the batch. Its logits stay on the device if any sequence can use a shortlist."""
        spans, backend = [span for _, span in batch], self._shortlisting
        sampled = (seq.completion for seq, span in batch if span.logits)
        is_scoring = any(seq.is_scoring for seq, _ in batch)
        if not backend or is_scoring or all(completion.needs_whole_row() for completion in sampled):
            return self._backend.forward(spans)
        temperatures = [seq.completion.shortlist_temperature or 1.0 for seq, _ in batch]
        shortlists = enumerate(backend.forward_shortlists(spans, temperatures))
        return [DeviceRow(each, partial(backend.whole_logits, row)) for row, each in shortlists]

    def _update(self, batch: _Batch, rows: _Rows, took_s: float) -> None:
        """Hand out the logits of a forward pass, and learn from its time."""
        num_tokens = sum(len(span.tokens) for _, span in batch)
        self.steps += 1
        self.computed_tokens += num_tokens
        self.forward_s += took_s
        states = [seq.decoding for seq, _ in batch if seq.decoding and seq.num_uncomputed == 1]
        lengths = [len(state.tokens) for state in states]
        row = 0
        for seq, span in batch:
            self._advance(seq, span, rows[row : row + span.logits])
            row += span.logits
        if len(states) == len(batch):
            self.speculator.record_decode(states, lengths, took_s)
        elif not any(span.media for _, span in batch):
            self._prefill_budget.record(num_tokens, took_s)
            self.speculator.record_prefill(took_s)
            if self.cache.store:
                self.cache.store.prefill_token_s = self._prefill_budget.token_s

    def _advance(self, seq: SequenceState, span: Span, rows: _Rows) -> None:
        completion, slot = seq.completion, seq.slot
        assert slot
        slot.tokens += span.tokens
        if seq.catch_up_s is None and seq.num_computed > seq.num_computed_before_preemption:
            seq.catch_up_s = self._clock() - seq.admitted_at
        if seq.num_computed in seq.checkpoints:
            self.cache.checkpoint(slot)
        if seq.scorer and not seq.decoding:
            if seq.is_scoring:
                seq.scorer.score(cast(Logits, rows), seq.num_computed - span.logits)
            seq.scorer.report()
            rows = rows[-1:]
        if seq.num_uncomputed > 0:
            return

        # Sample each row as usual, for as long as the draft agrees with what comes out.
        num_before = num_valid = len(seq.tokens)
        while goes_on := completion.advance(rows[num_valid - num_before]):
            if slot.tokens[num_valid : len(seq.tokens)] != seq.tokens[num_valid:]:
                break
            num_valid = len(seq.tokens)
        self.output_tokens += len(seq.tokens) - num_before
        self.cache.truncate(slot, num_valid)  # drop the rejected draft tokens

        if not goes_on:
            self._remove(seq)
        elif seq.rope == "short" and len(seq.tokens) > self._limits.short_rope_tokens:
            # All that it has cached was computed with the short factors, so it starts again.
            self._preempt(seq)
            seq.rope = "long"
        elif not seq.decoding:
            max_length = completion.max_length
            if seq.rope == "short":  # no draft token may lie past the reach of the short factors
                max_length = min(max_length, self._limits.short_rope_tokens + 1)
            setup = GuesserSetup(
                tenant=seq.tenant,
                prompt=seq.tokens[:num_valid],
                repeatable=completion.repeatable,
                labels=completion.origin.labels,
                seq=slot.id,
            )
            has_media = bool(completion.media)
            seq.decoding = self.speculator.start(seq.tokens, max_length, setup, has_media=has_media)

    def _all_repeatable(self) -> bool:
        return all(seq.completion.repeatable for seq in self._running)

    def _preempt_for_room(self) -> None:
        """The last sequence is never preempted, so that something always finishes or fails."""
        seq = lowest_priority(self._running)
        if self.running > 1:
            self._preempt(seq)
            self._is_full = True
        else:
            self._remove(seq)
            message = f"the cache cannot hold {len(seq.tokens)} tokens; raise cache_tokens"
            seq.completion.fail(Unavailable(message))

    def _preempt(self, seq: SequenceState) -> None:
        """Take a sequence's slot away. Its tokens stay cached for as long as there is room."""
        before = seq.num_computed_before_preemption
        seq.num_computed_before_preemption = max(seq.num_computed, before)
        seq.preempted_at = self._clock()
        seq.catch_up_s = None
        self._remove(seq)
        self._preempted.appendleft(seq)

    def _remove(self, seq: SequenceState) -> None:
        self._running.remove(seq)
        if seq.slot:
            if not seq.completion.uses_cache:
                self.cache.truncate(seq.slot, 0)
            self.cache.release(seq.slot)
        if seq.decoding:
            self.speculator.finish(seq.decoding, seq.completion.origin.erased)
        # Sequences that shared its prefix still share with its own source, and with each other.
        source, most_shared = seq.prefix_source, seq.num_shared
        for other in [other for other in self._running if other.prefix_source is seq]:
            shared = other.num_shared
            if other.slot:
                other.prefix_source, other.num_shared = source, min(most_shared, shared)
            else:
                self._find_prefix_source(other)
            if shared > most_shared:
                source, most_shared = other, shared
        seq.slot = seq.prefix_source = seq.decoding = None
        self._is_full = False
