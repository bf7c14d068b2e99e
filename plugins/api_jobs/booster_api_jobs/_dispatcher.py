"""Runs the jobs at the front of each queue, with one asyncio task for each.

The database alone says which jobs should be running. After every change the dispatcher reads it,
and starts or cancels tasks to match. Each tenant has its own queues, so every tenant's first jobs
reach the Engine, whose scheduler shares the model fairly among them.
"""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from typing import TypeVar

from booster_core import (
    BoosterError,
    Engine,
    Eraser,
    Finished,
    Gate,
    GenerateRequest,
    NotFound,
    Started,
    Text,
    Unavailable,
    current_caller,
)

from ._requests import Job, cache_record, engine_request
from ._store import Result, Store

logger = logging.getLogger(__name__)
T = TypeVar("T")

_WATCH_CAPACITY_S = 5
_WATCH_KEYS_S = 1
_MAX_ATTEMPTS = 5
_BATCHED_ATTEMPTS = 2


@dataclass
class Progress:
    """The output of a job's current attempt. It is written to disk only when the job ends."""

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
    """The background tasks that run jobs, expire them, and follow changes of keys and capacity.

    Jobs whose key is revoked are held and not failed, since a key file may be missing for a moment.
    """

    def __init__(self, engine: Engine, gate: Gate, store: Store) -> None:
        self._engine = engine
        self._gate = gate
        self._store = store
        self._eraser = Eraser(self._erase_copies)
        self._changed = asyncio.Event()
        self._runnable: dict[int, str] | None = None
        self._held_tenants: set[str] = set()
        self._is_draining = False
        self._sequences: Counter[str] = Counter()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._progress: dict[int, Progress] = {}
        self._retry_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def wake(self) -> None:
        """Read the queues again, after all the transactions that have been submitted so far."""
        self._changed.set()
        self._eraser.wake()

    def progress(self, number: int) -> Result:
        return self._progress.get(number, Progress()).report()

    async def erase(self, deletion: Awaitable[list[int]]) -> None:
        """Await `Store.erase_job` or `Store.erase_session`, and remove all copies of the text."""

        async def delete_and_interrupt() -> None:
            # A running turn whose history held the erased turn starts again without it.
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
        loops = self._dispatch, self._sweep, self._watch_capacity, self._watch_keys
        try:
            with suppress(Unavailable):  # so that a fault is logged as the server starts
                await self._store.sweep()
            async with self._eraser.running(*loops):
                yield
        finally:
            await self._store.database.close()

    def stop_starting_jobs(self) -> None:
        """Jobs that wait stay queued for the next start, and leave the model to running answers."""
        self._is_draining = True

    async def _erase_copies(self) -> None:
        """Deleted text has copies in SQLite's WAL, and in what the Engine caches."""
        if erased := await self._store.erased():
            with self._eraser.reporting():
                try:
                    await self._store.database.truncate_wal()
                finally:
                    await self._engine.forget(set(erased.values()))
            await self._store.clear_erased(max(erased))

    async def _dispatch(self) -> None:
        await self._count_sequences()
        await _when_available(self._store.apply_session_limit)
        self._eraser.wake()
        try:
            await self._follow_queues()
        finally:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _follow_queues(self) -> None:
        while True:
            self._changed.clear()
            self._runnable = await _when_available(lambda: self._store.runnable(self._sequences))
            revoked = self._revoked(self._runnable)
            started = {number for number, progress in self._progress.items() if progress.started}
            wanted = [
                number
                for number, tenant in self._runnable.items()
                if tenant not in revoked or number in started
            ]
            for number in self._tasks.keys() - set(wanted):
                self._tasks[number].cancel()
            for number in wanted:
                if number not in self._tasks and not self._is_draining:
                    self._spawn(number)
            for tenant in revoked - self._held_tenants:
                logger.warning("no key is named %r, so its jobs are held", tenant or "default")
            self._held_tenants = revoked
            await self._changed.wait()

    def _revoked(self, runnable: dict[int, str]) -> set[str]:
        return {tenant for tenant in set(runnable.values()) if not self._gate.has_key(tenant)}

    async def _watch_keys(self) -> None:
        """Poll the Gate, since nothing announces that a key has been revoked or restored."""
        recorded: set[str] | None = None
        while True:
            await asyncio.sleep(_WATCH_KEYS_S)
            if self._runnable is None:
                continue
            revoked = self._revoked(self._runnable)
            if revoked != self._held_tenants:
                self.wake()
            if revoked or revoked != recorded:
                with suppress(Unavailable):
                    if await self._store.track_revoked(revoked):
                        self.wake()
                    recorded = revoked

    async def _watch_capacity(self) -> None:
        """Poll each model's number of sequences, which grows when a cluster adds replicas."""
        while True:
            await asyncio.sleep(_WATCH_CAPACITY_S)
            if self._tasks:
                await self._count_sequences()

    async def _count_sequences(self) -> None:
        sequences: Counter[str] = Counter()
        with self._gate.acting_for("", "job"):
            for pod in await _when_available(self._engine.stats):
                sequences[pod.model] += pod.sequences
        # Keep each model's maximum, as a lower count would cancel jobs that are running.
        highest = self._sequences | sequences
        if highest != self._sequences:
            self._sequences = highest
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
            dropped, due = await _when_available(self._store.sweep)
            self._eraser.wake()
            if dropped:
                self.wake()
            # A job posted during the sleep is due after it. The cap allows for a clock that jumps.
            await asyncio.sleep(min(max(due - time.time(), 0.02), 60))

    async def _run(self, number: int) -> None:
        try:
            result = await self._load_and_generate(number)
        except Exception as error:
            if not isinstance(error, BoosterError):
                logger.exception("a job failed")
                error = BoosterError("an internal error occurred; the server's log has it")
            failure = {"status": "stopped", "reason": "failed", "error": str(error)}
            result = self.progress(number) | failure
        if result:
            await _when_available(lambda: self._store.end(number, result))

    async def _load_and_generate(self, number: int) -> Result | None:
        """Return the job's result, or None if the job was ended elsewhere or must be held."""
        loaded = await _when_available(lambda: self._store.load(number))
        if not loaded:
            return None
        row, history = loaded
        job = Job(**{column.name: row[column.name] for column in fields(Job)})
        with self._gate.acting_for(row["tenant"], "job"):
            request = await engine_request(self._engine, job, history)
            record = cache_record(row["tenant"], session=row["session"], key=row["key"])
            request = request.model_copy(update={"record": record})
            return await self._generate_with_retries(number, row["queue"], request)

    async def _generate_with_retries(
        self, number: int, queue: str, request: GenerateRequest
    ) -> Result | None:
        for attempt in range(_MAX_ATTEMPTS):
            try:
                if attempt < _BATCHED_ATTEMPTS:
                    return await self._attempt(number, request)
                # A job that crashes the worker fails its whole batch. After repeated crashes, retry
                # one job at a time, so that only the job that causes them runs out of attempts.
                async with self._retry_locks[queue]:
                    await self._wait_for_model(request)
                    return await self._attempt(number, request)
            except Unavailable as error:
                cause = str(error)
            self._progress.pop(number, None)
            await asyncio.sleep(0.05 * 2**attempt)
            # Wait here, so that a shutdown or a model that cannot restart uses up no attempts.
            await self._wait_for_model(request)
        raise BoosterError(f"gave up after {_MAX_ATTEMPTS} attempts: {cause}")

    async def _wait_for_model(self, request: GenerateRequest) -> None:
        await _when_available(lambda: self._engine.tokenize("", request.model))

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
                            break  # free the sequence for other requests while the disk is down
                        progress.started = event
                    case Text():
                        progress.parts.append(event.text)
                    case Finished():
                        usage = asdict(event.usage)
                        end = {"status": "finished", "reason": event.reason, "usage": usage}
        if progress.started:
            return progress.report() | end
        # The start could not be recorded. Wait for the disk, and then generate again.
        may_run = await _when_available(lambda: self._store.start(number))
        return await self._attempt(number, request) if may_run else None


async def _when_available(call: Callable[[], Awaitable[T]]) -> T:
    """Repeat `call`, with growing pauses, for as long as the disk or the model is unavailable."""
    pause_s = 0.05
    while True:
        with suppress(Unavailable):
            return await call()
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, 5)
