"""Decides which pods are loaded.

Loads happen one at a time, in the order in which they were asked for, and each serves all who wait
for it. To make room, idle pods go first, the least recently used first. If that is not enough, a
busy one takes no more calls and goes when it has answered, so that no model can starve another.

A busy pod may have to load again: for a larger context, for a changed file, or to move to a backend
that takes images. If there is memory for both, its new worker starts beside the old one, so that no
call waits for another's answer.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .._contracts.engine import ModelFit
from .._contracts.settings import extra_files
from .._errors import BoosterError, InvalidSettings, Unavailable
from .._fit.choice import worthwhile_gpus
from .._fit.fit import Fit
from .._fit.sizing import useful_tokens
from .._hardware.machine import Gpu
from .._hardware.probe import probe
from .._machine import usable_cores
from .._models.header import read_header
from .._models.model_file import ModelFile, read_model_file
from .._plugins.registry import Plugins
from .file_watch import FileWatch
from .memory import expect, gpus_left, judge, left_bytes
from .recovery import WorkerDied
from .runner import Lease, Need, Runner

logger = logging.getLogger(__name__)

_PATIENCE = 4  # failures in a row, after which those who wait for a restart are refused


@dataclass(frozen=True)
class _Waiter:
    future: asyncio.Future[Lease]
    need: Need


class Residency:
    def __init__(self, budget_bytes: int | None) -> None:
        self.runners: dict[Hashable, Runner] = {}
        """By their keys in `Served.keys`."""
        self.planned_threads = 0
        """Those of all the pods that load at the start."""
        self._budget_bytes = budget_bytes
        self._waiting: dict[Runner, list[_Waiter]] = {}
        self._changed = asyncio.Event()
        self._loader: asyncio.Task[None] | None = None
        self._revivals: set[asyncio.Task[None]] = set()
        self._closed = False
        self._plugins = Plugins()
        self._gpus: list[Gpu] | None = None

    async def enter(self, runner: Runner, need: Need) -> Lease:
        """Its worker, able to meet that need. It stays loaded until `leave`."""
        if self._closed:
            raise Unavailable(f"{runner.name} was stopped")
        if runner.can_serve(need) and not runner.leaving:
            return runner.enter()
        if refusal := runner.refusal(need):
            try:
                raise refusal
            finally:
                del refusal  # or its traceback makes a cycle, which keeps the caller's request
        if runner not in self.runners.values():  # it was pruned after this call had chosen it
            self.runners[runner] = runner
        future: asyncio.Future[Lease] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(runner, []).append(_Waiter(future, need))
        self._changed.set()
        if self._loader is None or self._loader.done():
            self._loader = asyncio.create_task(self._load_all())
        try:
            return await future
        except asyncio.CancelledError:
            if future.done() and not future.cancelled() and not future.exception():
                runner.leave(future.result())
            self._changed.set()
            raise
        finally:
            del future  # or its error's traceback makes a cycle, which keeps the caller's request

    def leave(self, runner: Runner, lease: Lease) -> None:
        runner.leave(lease)
        self._changed.set()

    def prune(self, is_current: Callable[[Hashable, str], bool]) -> None:
        """Forget the unloaded pods whose key and name no longer stand for a model."""
        if self._loader and not self._loader.done():  # one that is loading looks unloaded
            return
        for key, runner in list(self.runners.items()):
            has_ended = not (runner.process or runner.workers or runner.is_stopping)
            if has_ended and not is_current(key, runner.name):
                del self.runners[key]

    async def fit(self, runner: Runner, file: ModelFile) -> ModelFit:
        gpus = await self._usable_gpus(runner)
        return await asyncio.to_thread(
            judge, self._plugins, file, runner.settings, self._budget_bytes, gpus, self._room()
        )

    async def close(self) -> None:
        self._closed = True
        if self._loader:
            self._loader.cancel()
        for runner in self.runners.values():
            self._fail(runner, Need(), Unavailable(f"{runner.name} was stopped"))
            runner.close()
        if self._loader:
            await asyncio.wait([self._loader])
        await asyncio.gather(*self._revivals)
        await self._stopped()

    async def _load_all(self) -> None:
        while runner := await self._next_to_load():
            need = self._next_need(runner)
            crashed, recovery, was_loaded = runner.crashed, runner.recovery, bool(runner.loaded)
            try:
                await self._load(runner, replace(need, images=need.images or runner.had_images))
            except Exception as error:
                if crashed:
                    logger.warning("%s could not be restarted: %s", runner.name, error)
                    recovery.note_failure()
                    if isinstance(error, WorkerDied) and recovery.failures < _PATIENCE:
                        continue
                elif isinstance(error, WorkerDied):
                    error = Unavailable(str(error))  # no call is tried again for this
                if crashed or not isinstance(error, BoosterError):
                    verb = "restarted" if crashed else "loaded"
                    error = Unavailable(f"{runner.name} could not be {verb}: {error}")
                self._note_failed_load(runner, need, error)
                if need.images and was_loaded and not runner.loaded:
                    self._start_revival(self._restore(runner))
            self._set_leaving([])
            runner.wind_clock()  # in case all who asked for it have gone
            if runner in self._waiting:  # they want more context, or less, and go to the back
                self._waiting[runner] = self._waiting.pop(runner)

    def _next_need(self, runner: Runner) -> Need:
        """Calls with images get a load of their own, so that its failure is theirs alone."""
        needs = [waiter.need for waiter in self._waiters(runner)]
        return max(needs, key=lambda need: (need.images, need.context))

    def _note_failed_load(self, runner: Runner, need: Need, error: BoosterError) -> None:
        if need.images:
            error = type(error)(f"{runner.name} could not be loaded for images: {error}")
            logger.warning("%s", error)
            runner.note_failed_move(need, error)
            self._fail(runner, need, error)
        elif runner.had_images and not runner.loaded:
            # Those who wait have only text, so they get another try with any backend.
            logger.warning("%s is loaded for text alone, after this: %s", runner.name, error)
            runner.had_images = False
        else:
            runner.note_failure()
            self._fail(runner, need, error)

    async def _next_to_load(self) -> Runner | None:
        """One that must pause before its restart holds up no other."""
        while wanted := [runner for runner in list(self._waiting) if self._waiters(runner)]:
            first = min(wanted, key=lambda runner: runner.recovery.pause_s)
            if not (pause_s := first.recovery.pause_s):
                return first
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause_s):
                    await self._changed.wait()
        return None

    def _note_death(self, runner: Runner, cause: str) -> None:
        runner.recovery.note_death()
        logger.warning("%s; it is started again in %.2g s", cause, runner.recovery.pause_s)
        self._start_revival(self._revive(runner))

    def _start_revival(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._revivals.add(task)
        task.add_done_callback(self._revivals.discard)

    async def _revive(self, runner: Runner) -> None:
        """It is wanted back whether or not anyone asks, or readiness would never return."""
        while runner.crashed and any(runner.stays.values()) and not self._closed:
            try:
                self.leave(runner, await self.enter(runner, Need()))
            except BoosterError:
                if not runner.stays_for_ever:
                    break
        if runner.crashed and not self._waiters(runner):
            runner.stop()

    async def _restore(self, runner: Runner) -> None:
        """Its worker made way for a move that failed, and is wanted back for text."""
        if any(runner.stays.values()):
            with suppress(BoosterError):  # the next call is told why
                self.leave(runner, await self.enter(runner, Need()))

    async def _load(self, runner: Runner, need: Need) -> None:
        if runner.can_serve(need):
            return
        context, loaded = need.context, runner.loaded
        if need.images and loaded and loaded.image_backend:
            # A warning, so that the terminal too explains the pause and the change of speed.
            logger.warning(
                "%s moves from %s to %s, as a request has an image; it stays until it is unloaded",
                *(runner.name, loaded.backend, loaded.image_backend),
            )
        file, files = await asyncio.to_thread(_read_checked, runner)
        fit = await self._expect(runner, file, need)
        # If no backend takes it, nothing is unloaded, and its worker says why.
        needed, on_gpu = (fit.least_main_bytes, fit.gpu_layers > 0) if fit else (0, False)
        useful = useful_tokens(runner.settings, file.trained_context or 0)
        if fit and file.task == "generate":  # a tight budget allows less
            useful = min(useful, fit.cache_tokens)
        if self._budget_bytes is not None and needed > self._budget_bytes:
            raise InvalidSettings(
                f"{runner.name} needs about {needed >> 20} MB, and models may take "
                f"{self._budget_bytes >> 20} MB; raise --memory-mb, or lower the context"
            )
        # Weights can be paged in, but a cache cannot. So no request's context empties the server.
        room = self._room()
        if context > useful and needed - file.size_bytes > room:
            raise InvalidSettings(
                f"a context of {context} tokens needs about {needed >> 20} MB for {runner.name}, "
                f"and only {max(room, 0) >> 20} MB can be freed; ask for a smaller one"
            )
        goes_beside = bool(runner.leases) and not on_gpu and needed <= self._left()
        if not goes_beside:
            await self._outlast_current_calls(runner)
        while goes_beside or await self._make_room(runner, needed):
            others = [*self._others(runner), *([runner] if goes_beside else [])]
            threads = sum(pod.settings.threads or 0 for pod in (runner, *others))
            spare, share = self._left() - needed, None
            if others or self._budget_bytes is not None:
                # Half of what it does not need is kept for the next model.
                share = needed + max(spare // 2, 0)
            least = max(context, useful if spare >= 0 and not on_gpu else 0)
            try:
                await runner.start(
                    file,
                    files,
                    need=replace(need, context=least),
                    memory_bytes=share,
                    shares_cores=max(threads, self.planned_threads) > usable_cores(),
                    on_death=partial(self._note_death, runner),
                )
            except (InvalidSettings, Unavailable):
                # Only a backend knows what a GPU has left, so there the attempt is the test.
                if idle := self._idle_on_gpus(runner):
                    idle.stop()
                    continue
                if not on_gpu or share is None:
                    raise
            if on_gpu and share is not None and not (runner.loaded and runner.loaded.on_gpu):
                # Room was made for a model on a GPU, which this backend cannot use.
                runner.may_use_gpus = False
                runner.stop(reloading=True)
                await self._load(runner, need)
            elif not runner.holds(context):
                raise InvalidSettings(f"{runner.name} cannot have a context of {context}")
            return

    async def _expect(self, runner: Runner, file: ModelFile, need: Need) -> Fit | None:
        """Idle models leave the GPUs first, if that lets more of its layers go there."""
        gpus = await self._usable_gpus(runner)
        model = (self._plugins, file, runner.settings)
        ask = partial(expect, *model, need.context, self._budget_bytes, images=need.images)
        alone = await asyncio.to_thread(ask, gpus)
        while alone and alone.gpu_layers:
            held = sum(pod.loaded.gpu_bytes for pod in self._others(runner) if pod.loaded)
            fit = await asyncio.to_thread(ask, gpus_left(gpus, held)) if held else alone
            is_cramped = fit and (fit.gpu_layers < alone.gpu_layers or alone.fits > fit.fits)
            if not (is_cramped and (idle := self._idle_on_gpus(runner))):
                return fit
            idle.stop()
        return alone

    async def _usable_gpus(self, runner: Runner) -> list[Gpu]:
        if self._gpus is None:  # before any model has taken their memory
            self._gpus = worthwhile_gpus(await asyncio.to_thread(probe))
        return self._gpus if runner.may_use_gpus else []

    def _idle_on_gpus(self, runner: Runner) -> Runner | None:
        idle = (o for o in self._others(runner) if o.loaded and o.loaded.on_gpu and not o.leases)
        return min(idle, key=lambda other: other.last_used, default=None)

    async def _outlast_current_calls(self, runner: Runner) -> None:
        """The reload has to wait for these anyway, so new calls that fit are let in meanwhile."""
        current = set(runner.leases)
        while current & runner.leases and self._waiters(runner):
            self._changed.clear()
            await self._changed.wait()

    async def _make_room(self, runner: Runner, needed: int) -> bool:
        """False if nobody waits for it any more."""
        while True:
            await self._stopped()
            self._changed.clear()
            if not self._waiters(runner):
                return False
            if not (victims := self._victims(runner, needed)):
                return True
            self._set_leaving(victims)
            if idle := [victim for victim in victims if not victim.leases]:
                for victim in idle:
                    victim.stop(reloading=victim is runner)
            else:
                await self._changed.wait()

    def _victims(self, runner: Runner, needed: int) -> list[Runner]:
        def size(pod: Runner) -> int:
            return pod.main_bytes

        short = needed - self._left() - size(runner)
        candidates = (other for other in self._others(runner) if size(other))
        victims = []
        for other in sorted(candidates, key=lambda pod: (bool(pod.leases), pod.last_used)):
            if short > 0:
                victims.append(other)
                short -= size(other)
        for victim in victims[::-1]:  # a large one may have made a smaller one's going needless
            if short + size(victim) <= 0:
                victims.remove(victim)
                short += size(victim)
        return [runner, *victims] if runner.loaded else victims

    def _set_leaving(self, victims: list[Runner]) -> None:
        """And let in all who wait for a pod that is loaded and may stay."""
        for runner in self.runners.values():
            runner.leaving = runner in victims
            for waiter in self._waiters(runner):
                if runner.can_serve(waiter.need) and not runner.leaving:
                    waiter.future.set_result(runner.enter())

    def _waiters(self, runner: Runner) -> list[_Waiter]:
        waiters = [waiter for waiter in self._waiting.get(runner, ()) if not waiter.future.done()]
        if waiters:
            self._waiting[runner] = waiters
        else:
            self._waiting.pop(runner, None)
        return waiters

    def _fail(self, runner: Runner, need: Need, error: BoosterError) -> None:
        for waiter in self._waiters(runner):
            if waiter.need.includes(need):
                waiter.future.set_exception(error)

    def _others(self, runner: Runner) -> Iterator[Runner]:
        return (other for other in self.runners.values() if other.loaded and other is not runner)

    def _room(self) -> int:
        """With every model unloaded."""
        return self._left() + sum(pod.main_bytes for pod in self.runners.values())

    def _left(self) -> int:
        workers = [
            (process.pid, size_bytes)
            for runner in self.runners.values()
            for process, size_bytes in runner.workers.items()
        ]
        return left_bytes(self._budget_bytes, workers)

    async def _stopped(self) -> None:
        while tasks := [r.stopping for r in self.runners.values() if r.stopping and r.is_stopping]:
            await asyncio.wait(tasks)


def _read_checked(runner: Runner) -> tuple[ModelFile, FileWatch]:
    """The files may have changed, and native code must not see a bad header."""
    path, extras = Path(runner.settings.model), extra_files(runner.settings)
    files = FileWatch([path, *extras])
    for extra in extras:
        read_header(extra)
    file = read_model_file(path)
    files.add(file.parts)
    return file, files
