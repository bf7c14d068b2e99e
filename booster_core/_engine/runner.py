"""One pod: its worker while it is loaded, and the clock that unloads it."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from .._contracts.engine import Loaded, ModelStats
from .._contracts.settings import ModelSettings
from .._errors import Unavailable
from .._models.model_file import ModelFile
from .._worker.protocol import Ask, Load
from .process import WorkerProcess
from .recovery import Recovery

logger = logging.getLogger(__name__)

_AVOID_S = 30
_STATS_S = 1
_CENTURY_S = 100 * 365 * 86400


class Runner:
    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.name, self.settings = name, settings
        self.pod = settings.pod or name
        self.stays: dict[str, float] = {}
        """The models that it is loaded for, each with its keep-alive. The longest counts."""
        self.load = 0
        """The answers that have been asked of it and have not ended."""
        self.users = 0
        """The calls that its worker is serving. It is never unloaded under one."""
        self.last_used = 0.0
        self.leaving = False
        """Its memory is wanted, so it takes no more calls."""
        self.may_use_gpus = True
        """Until a load has shown that its backend does not."""
        self.process: WorkerProcess | None = None
        self.stopping: asyncio.Task[None] | None = None
        self.recovery = Recovery()
        self._loaded: Loaded | None = None
        self._stats: ModelStats | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._avoid_until = 0.0

    @property
    def failing(self) -> bool:
        """It has died or lately failed to load, so other pods should take its work for a while."""
        return self.crashed or time.monotonic() < self._avoid_until

    @property
    def crashed(self) -> bool:
        return self.process is not None and not self.process.alive

    @property
    def stays_for_ever(self) -> bool:
        return self._stay_s == math.inf

    @property
    def loaded(self) -> Loaded | None:
        return self._loaded if self.process and self.process.alive else None

    @property
    def main_bytes(self) -> int:
        return self.loaded.memory_bytes - self.loaded.gpu_bytes if self.loaded else 0

    def describe(self) -> Loaded | None:
        if not self.loaded or self.stays_for_ever:
            return self.loaded
        idle_s = 0 if self.users else time.monotonic() - self.last_used
        return replace(self.loaded, expires=time.time() + self._stay_s - idle_s)

    def note_failure(self) -> None:
        self._avoid_until = time.monotonic() + _AVOID_S

    def holds(self, context: int) -> bool:
        return self.loaded is not None and context <= self.loaded.longest_context

    async def start(
        self,
        file: ModelFile,
        *,
        context: int,
        memory_bytes: int | None,
        shares_cores: bool,
        on_death: Callable[[str], None],
    ) -> None:
        process = await WorkerProcess.spawn(
            self.name, shares_cores=shares_cores, hang_s=self.settings.hang_s
        )
        level = logger.getEffectiveLevel()
        try:
            load = Load(self.name, self.pod, file, self.settings, level, context, memory_bytes)
            loaded: Loaded = await process.ask(load)
        except BaseException:
            await process.close()
            raise
        self.process, self._avoid_until = process, 0.0
        self._loaded, self._stats = loaded, None
        self.recovery.note_start()
        process.has_loaded(on_death)
        where = f"{loaded.backend} on {loaded.device}"
        logger.info("%s is loaded: %s. Why: %s", self.name, where, loaded.reason)

    def release(self, name: str) -> None:
        """That model needs it no longer, once it is idle."""
        if name in self.stays:
            self.stays[name] = 0
            self.wind_clock()

    def enter(self) -> WorkerProcess:
        assert self.process
        self.users += 1
        self.wind_clock()
        return self.process

    def leave(self) -> None:
        self.users -= 1
        self.wind_clock()

    def wind_clock(self) -> None:
        """Count its idle time from now."""
        self.last_used = time.monotonic()
        if self._timer:
            self._timer.cancel()
        if self.users or not self.loaded:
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
        if process and process.alive:
            logger.info("%s is unloaded", self.name)
            self.stopping = asyncio.create_task(process.close())

    async def stats(self) -> ModelStats:
        """Probes ask for these, so a worker that does not answer gives its last ones."""
        if self.process:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(_STATS_S):
                    self._stats = await self.process.ask(Ask("stats"))
        stats = (self.loaded and self._stats) or ModelStats(
            model=self.name, pod=self.pod, sequences=self.settings.sequences
        )
        return replace(stats, restarts=self.recovery.restarts, restarting=self.crashed)

    @property
    def _stay_s(self) -> float:
        stays = (s if 0 <= s < _CENTURY_S else math.inf for s in self.stays.values())
        return max(stays, default=0)
