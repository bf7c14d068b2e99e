"""A pod: one running copy of a model, with its worker, leases, keep-alive timer and crashes."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from .._contracts.engine import Loaded, ModelStats
from .._contracts.errors import BoosterError, WorkerDied
from .._contracts.settings import ModelSettings
from .._worker.protocol import Ask
from .worker_process import WorkerProcess

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_AVOID_S = 30  # after a failed load
_REPLY_TIMEOUT_S = 1
_CENTURY_S = 100 * 365 * 86400
_STEADY_S = 60  # a worker that has run this long clears the back-off
_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 10


@dataclass(frozen=True)
class Need:
    """What a call needs of a worker. A worker that falls short is replaced."""

    context: int = 0
    images: bool = False

    def includes(self, other: "Need") -> bool:
        return self.context >= other.context and (self.images or not other.images)


@dataclass(frozen=True, eq=False)
class Lease:
    """One call's hold on a worker. A worker is never unloaded while it has a lease."""

    worker: WorkerProcess


@dataclass(frozen=True)
class Waiter:
    """A call that gets its lease once the pod has loaded."""

    lease: asyncio.Future[Lease]
    need: Need


@dataclass(frozen=True)
class FailedMove:
    """A failed load of a backend that takes images, which is not tried again until `until`."""

    need: Need
    kind: type[BoosterError]
    message: str
    until: float


