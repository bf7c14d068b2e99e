"""Runs the jobs at the front of each model's queue, and no others."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import TypeVar

from booster_core import BoosterError, Engine, Finished, GenerateRequest, Started, Text, Unavailable

from ._requests import Posted, engine_request
from ._store import Result, Store

logger = logging.getLogger(__name__)
T = TypeVar("T")

_WINDOW = 16  # the jobs given at once to a model that loads on demand
_ATTEMPTS = 5
_ATTEMPTS_TOGETHER = 2


@dataclass
class Progress:
    """What one attempt has written. It reaches the disk only when the job ends."""

    started: Started | None = None
    parts: list[str] = field(default_factory=list)

    def report(self) -> Result:
        if not self.started:
            return {"status": "queued", "output": ""}
        return {
            "status": "processing",
            "output": "".join(self.parts),
            "model": self.started.model,
            "dropped_messages": self.started.dropped_messages,
        }


class Dispatcher:
    """The database alone says what should run; after each change, the tasks are made to match.

    A change needs only `wake`. Transactions run in order, so the look that follows sees it, even
    if the handler that asked for it was cancelled meanwhile.
    """

    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine = engine
        self._store = store
        self._queues: set[str] = set()
        self._changed = asyncio.Event()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._progress: dict[int, Progress] = {}
        self._alone: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def wake(self, *queues: str) -> None:
        self._queues.update(queues)
        self._changed.set()

    def progress(self, number: int) -> Result:
        return self._progress.get(number, Progress()).report()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with suppress(Unavailable):  # so that a fault is logged as the server starts
            await self._store.sweep()
        loops = [asyncio.create_task(self._dispatch()), asyncio.create_task(self._sweep())]
        try:
            yield
        finally:
            tasks = [*loops, *self._tasks.values()]
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self._store.database.close()

    async def _dispatch(self) -> None:
        sequences: Counter[str] = Counter()
        for pod in await _insist(self._engine.stats):
            sequences[pod.model] += pod.sequences
        self._queues.update(await _insist(self._store.reopen))
        while True:
            self._changed.clear()
            windows = {queue: sequences[queue] or _WINDOW for queue in self._queues}
            fronts = await _insist(partial(self._store.fronts, windows))
            for number in self._tasks.keys() - fronts.keys():
                self._tasks[number].cancel()
            for number, queue in fronts.items():
                if number not in self._tasks:
                    self._spawn(number, queue)
            await self._changed.wait()

    def _spawn(self, number: int, queue: str) -> None:
        def forget(_: object) -> None:
            del self._tasks[number]
            self._progress.pop(number, None)
            self.wake()

        self._tasks[number] = asyncio.create_task(self._run(number, queue))
        self._tasks[number].add_done_callback(forget)

    async def _sweep(self) -> None:
        while True:
            dropped, due = await _insist(self._store.sweep)
            if dropped:
                self.wake()
            # A job posted meanwhile is due later still. The cap is for a clock that jumps.
            await asyncio.sleep(min(max(due - time.time(), 0.02), 60))

    async def _run(self, number: int, queue: str) -> None:
        try:
            result = await self._answer(number, queue)
        except Exception as error:
            if not isinstance(error, BoosterError):
                logger.exception("a job failed")
                error = BoosterError("an internal error occurred; the server's log has it")
            failure = {"status": "stopped", "reason": "failed", "error": str(error)}
            result = self.progress(number) | failure
        if result:
            await _insist(lambda: self._store.end(number, result))

    async def _answer(self, number: int, queue: str) -> Result | None:
        """None if something else has ended the job."""
        if not (loaded := await _insist(lambda: self._store.load(number))):
            return None
        row, history = loaded
        job = Posted(**{column.name: row[column.name] for column in fields(Posted)})
        request = await engine_request(self._engine, job, history)
        for attempt in range(_ATTEMPTS):
            try:
                # A job that crashes the worker takes its whole batch along. Those that it hits
                # again go on one at a time, so that only the culprit runs out of attempts.
                async with nullcontext() if attempt < _ATTEMPTS_TOGETHER else self._alone[queue]:
                    if attempt >= _ATTEMPTS_TOGETHER:
                        await self._model_is_up(request)
                    return await self._attempt(number, request)
            except Unavailable as error:
                cause = str(error)
            self._progress.pop(number, None)
            await asyncio.sleep(0.05 * 2**attempt)
            # Neither a shutdown nor a model that cannot restart gets past this to use an attempt.
            await self._model_is_up(request)
        raise BoosterError(f"gave up after {_ATTEMPTS} attempts: {cause}")

    async def _model_is_up(self, request: GenerateRequest) -> None:
        await _insist(lambda: self._engine.tokenize("", request.model))

    async def _attempt(self, number: int, request: GenerateRequest) -> Result | None:
        progress = self._progress[number] = Progress()
        async with aclosing(self._engine.generate(request)) as events:
            async for event in events:
                match event:
                    case Started():
                        if not await _insist(lambda: self._store.start(number)):
                            return None
                        progress.started = event
                    case Text():
                        progress.parts.append(event.text)
                    case Finished():
                        usage = asdict(event.usage)
                        end = {"status": "finished", "reason": event.reason, "usage": usage}
        return progress.report() | end


async def _insist(call: Callable[[], Awaitable[T]]) -> T:
    """Repeat `call`, with growing pauses, for as long as the disk or the model is unavailable."""
    pause_s = 0.05
    while True:
        with suppress(Unavailable):
            return await call()
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, 5)
