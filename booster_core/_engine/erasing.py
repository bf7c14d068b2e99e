"""Erases deleted text from all that an Engine caches: in its workers, and on disk."""

import asyncio
from collections.abc import Collection, Set

from .._contracts.prefix_store import Origin, PrefixUpkeep
from .._contracts.request import GenerateRequest
from .._worker.origin import LiveOrigins, model_label, record_label
from .._worker.protocol import Ask
from .model_directory import ServedModel
from .pod import Pod

_REPLY_TIMEOUT_S = 2


class CacheEraser:
    """Labels each request with its record and its model, so that its text can go when they do."""

    def __init__(self, pods: Collection[Pod], upkeep: PrefixUpkeep) -> None:
        self._upkeep = upkeep
        self._origins = LiveOrigins()  # some requests in progress have not reached a worker yet
        self._pods = pods
        self._used_models: set[str] = set()
        self._one_at_a_time = asyncio.Lock()  # or many callers would fill the loop's threads

    def track(self, request: GenerateRequest) -> Origin:
        origin = Origin(store=request.store)
        if request.record:
            origin.labels |= {record_label(request.record)}
        self._origins.add(origin)
        return origin

    def label(self, origin: Origin, served: ServedModel) -> None:
        """Have a request's text erased when its model is removed from the store."""
        if not served.is_file:
            origin.labels |= {model_label(served.stored.name)}
            self._used_models.add(served.stored.name)

    async def forget_removed_models(self, stored: Set[str]) -> None:
        """Whoever removes a model erases its files, but a worker that other names share stays."""
        if removed := self._used_models - stored:
            self._used_models -= removed
            await self._tell_workers({model_label(name) for name in removed})

    async def erase_records(self, records: Collection[str]) -> None:
        if labels := set(map(record_label, records)):
            await self._tell_workers(labels)
            async with self._one_at_a_time:
                await asyncio.to_thread(self._upkeep.erase, labels)

    async def _tell_workers(self, labels: Set[str]) -> None:
        """A frozen worker reads the message when it wakes, and a dead worker holds no text."""
        self._origins.mark_erased(labels)
        workers = [worker for pod in self._pods for worker in pod.workers]
        forget = Ask("forget", frozenset(labels))
        await asyncio.gather(*(worker.try_ask(forget, _REPLY_TIMEOUT_S) for worker in workers))
