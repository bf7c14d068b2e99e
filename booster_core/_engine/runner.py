"""Keeps one pod running: starts its worker, and starts another when that one has died."""

import asyncio
import logging
import time

from .._contracts.engine import ModelInfo, ModelStats
from .._contracts.settings import ModelSettings
from .._errors import BoosterError, Unavailable
from .._models.locate import locate
from .._models.model_file import read_model_file
from .._worker.protocol import Ask, Load
from .process import WorkerProcess

logger = logging.getLogger(__name__)

_AVOID_S = 30


class Runner:
    info: ModelInfo

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        found, self._file = locate(settings.model)
        self.path = self._file.path
        self.name = settings.name or found
        self.pod = settings.pod or self.name
        self.aliases = settings.aliases
        self.shares_cores = False
        self.load = 0
        """The answers that have been asked of it and have not ended."""
        self._avoid_until = 0.0
        self._process: WorkerProcess | None = None
        self._restart: asyncio.Task[WorkerProcess] | None = None

    @property
    def failing(self) -> bool:
        """It lately failed to restart, so other pods should take its work for a while."""
        return time.monotonic() < self._avoid_until

    async def start(self) -> WorkerProcess:
        if self._process:  # the file may have changed, and native code must not see a bad header
            self._file = await asyncio.to_thread(read_model_file, self.path)
        process = await WorkerProcess.spawn(self.name, shares_cores=self.shares_cores)
        try:
            load = Load(self.name, self.pod, self._file, self.settings, logger.getEffectiveLevel())
            self.info = await process.ask(load)
        except BaseException:
            await process.close()
            raise
        self._process = process
        return process

    async def process(self) -> WorkerProcess:
        """The live worker. Callers share one restart, which none of them can cancel."""
        if self._process is None:
            raise Unavailable(f"{self.name} was stopped")
        if self._process.alive:
            return self._process
        if self._restart is None or self._restart.done():
            logger.warning("the process that ran %s has ended; starting another", self.name)
            self._restart = asyncio.create_task(self.start())
        restart = self._restart
        await asyncio.wait([restart])
        if restart.cancelled():
            raise Unavailable(f"{self.name} was stopped")
        try:
            return restart.result()
        except BoosterError as error:
            self._avoid_until = time.monotonic() + _AVOID_S
            raise Unavailable(f"{self.name} could not be restarted: {error}") from None

    async def stats(self) -> ModelStats:
        if not (self._process and self._process.alive):
            return ModelStats(model=self.name, pod=self.pod, sequences=self.info.sequences)
        stats: ModelStats = await self._process.ask(Ask("stats"))
        return stats

    async def close(self) -> None:
        if self._restart:
            self._restart.cancel()
            await asyncio.gather(self._restart, return_exceptions=True)
        process, self._process = self._process, None
        if process:
            await process.close()
