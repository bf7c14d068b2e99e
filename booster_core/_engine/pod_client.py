"""Sends a request to the pod that was chosen for it, under a lease and within its deadline."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from .._contracts.errors import DeadlineExceeded
from .._contracts.events import Event, Finished, Started
from .._contracts.prefix_store import Origin
from .._contracts.request import GenerateRequest, ModelRequest
from .._text.images import check_signatures, has_images
from .._worker.protocol import Ask, Generate, pickled
from .model_directory import ServedModel
from .model_manager import ModelManager
from .offloading import offload
from .pod import Lease, Need, Pod

_LATE = "the request's deadline passed before its answer was complete"


class PodClient:
    """One request's connection to one pod. `keep_alive_s` is for a model that loads on demand."""

    def __init__(
        self, manager: ModelManager, model: ServedModel, pod: Pod, keep_alive_s: float
    ) -> None:
        self.model = model
        self._manager = manager
        self._pod = pod
        self._keep_alive_s = -1 if model.is_given else keep_alive_s
        self._waits_for_load = pod.is_being_evicted or not pod.loaded

    @asynccontextmanager
    async def lease(self, request: ModelRequest) -> AsyncIterator[Lease]:
        """Load the pod if need be, and keep it loaded to the end of the block."""
        pod, name = self._pod, self.model.name
        need = await self._need(request)
        self._waits_for_load |= not pod.can_serve(need)
        if not (pod.loaded or pod.settings.pod or pod.keep_alive_s):
            pod.model_name = pod.name = name  # of the names that share it, the one that loads it
        # This is set before the wait too, so that a load outlives a caller who gives up.
        pod.keep_alive_s.setdefault(name, self._keep_alive_s)
        answers = request.n if isinstance(request, GenerateRequest) else 1
        pod.answers_awaiting_load += answers
        try:
            async with _before_deadline(request):
                lease = await self._manager.acquire(pod, need)
        finally:
            pod.answers_awaiting_load -= answers
        pod.keep_alive_s.setdefault(name, self._keep_alive_s)
        if request.keep_alive_s is not None:
            pod.keep_alive_s[name] = request.keep_alive_s
        pod.had_images |= need.images
        try:
            yield lease
        finally:
            self._manager.release(pod, lease)

    async def generate(
        self, request: GenerateRequest, origin: Origin, arrived: float
    ) -> AsyncGenerator[Event, None]:
        self._pod.unfinished_answers += request.n
        try:
            async with self.lease(request) as lease:
                load_s = self._load_s(arrived)
                message = Generate(await offload(pickled, request), origin)
                with lease.worker.call(message) as replies:
                    # The model is free once it has answered, however slowly the answer is read.
                    replies.when_over(request.n, partial(self._manager.release, self._pod, lease))
                    if request.deadline is not None:
                        replies.abort_after(request.deadline - time.time(), DeadlineExceeded(_LATE))
                    unfinished = request.n
                    while unfinished:
                        event = await replies.next()
                        if isinstance(event, Started):
                            event = self._as_the_caller_sees(event, request, load_s)
                        elif isinstance(event, Finished):
                            unfinished -= 1
                        yield event
        finally:
            self._pod.unfinished_answers -= request.n

    async def encode(self, request: ModelRequest, arrived: float) -> Any:
        """The Embeddings or the Ranking for a request to embed or rerank."""

        async def encode() -> Any:
            async with self.lease(request) as lease:
                load_s = self._load_s(arrived)
                result = await lease.worker.ask(await offload(pickled, Ask("encode", request)))
                return replace(result, model=self.model.name, load_s=load_s)

        self._pod.unfinished_answers += 1
        try:
            async with _before_deadline(request):
                return await self._pod.recovery.retry_after_crash(encode)
        finally:
            self._pod.unfinished_answers -= 1

    async def ask(self, request: ModelRequest, question: Ask) -> Any:
        return await self._pod.recovery.retry_after_crash(partial(self._ask, request, question))

    async def check_alone(self, request: GenerateRequest) -> None:
        """Prepare a request whose worker crashed, on its own, in case that caused the crash."""
        without_keep_alive = request.model_copy(update={"keep_alive_s": None})
        check = partial(self._ask, without_keep_alive, Ask("check", request))
        async with _before_deadline(request):
            await self._pod.recovery.retry_alone(check)

    async def _ask(self, request: ModelRequest, question: Ask) -> Any:
        async with self.lease(request) as lease:
            return await lease.worker.ask(await offload(pickled, question))

    async def _need(self, request: ModelRequest) -> Need:
        """Raises InvalidRequest for a broken image, so that no backend is loaded for its sake."""
        if not isinstance(request, GenerateRequest):
            return Need()
        images = self._pod.settings.projector is not None and has_images(request)
        if images and self._pod.moves_for_images:
            async with _before_deadline(request):
                await self._ask(ModelRequest(), Ask("check_images", request))
        elif images:
            check_signatures(request)
        return Need(request.context or 0, images)

    def _load_s(self, arrived: float) -> float:
        return time.perf_counter() - arrived if self._waits_for_load else 0.0

    def _as_the_caller_sees(
        self, event: Started, request: GenerateRequest, load_s: float
    ) -> Started:
        # A preset's example messages are the first to be dropped, and the caller never sent them.
        added = () if request.history_tokens else self.model.stored.preset.messages
        examples = sum(message.role != "system" for message in added)
        dropped = max(event.dropped_messages - examples, 0)
        return replace(event, model=self.model.name, load_s=load_s, dropped_messages=dropped)


@asynccontextmanager
async def _before_deadline(request: ModelRequest) -> AsyncIterator[None]:
    left_s = None if request.deadline is None else request.deadline - time.time()
    if left_s is not None and left_s <= 0:
        raise DeadlineExceeded(_LATE)
    try:
        async with asyncio.timeout(left_s):
            yield
    except TimeoutError:
        raise DeadlineExceeded(_LATE) from None
