"""Decides who is owed a sequence, and whose work is paused to free one.

A tenant with nothing running does not wait for other tenants' answers to end. It takes a sequence
from the tenant that has the most. If each has only one, they take turns. Within a tenant, a new
request takes one from a request that has several.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from .fair_queue import FairQueue
from .run import Run

# A tenant's only answer runs for at least this many steps before it can be paused.
_TURN_STEPS = 8
# It also runs for this many times as long as it took to get back what its last pause had cost.
_TURN_FACTOR = 4
# Once paused, it waits this long before it pauses another, so that turns are not mostly switching.
_PAUSE_S = 2.0


def next_owed(
    running: Sequence[Run],
    paused: Iterable[Run],
    queue: FairQueue[Run],
    now: float,
    fits_the_cache: Callable[[Run], bool],
) -> Run | None:
    """A waiting run that need not wait for room to come free."""
    tenants = {run.job.tenant for run in running}
    for run in paused:
        if run.job.tenant not in tenants and now >= run.paused_at + _PAUSE_S:
            return run
    tenants |= {run.job.tenant for run in paused}
    for tenant in queue.tenants():
        if tenant not in tenants:
            return next(queue.heads(tenant))
    begun = {run.job.request for run in (*running, *paused)}
    for tenant in dict.fromkeys(run.job.tenant for run in _with_siblings(running)):
        first = next((run for run in queue.heads(tenant) if run.job.request not in begun), None)
        # Choices share their prompt, so pausing some frees sequences but little of the cache.
        if first and fits_the_cache(first):
            return first
    return None


def victim_for(owed: Run, running: Sequence[Run], step: int, now: float) -> Run | None:
    """The run to pause for it. None if it has to wait."""
    tenants = Counter(run.job.tenant for run in running)
    if tenants[owed.job.tenant]:
        own = [run for run in _with_siblings(running) if run.job.tenant == owed.job.tenant]
        return newest_of_the_greediest(own) if own else None
    if len(tenants) < len(running):
        return newest_of_the_greediest(running)
    return next((run for run in running if _has_had_its_turn(run, step, now)), None)


def newest_of_the_greediest(running: Sequence[Run]) -> Run:
    """The newest run of the tenant, and then of the request, that has the most running."""
    tenants = Counter(run.job.tenant for run in running)
    requests = Counter(run.job.request for run in running)
    return max(
        reversed(running), key=lambda run: (tenants[run.job.tenant], requests[run.job.request])
    )


def _with_siblings(running: Sequence[Run]) -> list[Run]:
    requests = Counter(run.job.request for run in running)
    return [run for run in running if requests[run.job.request] > 1]


def _has_had_its_turn(run: Run, step: int, now: float) -> bool:
    if run.catch_up_s is None or step < run.admitted_step + _TURN_STEPS:
        return False
    return now >= run.admitted_at + _TURN_FACTOR * run.catch_up_s
