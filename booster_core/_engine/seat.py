"""A call's place on the pod that was chosen for it."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from .._contracts.events import Event, Finished, Started
from .._contracts.request import GenerateRequest, ModelRequest
from .._errors import DeadlineExceeded
from .._offloading import offload
from .._prefixes.origin import Origin
from .._prompting.images import check_signatures, has_images
from .._worker.protocol import Ask, Generate, pickled
from .directory import Served
from .process import WorkerProcess
from .residency import Residency
from .runner import Need, Runner

_LATE = "the request's deadline passed before its answer was complete"


class Seat:
    def __init__(
        self, residency: Residency, served: Served, runner: Runner, keep_alive_s: float
    ) -> None:
        self.served, self._runner, self._residency = served, runner, residency
        self._usual_s = -1 if served.is_given else keep_alive_s
        self._must_wait = runner.leaving or not runner.loaded

    @asynccontextmanager
    async def use(
        self, request: ModelRequest
    ) -> AsyncIterator[tuple[WorkerProcess, Callable[[], None]]]:
        """Keeps the pod loaded to the end of the block, or until the function is called."""
        runner, name = self._runner, self.served.name
        need = await self._need(request)
        self._must_wait |= not runner.can_serve(need)
        if not (runner.loaded or runner.settings.pod or runner.stays):
            runner.name = runner.pod = name
        # Set before the wait too, so that a load outlives a caller who gives up.
        runner.stays.setdefault(name, self._usual_s)
        answers = request.n if isinstance(request, GenerateRequest) else 1
        runner.held_back += answers
        try:
            async with _in_time(request):
                lease = await self._residency.enter(runner, need)
        finally:
            runner.held_back -= answers
        runner.stays.setdefault(name, self._usual_s)
        runner.had_images |= need.images
        if request.keep_alive_s is not None:
            runner.stays[name] = request.keep_alive_s
        leave = partial(self._residency.leave, runner, lease)
        try:
            yield lease.process, leave
        finally:
            leave()

    async def events(
        self, request: GenerateRequest, origin: Origin, began: float
    ) -> AsyncGenerator[Event, None]:
        # They are the first to be dropped, and the caller counts only what it sent.
        added = () if request.history_tokens else self.served.stored.preset.messages
        examples = sum(message.role != "system" for message in added)
        self._runner.load += request.n
        try:
            async with self.use(request) as (process, leave):
                known = self._known(began)
                with process.call(Generate(await offload(pickled, request), origin)) as replies:
                    # The model is free once it has answered, however slowly that is read.
                    replies.when_over(request.n, leave)
                    if request.deadline is not None:
                        replies.abort_after(request.deadline - time.time(), DeadlineExceeded(_LATE))
                    unfinished = request.n
                    while unfinished:
                        event = await replies.next()
                        if isinstance(event, Started):
                            dropped = max(event.dropped_messages - examples, 0)
                            event = replace(event, dropped_messages=dropped, **known)
                        unfinished -= isinstance(event, Finished)
                        yield event
        finally:
            self._runner.load -= request.n

    async def encode(self, request: ModelRequest, began: float) -> Any:
        async def encode() -> Any:
            async with self.use(request) as (process, _):
                known = self._known(began)
                question = await offload(pickled, Ask("encode", request))
                return replace(await process.ask(question), **known)

        self._runner.load += 1
        try:
            async with _in_time(request):
                return await self._runner.recovery.despite_a_death(encode)
        finally:
            self._runner.load -= 1

    async def ask(self, request: ModelRequest, question: Ask) -> Any:
        return await self._runner.recovery.despite_a_death(partial(self._ask, request, question))

    async def vet(self, request: GenerateRequest) -> None:
        """For a request that saw a worker die, as preparing it may have been the cause."""
        unkept = request.model_copy(update={"keep_alive_s": None})
        check = partial(self._ask, unkept, Ask("check", request))
        async with _in_time(request):
            await self._runner.recovery.on_probation(check)

    async def _ask(self, request: ModelRequest, question: Ask) -> Any:
        async with self.use(request) as (process, _):
            return await process.ask(await offload(pickled, question))

    async def _need(self, request: ModelRequest) -> Need:
        """Raises InvalidRequest for a broken image, so that no backend is loaded for its sake."""
        if not isinstance(request, GenerateRequest):
            return Need()
        runner = self._runner
        images = runner.settings.projector is not None and has_images(request)
        if images and runner.moves_for_images:
            async with _in_time(request):
                await self._ask(ModelRequest(), Ask("check_images", request))
        elif images:
            check_signatures(request)
        return Need(request.context or 0, images)

    def _known(self, began: float) -> dict[str, Any]:
        """What a result says that the worker does not know."""
        load_s = time.perf_counter() - began if self._must_wait else 0.0
        return {"model": self.served.name, "load_s": load_s}


@asynccontextmanager
async def _in_time(request: ModelRequest) -> AsyncIterator[None]:
    left_s = None if request.deadline is None else request.deadline - time.time()
    if left_s is not None and left_s <= 0:
        raise DeadlineExceeded(_LATE)
    try:
        async with asyncio.timeout(left_s):
            yield
    except TimeoutError:
        raise DeadlineExceeded(_LATE) from None
