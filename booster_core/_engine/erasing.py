"""Erases deleted text from all that an Engine caches: in its workers, and on disk."""

import asyncio
from collections.abc import Hashable, Mapping, Sequence, Set

from .._contracts.settings import ModelSettings
from .._prefixes.origin import Origin, Origins, model_label
from .._prefixes.upkeep import Upkeep, erase
from .._worker.protocol import Ask
from .directory import Served
from .runner import Runner

_ANSWER_S = 2


class Eraser:
    def __init__(
        self,
        given: Sequence[ModelSettings],
        defaults: ModelSettings,
        runners: Mapping[Hashable, Runner],
    ) -> None:
        self.upkeep = Upkeep(given, defaults)
        self.origins = Origins()
        """Of the requests in progress, some of which have not reached a worker yet."""
        self._runners = runners
        self._used_models: set[str] = set()
        self._one_at_a_time = asyncio.Lock()  # or many callers would fill the loop's threads

    def label(self, origin: Origin, served: Served) -> None:
        """Make a request's text go when its model is removed from the store."""
        if not served.is_file:
            origin.labels |= {model_label(served.stored.name)}
            self._used_models.add(served.stored.name)

    async def forget_removed_models(self, stored: Set[str]) -> None:
        """Whoever removed one has erased its files, but a worker that other names share stays."""
        if removed := self._used_models - stored:
            self._used_models -= removed
            await self._tell_workers({model_label(name) for name in removed})

    async def erase(self, labels: Set[str]) -> None:
        if labels:
            await self._tell_workers(labels)
            async with self._one_at_a_time:
                await asyncio.to_thread(lambda: erase(self.upkeep.roots(), labels))

    async def _tell_workers(self, labels: Set[str]) -> None:
        """A frozen worker reads the message when it wakes, and a dead worker holds no text."""
        self.origins.mark_erased(labels)
        workers = [process for runner in self._runners.values() for process in runner.workers]
        forget = Ask("forget", frozenset(labels))
        await asyncio.gather(*(process.try_ask(forget, _ANSWER_S) for process in workers))
