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
    NotFound,
    Started,
    Text,
    Unavailable,
    current_caller,
)

from ._eraser import Eraser
from ._requests import Posted, engine_request, record_of
from ._store import Result, Store

logger = logging.getLogger(__name__)
T = TypeVar("T")

_MEASURE_S = 5
_WATCH_KEYS_S = 1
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

    The jobs of a revoked key are held, not failed, since a key file may be missing for a moment.
    """

    def __init__(self, engine: Engine, gate: Gate, store: Store) -> None:
        self._engine = engine
        self._gate = gate
        self._store = store
        self._eraser = Eraser(engine, store)
        self._changed = asyncio.Event()
        self._fronts: dict[int, str] | None = None
        self._held: set[str] = set()
        self._sequences: Counter[str] = Counter()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._progress: dict[int, Progress] = {}
        self._alone: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def wake(self) -> None:
        self._changed.set()
        self._eraser.wake()

    def progress(self, number: int) -> Result:
        return self._progress.get(number, Progress()).report()

    async def erase(self, deletion: Awaitable[list[int]]) -> None:
        """Await one of the store's erasures, and return when its text has no copies left."""

        async def delete_and_interrupt() -> None:
            # A later turn that had the erased one in its history starts again without it.
            for number in await deletion:
                if task := self._tasks.get(number):
                    task.cancel()
            self.wake()

        try:
            await asyncio.shield(delete_and_interrupt())
        except NotFound:
            await self._eraser.flush()  # the caller may be repeating an erasure that left copies
            raise
        await self._eraser.flush()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loops: list[asyncio.Task[None]] = []
        try:
            with suppress(Unavailable):  # so that a fault is logged as the server starts
                await self._store.sweep()
            for loop in (self._dispatch, self._sweep, self._measure, self._watch_keys):
                loops.append(asyncio.create_task(loop()))
            loops.append(asyncio.create_task(self._eraser.run()))
            yield
        finally:
            tasks = [*loops, *self._tasks.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            with suppress(Unavailable):
                await self._eraser.flush()
            await self._store.database.close()

    async def _dispatch(self) -> None:
        await self._count_sequences()
        await _insist(self._store.reopen)
        self._eraser.wake()
        while True:
            self._changed.clear()
            self._fronts = await _insist(lambda: self._store.fronts(self._sequences))
            revoked = self._revoked(self._fronts)
            wanted = [
                number
                for number, tenant in self._fronts.items()
                if tenant not in revoked or self._has_started(number)
            ]
            for number in self._tasks.keys() - set(wanted):
                self._tasks[number].cancel()
            for number in wanted:
                if number not in self._tasks:
                    self._spawn(number)
            for tenant in revoked - self._held:
                logger.warning("no key is named %r, so its jobs are held", tenant or "default")
            self._held = revoked
            await self._changed.wait()

    def _has_started(self, number: int) -> bool:
        return number in self._progress and self._progress[number].started is not None

    def _revoked(self, fronts: dict[int, str]) -> set[str]:
        return {tenant for tenant in set(fronts.values()) if not self._gate.has_key(tenant)}

    async def _watch_keys(self) -> None:
        """Nothing announces that a key has gone or has come back."""
        noted: set[str] | None = None
        while True:
            await asyncio.sleep(_WATCH_KEYS_S)
            if self._fronts is None:
                continue
            revoked = self._revoked(self._fronts)
            if revoked != self._held:
                self.wake()
            if revoked or revoked != noted:
                with suppress(Unavailable):
                    if await self._store.hold(revoked):
                        self.wake()
                    noted = revoked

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
            self._eraser.wake()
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
        """None if something else has ended the job, or if it is to be held."""
        if not (loaded := await _insist(lambda: self._store.load(number))):
            return None
        row, history = loaded
        job = Posted(**{column.name: row[column.name] for column in fields(Posted)})
        with self._gate.acting_for(row["tenant"], "job"):
            request = await engine_request(self._engine, job, history)
            record = record_of(row["tenant"], session=row["session"], key=row["key"])
            request = request.model_copy(update={"record": record})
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
                        # The key may have been revoked while the job waited in the Engine.
                        if not self._gate.has_key(current_caller().tenant):
                            return None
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
