"""One pod: its worker while it is loaded, and the clock that unloads it."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from .._contracts.engine import Loaded, ModelStats
from .._contracts.settings import ModelSettings
from .._errors import BoosterError
from .._models.model_file import ModelFile
from .._worker.protocol import Ask, Load
from .file_watch import FileWatch
from .process import WorkerProcess
from .recovery import Recovery

logger = logging.getLogger(__name__)

_AVOID_S = 30
_ANSWER_S = 1
_CENTURY_S = 100 * 365 * 86400


@dataclass(frozen=True)
class Need:
    """What a call needs of a worker. One that falls short is replaced."""

    context: int = 0
    images: bool = False

    def includes(self, other: "Need") -> bool:
        return self.context >= other.context and (self.images or not other.images)


@dataclass(frozen=True)
class _FailedMove:
    need: Need
    kind: type[BoosterError]
    message: str
    until: float


@dataclass(frozen=True, eq=False)
class Lease:
    """One call's hold on a worker, which is never unloaded under it."""

    process: WorkerProcess


class Runner:
    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.name, self.settings = name, settings
        self.pod = settings.pod or name
        self.stays: dict[str, float] = {}
        """The models that it is loaded for, each with its keep-alive. The longest counts."""
        self.load = 0
        """The answers that have been asked of it and have not ended."""
        self.held_back = 0
        """The answers and other calls that wait for a worker to load."""
        self.leases: set[Lease] = set()
        self.last_used = 0.0
        self.leaving = False
        """Its memory is wanted, so it takes no more calls."""
        self.may_use_gpus = True
        """Until a load has shown that its backend does not."""
        self.had_images = False
        """Since it was last unloaded. Its next workers then take images too."""
        self.process: WorkerProcess | None = None
        self.stopping: asyncio.Task[None] | None = None
        self.recovery = Recovery()
        self._loaded: Loaded | None = None
        self._retiring: dict[WorkerProcess, Loaded] = {}  # replaced, and finishing their calls
        self._stats: ModelStats | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._avoid_until = 0.0
        self._failed_move: _FailedMove | None = None

    @property
    def failing(self) -> bool:
        """It has died, frozen or lately failed to load, so other pods should take its work."""
        return self.crashed or self.frozen or time.monotonic() < self._avoid_until

    @property
    def frozen(self) -> bool:
        return self.process is not None and self.process.alive and self.process.is_frozen

    @property
    def crashed(self) -> bool:
        return self.process is not None and not self.process.alive

    @property
    def is_stopping(self) -> bool:
        return self.stopping is not None and not self.stopping.done()

    @property
    def stays_for_ever(self) -> bool:
        return self._stay_s == math.inf

    @property
    def loaded(self) -> Loaded | None:
        return self._loaded if self.process and self.process.alive else None

    @property
    def moves_for_images(self) -> bool:
        return self.loaded is not None and bool(self.loaded.image_backend)

    @property
    def workers(self) -> dict[WorkerProcess, int]:
        """Those that are alive, each with its estimated share of main memory."""
        current = {self.process: self._loaded} if self.process and self._loaded else {}
        return {
            process: loaded.memory_bytes - loaded.gpu_bytes
            for process, loaded in (self._retiring | current).items()
            if process.alive
        }

    @property
    def main_bytes(self) -> int:
        return sum(self.workers.values())

    def describe(self) -> Loaded | None:
        """None also if its worker has an earlier version of the model's file."""
        if not (self.loaded and self.can_serve(Need())):
            return None
        if self.stays_for_ever:
            return self.loaded
        idle_s = 0 if self.leases else time.monotonic() - self.last_used
        return replace(self.loaded, expires=time.time() + self._stay_s - idle_s)

    def note_failure(self) -> None:
        self._avoid_until = time.monotonic() + _AVOID_S

    def note_failed_move(self, need: Need, error: BoosterError) -> None:
        self._failed_move = _FailedMove(need, type(error), str(error), time.monotonic() + _AVOID_S)

    def refusal(self, need: Need) -> BoosterError | None:
        """A recent failure to move, repeated, as each attempt may interrupt the model's text."""
        failed = self._failed_move
        if not failed or time.monotonic() >= failed.until or self.can_serve(need):
            return None
        return failed.kind(failed.message) if need.includes(failed.need) else None

    def holds(self, context: int) -> bool:
        return self.loaded is not None and context <= self.loaded.longest_context

    def can_serve(self, need: Need) -> bool:
        """Whether its worker meets that need, and has loaded its files as they are now."""
        if not self.holds(need.context) or (need.images and self.moves_for_images):
            return False
        return not (self.process and self.process.files.has_changed())

    async def start(
        self,
        file: ModelFile,
        files: FileWatch,
        *,
        need: Need,
        memory_bytes: int | None,
        shares_cores: bool,
        on_death: Callable[[str], None],
    ) -> None:
        """A worker that it has already serves until the new one is up, and ends its own calls."""
        process = await WorkerProcess.spawn(
            self.name, files, shares_cores=shares_cores, hang_s=self.settings.hang_s
        )
        level = logger.getEffectiveLevel()
        try:
            load = Load(
                self.name,
                self.pod,
                file,
                self.settings,
                level,
                least_context=need.context,
                memory_bytes=memory_bytes,
                images=need.images,
            )
            loaded: Loaded = await process.ask(load)
        except BaseException:
            await process.close()
            raise
        if self.process and self.loaded:
            self._retiring[self.process] = self.loaded
            self.process.has_loaded(logger.warning)
            self._close_retired()
        self.process, self._avoid_until = process, 0.0
        self._loaded, self._stats = loaded, None
        self.had_images |= need.images
        self.recovery.note_start()
        process.has_loaded(on_death)
        where = f"{loaded.backend} on {loaded.device}"
        logger.info("%s is loaded: %s. Why: %s", self.name, where, loaded.reason)

    def release(self, name: str) -> None:
        """That model needs it no longer, once it is idle."""
        if name in self.stays:
            self.stays[name] = 0
            self.wind_clock()

    def enter(self) -> Lease:
        assert self.process
        self.leases.add(lease := Lease(self.process))
        self.wind_clock()
        return lease

    def leave(self, lease: Lease) -> None:
        """Only the first call for a lease counts."""
        if lease in self.leases:
            self.leases.remove(lease)
            self._close_retired()
            self.wind_clock()

    def wind_clock(self) -> None:
        """Count its idle time from now."""
        self.last_used = time.monotonic()
        if self._timer:
            self._timer.cancel()
        if self.leases or not self.loaded:
            return
        self.stays = {name: stay_s for name, stay_s in self.stays.items() if stay_s}
        if not self.stays:
            self.stop()
        elif self._stay_s < math.inf:
            self._timer = asyncio.get_running_loop().call_later(self._stay_s, self.stop)

    def stop(self, *, reloading: bool = False) -> None:
        """Begin to unload. Its memory is free once `stopping` is done."""
        if self._timer:
            self._timer.cancel()
        process, self.process = self.process, None
        self.leaving = False
        if not reloading:
            self.stays.clear()
            self.had_images, self._failed_move = False, None
        if process and process.alive:
            logger.info("%s is unloaded", self.name)
        if process:  # a worker that was just killed must be waited for too
            self._close(process)

    def close(self) -> None:
        """Stop all of its workers, also those that are still answering."""
        self.stop()
        while self._retiring:
            self._close(self._retiring.popitem()[0])

    async def stats(self) -> ModelStats:
        """Probes ask for these, so a worker that does not answer gives its last ones."""
        process = self.process
        latest, *retiring = await asyncio.gather(*map(_stats_of, [process, *self._retiring]))
        if latest and process is self.process:
            self._stats = latest
        stats = (self.loaded and self._stats) or ModelStats(
            model=self.name, pod=self.pod, sequences=self.settings.sequences
        )
        return replace(
            stats,
            running=stats.running + sum(old.running for old in retiring if old),
            waiting=stats.waiting + sum(old.waiting for old in retiring if old) + self.held_back,
            restarts=self.recovery.restarts,
            restarting=self.crashed,
            frozen=self.frozen,
        )

    def _close_retired(self) -> None:
        for process in list(self._retiring):
            if not any(lease.process is process for lease in self.leases):
                del self._retiring[process]
                self._close(process)

    def _close(self, process: WorkerProcess) -> None:
        async def close(earlier: asyncio.Task[None] | None) -> None:
            await process.close()
            # The new worker can use the prefixes that the old worker saved as it exited.
            if successor := self.process:
                await successor.try_ask(Ask("rescan"), _ANSWER_S)
            if earlier:
                await earlier

        self.stopping = asyncio.create_task(close(self.stopping))

    @property
    def _stay_s(self) -> float:
        stays = (s if 0 <= s < _CENTURY_S else math.inf for s in self.stays.values())
        return max(stays, default=0)


async def _stats_of(process: WorkerProcess | None) -> ModelStats | None:
    if process and not process.is_frozen:
        stats: ModelStats | None = await process.try_ask(Ask("stats"), _ANSWER_S)
        return stats
    return None
