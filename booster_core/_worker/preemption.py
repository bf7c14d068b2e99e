"""Preemption for fairness: which waiting sequence is starved, and which one makes way for it.

A tenant with nothing running does not wait for other tenants' answers to end. It takes a slot from
the tenant that has the most. If each has only one, they share the slots in time slices. Within a
tenant, a new request takes a slot from a request that has several.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from .fair_queue import FairQueue
from .sequence import SequenceState

# A time slice lasts at least this many steps, and this many times as long as the sequence took to
# catch up after its last preemption.
_SLICE_STEPS = 8
_SLICE_CATCH_UPS = 4
# A preempted sequence waits this long before it preempts another, so that switches stay rare.
_COOLDOWN_S = 2.0


def next_starved(
    running: Sequence[SequenceState],
    preempted: Collection[SequenceState],
    queue: FairQueue[SequenceState],
    now: float,
    fits_kv_cache: Callable[[SequenceState], bool],
) -> SequenceState | None:
    """A waiting sequence that may preempt others."""
    tenants = {seq.tenant for seq in running}
    for seq in preempted:
        if seq.tenant not in tenants and now >= seq.preempted_at + _COOLDOWN_S:
            return seq
    tenants |= {seq.tenant for seq in preempted}
    for tenant in queue.tenants:
        if tenant not in tenants:
            return next(queue.heads(tenant))
    begun = {seq.request for seq in (*running, *preempted)}
    for tenant in dict.fromkeys(seq.tenant for seq in _with_siblings(running)):
        first = next((seq for seq in queue.heads(tenant) if seq.request not in begun), None)
        # Choices share their prompt, so preempting some frees slots but little of the KV cache.
        if first and fits_kv_cache(first):
            return first
    return None


def victim_for(
    starved: SequenceState, running: Sequence[SequenceState], step: int, now: float
) -> SequenceState | None:
    """The sequence to preempt, or None if the starved sequence has to wait."""
    tenants = {seq.tenant for seq in running}
    if starved.tenant in tenants:
        own = [seq for seq in _with_siblings(running) if seq.tenant == starved.tenant]
        return lowest_priority(own) if own else None
    if len(tenants) < len(running):
        return lowest_priority(running)
    for seq in running:
        if seq.catch_up_s is None or step < seq.admitted_step + _SLICE_STEPS:
            continue
        if now >= seq.admitted_at + _SLICE_CATCH_UPS * seq.catch_up_s:
            return seq
    return None


def lowest_priority(running: Sequence[SequenceState]) -> SequenceState:
    """The newest sequence of the tenant, and then of the request, that has the most running."""
    tenants = Counter(seq.tenant for seq in running)
    requests = Counter(seq.request for seq in running)
    return max(reversed(running), key=lambda seq: (tenants[seq.tenant], requests[seq.request]))


def _with_siblings(running: Sequence[SequenceState]) -> list[SequenceState]:
    """The sequences whose request has more than one choice running."""
    requests = Counter(seq.request for seq in running)
    return [seq for seq in running if requests[seq.request] > 1]
