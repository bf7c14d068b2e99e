"""Runs the jobs at the front of each queue, and no others.

Each tenant has queues of its own, so the Engine, where tenants take turns, shares a model out.
"""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field, fields
from typing import TypeVar

from booster_core import (
    BoosterError,
    Engine,
    Finished,
    Gate,
    GenerateRequest,
    Started,
    Text,
    Unavailable,
)

from ._requests import Posted, engine_request
from ._store import Result, Store

logger = logging.getLogger(__name__)
T = TypeVar("T")

_MEASURE_S = 5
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

    def __init__(self, engine: Engine, gate: Gate, store: Store) -> None:
        self._engine = engine
        self._gate = gate
        self._store = store
        self._changed = asyncio.Event()
        self._sequences: Counter[str] = Counter()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._progress: dict[int, Progress] = {}
        self._alone: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def wake(self) -> None:
        self._changed.set()

    def progress(self, number: int) -> Result:
        return self._progress.get(number, Progress()).report()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loops: list[asyncio.Task[None]] = []
        try:
            with suppress(Unavailable):  # so that a fault is logged as the server starts
                await self._store.sweep()
            loops += map(asyncio.create_task, [self._dispatch(), self._sweep(), self._measure()])
            yield
        finally:
            tasks = [*loops, *self._tasks.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._store.database.close()

    async def _dispatch(self) -> None:
        await self._count_sequences()
        await _insist(self._store.reopen)
        while True:
            self._changed.clear()
            fronts = await _insist(lambda: self._store.fronts(self._sequences))
            for number in self._tasks.keys() - set(fronts):
                self._tasks[number].cancel()
            for number in fronts:
                if number not in self._tasks:
                    self._spawn(number)
            await self._changed.wait()

    async def _measure(self) -> None:
        """A cluster's room grows with its replicas."""
        while True:
            await asyncio.sleep(_MEASURE_S)
            if self._tasks:
                await self._count_sequences()

    async def _count_sequences(self) -> None:
        sequences: Counter[str] = Counter()
        with self._gate.acting_for("", "job"):
            for pod in await _insist(self._engine.stats):
                sequences[pod.model] += pod.sequences
        # It never shrinks, which would cancel jobs that are running.
        if (most := self._sequences | sequences) != self._sequences:
            self._sequences = most
            self.wake()

    def _spawn(self, number: int) -> None:
        def forget(_: object) -> None:
            del self._tasks[number]
            self._progress.pop(number, None)
            self.wake()

        self._tasks[number] = asyncio.create_task(self._run(number))
        self._tasks[number].add_done_callback(forget)

    async def _sweep(self) -> None:
        while True:
            dropped, due = await _insist(self._store.sweep)
            if dropped:
                self.wake()
            # A job posted meanwhile is due later still. The cap is for a clock that jumps.
            await asyncio.sleep(min(max(due - time.time(), 0.02), 60))

    async def _run(self, number: int) -> None:
        try:
            result = await self._answer(number)
        except Exception as error:
            if not isinstance(error, BoosterError):
                logger.exception("a job failed")
                error = BoosterError("an internal error occurred; the server's log has it")
            failure = {"status": "stopped", "reason": "failed", "error": str(error)}
            result = self.progress(number) | failure
        if result:
            await _insist(lambda: self._store.end(number, result))

    async def _answer(self, number: int) -> Result | None:
        """None if something else has ended the job."""
        if not (loaded := await _insist(lambda: self._store.load(number))):
            return None
        row, history = loaded
        job = Posted(**{column.name: row[column.name] for column in fields(Posted)})
        with self._gate.acting_for(row["tenant"], "job"):
            request = await engine_request(self._engine, job, history)
            return await self._attempts(number, row["queue"], request)

    async def _attempts(self, number: int, queue: str, request: GenerateRequest) -> Result | None:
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
                        try:
                            if not await self._store.start(number):
                                return None
                        except Unavailable:
                            break  # other requests need the sequence while this waits for the disk
                        progress.started = event
                    case Text():
                        progress.parts.append(event.text)
                    case Finished():
                        usage = asdict(event.usage)
                        end = {"status": "finished", "reason": event.reason, "usage": usage}
        if progress.started:
            return progress.report() | end
        may_go_on = await _insist(lambda: self._store.start(number))
        return await self._attempt(number, request) if may_go_on else None


async def _insist(call: Callable[[], Awaitable[T]]) -> T:
    """Repeat `call`, with growing pauses, for as long as the disk or the model is unavailable."""
    pause_s = 0.05
    while True:
        with suppress(Unavailable):
            return await call()
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, 5)