class Pod:
    """The state of one pod, loaded or not. The ModelManager decides when it loads."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.model_name = name
        self.name = settings.pod or name
        self.settings = settings
        self.keep_alive_s: dict[str, float] = {}
        """By each model name that the pod is loaded for. The longest time counts."""
        self.unfinished_answers = 0
        self.answers_awaiting_load = 0
        self.leases: set[Lease] = set()
        self.last_used = 0.0
        self.is_being_evicted = False
        """Its memory is wanted, so it gives no more leases."""
        self.had_images = False
        """A request had images since the pod was last unloaded, so reloads must take them too."""
        self.worker: WorkerProcess | None = None
        self.stopping: asyncio.Task[None] | None = None
        """Done once the workers that were stopped have exited, and their memory is free."""
        self.recovery = Recovery()
        self._loaded: Loaded | None = None
        self._waiters: list[Waiter] = []
        self._retiring: dict[WorkerProcess, Loaded] = {}  # replaced, and finishing their calls
        self._last_stats: ModelStats | None = None
        self._unload_timer: asyncio.TimerHandle | None = None
        self._avoid_until = 0.0
        self._failed_move: FailedMove | None = None

    @property
    def loaded(self) -> Loaded | None:
        return self._loaded if self.worker and self.worker.alive else None

    @property
    def crashed(self) -> bool:
        return self.worker is not None and not self.worker.alive

    @property
    def frozen(self) -> bool:
        return self.worker is not None and self.worker.alive and self.worker.is_frozen

    @property
    def failing(self) -> bool:
        """Whether other pods should take its work, as it crashed, froze or just failed to load."""
        return self.crashed or self.frozen or time.monotonic() < self._avoid_until

    @property
    def is_stopping(self) -> bool:
        return self.stopping is not None and not self.stopping.done()

    @property
    def is_wanted(self) -> bool:
        """Whether some model name still keeps the pod alive."""
        return any(self.keep_alive_s.values())

    @property
    def stays_for_ever(self) -> bool:
        return self._longest_keep_alive_s == math.inf

    @property
    def moves_for_images(self) -> bool:
        return self.loaded is not None and bool(self.loaded.image_backend)

    @property
    def workers(self) -> dict[WorkerProcess, int]:
        """Its live workers, each with the estimate of its main memory."""
        workers = dict(self._retiring)
        if self.worker and self._loaded:
            workers[self.worker] = self._loaded
        return {
            worker: loaded.memory_bytes - loaded.gpu_bytes
            for worker, loaded in workers.items()
            if worker.alive
        }

    @property
    def main_bytes(self) -> int:
        return sum(self.workers.values())

    @property
    def waiters(self) -> list[Waiter]:
        """The calls that still wait for a lease."""
        self._waiters = [waiter for waiter in self._waiters if not waiter.lease.done()]
        return self._waiters

    def can_serve(self, need: Need) -> bool:
        """Whether its worker meets that need, and has loaded the model's files as they are now."""
        if not self.worker or not self.loaded or need.context > self.loaded.longest_context:
            return False
        if need.images and self.moves_for_images:
            return False
        return not self.worker.files.has_changed()

    def describe(self) -> Loaded | None:
        """How the model is running. None also if the worker has an earlier version of its file."""
        if not self.loaded or not self.can_serve(Need()):
            return None
        if self.stays_for_ever:
            return self.loaded
        idle_s = 0 if self.leases else time.monotonic() - self.last_used
        return replace(self.loaded, expires=time.time() + self._longest_keep_alive_s - idle_s)

    def note_failed_load(self) -> None:
        self._avoid_until = time.monotonic() + _AVOID_S

    def note_failed_move(self, need: Need, error: BoosterError) -> None:
        self._failed_move = FailedMove(need, type(error), str(error), time.monotonic() + _AVOID_S)

    def recent_failure(self, need: Need) -> FailedMove | None:
        """A recent move for this need that failed. Trying again would interrupt text requests."""
        failed = self._failed_move
        if not failed or time.monotonic() >= failed.until or self.can_serve(need):
            return None
        return failed if need.includes(failed.need) else None

    def adopt(self, worker: WorkerProcess, loaded: Loaded, on_death: Callable[[str], None]) -> None:
        """Send new calls to a worker that has just loaded. An earlier worker finishes its calls."""
        if self.worker and self.loaded:
            self._retiring[self.worker] = self.loaded
            self.worker.supervise(logger.warning)
            self._close_retired()
        self.worker = worker
        self._loaded = loaded
        self._last_stats = None
        self._avoid_until = 0.0
        self.recovery.note_start()
        worker.supervise(on_death)
        where = f"{loaded.backend} on {loaded.device}"
        logger.info("%s is loaded: %s. Why: %s", self.model_name, where, loaded.reason)

    def acquire(self) -> Lease:
        assert self.worker
        lease = Lease(self.worker)
        self.leases.add(lease)
        self.restart_idle_timer()
        return lease

    def release(self, lease: Lease) -> None:
        """Only the first call for a lease counts."""
        if lease in self.leases:
            self.leases.remove(lease)
            self._close_retired()
            self.restart_idle_timer()

    def admit_waiters(self) -> None:
        """Give a lease to each waiting call that the worker can serve."""
        for waiter in self.waiters:
            if self.can_serve(waiter.need) and not self.is_being_evicted:
                waiter.lease.set_result(self.acquire())

    def fail_waiters(self, need: Need, error: BoosterError) -> None:
        """Fail the waiting calls that need at least this much."""
        for waiter in self.waiters:
            if waiter.need.includes(need):
                waiter.lease.set_exception(error)

    def end_keep_alive(self, model_name: str) -> None:
        """Unload the pod once it is idle, unless another name keeps it alive."""
        if model_name in self.keep_alive_s:
            self.keep_alive_s[model_name] = 0
            self.restart_idle_timer()

    def restart_idle_timer(self) -> None:
        self.last_used = time.monotonic()
        if self._unload_timer:
            self._unload_timer.cancel()
        if self.leases or not self.loaded:
            return
        self.keep_alive_s = {name: s for name, s in self.keep_alive_s.items() if s}
        if not self.keep_alive_s:
            self.stop()
        elif not self.stays_for_ever:
            loop = asyncio.get_running_loop()
            self._unload_timer = loop.call_later(self._longest_keep_alive_s, self.stop)

    def stop(self, *, reloading: bool = False) -> None:
        """Begin to unload. The memory is free once `stopping` is done."""
        if self._unload_timer:
            self._unload_timer.cancel()
        worker, self.worker = self.worker, None
        self.is_being_evicted = False
        if not reloading:
            self.keep_alive_s.clear()
            self.had_images = False
            self._failed_move = None
        if worker and worker.alive:
            logger.info("%s is unloaded", self.model_name)
        if worker:  # a worker that was just killed must be waited for too
            self._close(worker)

    def close(self) -> None:
        """Stop all of its workers, also those that are still answering."""
        self.stop()
        while self._retiring:
            self._close(self._retiring.popitem()[0])

    async def stats(self) -> ModelStats:
        """Health probes ask for these, so a worker that does not reply gives its last ones."""
        worker = self.worker
        latest, *retiring = await asyncio.gather(*map(_ask_stats, [worker, *self._retiring]))
        if latest and worker is self.worker:
            self._last_stats = latest
        stats = ModelStats(model=self.model_name, pod=self.name, sequences=self.settings.sequences)
        if self.loaded and self._last_stats:
            stats = self._last_stats
        all_stats = [stats, *filter(None, retiring)]
        return replace(
            stats,
            running=sum(each.running for each in all_stats),
            waiting=sum(each.waiting for each in all_stats) + self.answers_awaiting_load,
            awaiting_load=self.answers_awaiting_load,
            restarts=self.recovery.restarts,
            restarting=self.crashed,
            frozen=self.frozen,
        )

    def _close_retired(self) -> None:
        for worker in list(self._retiring):
            if not any(lease.worker is worker for lease in self.leases):
                del self._retiring[worker]
                self._close(worker)

    def _close(self, worker: WorkerProcess) -> None:
        async def close(earlier: asyncio.Task[None] | None) -> None:
            await worker.close()
            # The new worker can use the prefixes that the old worker saved as it exited.
            if successor := self.worker:
                await successor.try_ask(Ask("rescan"), _REPLY_TIMEOUT_S)
            if earlier:
                await earlier

        self.stopping = asyncio.create_task(close(self.stopping))

    @property
    def _longest_keep_alive_s(self) -> float:
        times = (s if 0 <= s < _CENTURY_S else math.inf for s in self.keep_alive_s.values())
        return max(times, default=0)


async def _ask_stats(worker: WorkerProcess | None) -> ModelStats | None:
    if not worker or worker.is_frozen:
        return None
    stats: ModelStats | None = await worker.try_ask(Ask("stats"), _REPLY_TIMEOUT_S)
    return stats


class Recovery:
    """One pod's record of crashes: the back-off before a restart, and how calls are retried."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.restarts = 0
        self.failures = 0
        """Crashes and failed restarts, since a worker last ran for a minute."""
        self._clock = clock
        self._up_since = self._not_before = clock()
        self._one_at_a_time = asyncio.Lock()

    @property
    def pause_s(self) -> float:
        """The time until the next worker may start."""
        return max(self._not_before - self._clock(), 0)

    def note_start(self) -> None:
        self._up_since = self._clock()

    def note_death(self) -> None:
        self.restarts += 1
        if self._clock() - self._up_since >= _STEADY_S:
            self.failures = 0
        self.note_failure()

    def note_failure(self) -> None:
        pause_s = _FIRST_PAUSE_S * 2 ** min(self.failures - 1, 16) if self.failures else 0
        self._not_before = self._clock() + min(pause_s, _LONGEST_PAUSE_S)
        self.failures += 1

    async def retry_after_crash(self, call: Callable[[], Awaitable[Result]]) -> Result:
        with suppress(WorkerDied):
            return await call()
        return await self.retry_alone(call)

    async def retry_alone(self, call: Callable[[], Awaitable[Result]]) -> Result:
        """Retry calls one at a time, so that a call that crashes the worker again fails alone."""
        async with self._one_at_a_time:
            with suppress(WorkerDied):
                return await call()
            return await call()
