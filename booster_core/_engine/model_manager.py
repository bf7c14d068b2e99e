"""Gives calls their leases on pods, loads pods on demand, and restarts crashed ones.

Loads happen one at a time, in the order in which they were asked for, and each serves all the calls
that wait for it. A loaded pod may have to load again: for a larger context, for a changed file, or
to move to a backend that takes images.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .._contracts.errors import BoosterError, Unavailable, WorkerDied
from .._models.store import Store
from .loader import Loader
from .pod import Lease, Need, Pod, Waiter

logger = logging.getLogger(__name__)

_MAX_RESTARTS = 4  # failures in a row, after which the calls that wait for a restart are refused


class ModelManager:
    """Owns all the pods of an Engine."""

    def __init__(self, store: Store, budget_bytes: int | None) -> None:
        self.pods: dict[Hashable, Pod] = {}
        """By their keys in `ServedModel.pod_keys`."""
        self._changed = asyncio.Event()  # set whenever a lease or a waiter comes or goes
        self.loader = Loader(self.pods.values(), store, budget_bytes, self._changed)
        self._load_queue: list[Pod] = []
        self._loading: asyncio.Task[None] | None = None
        self._background: set[asyncio.Task[None]] = set()
        self._closed = False

    async def acquire(self, pod: Pod, need: Need) -> Lease:
        """A lease on a worker that meets the need, after a load if there is none."""
        if self._closed:
            raise Unavailable(f"{pod.model_name} was stopped")
        if pod.can_serve(need) and not pod.is_being_evicted:
            return pod.acquire()
        if failed := pod.recent_failure(need):
            raise failed.kind(failed.message)
        if pod not in self.pods.values():  # it was pruned after this call had chosen it
            self.pods[pod] = pod

        lease: asyncio.Future[Lease] = asyncio.get_running_loop().create_future()
        pod.waiters.append(Waiter(lease, need))
        if pod not in self._load_queue:
            self._load_queue.append(pod)
        self._changed.set()
        if self._loading is None or self._loading.done():
            self._loading = self.in_background(self._load_all())
        try:
            return await lease
        except asyncio.CancelledError:
            if lease.done() and not lease.cancelled() and not lease.exception():
                pod.release(lease.result())
            self._changed.set()
            raise
        finally:
            del lease  # or its error's traceback makes a cycle, which keeps the caller's request

    def release(self, pod: Pod, lease: Lease) -> None:
        pod.release(lease)
        self._changed.set()

    def prune(self, is_current: Callable[[Hashable, str], bool]) -> None:
        """Unload the pods whose key and name no longer stand for a model, and then forget them."""
        for key, pod in self.pods.items():
            for name in list(pod.keep_alive_s):
                if not is_current(key, name):
                    pod.end_keep_alive(name)
        if self._loading and not self._loading.done():  # a pod that is loading looks unloaded
            return
        for key, pod in list(self.pods.items()):
            has_ended = not (pod.worker or pod.workers or pod.is_stopping)
            if has_ended and not is_current(key, pod.model_name):
                del self.pods[key]

    def in_background(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Start a task that belongs to no single call, and that `close` cancels."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    async def close(self) -> None:
        self._closed = True
        for task in self._background:
            task.cancel()
        for pod in self.pods.values():
            pod.fail_waiters(Need(), Unavailable(f"{pod.model_name} was stopped"))
            pod.close()
        if self._background:
            await asyncio.wait(self._background)
        await self.loader.wait_until_stopped()

    async def _load_all(self) -> None:
        while pod := await self._next_to_load():
            # Calls with images get a load of their own, so that its failure is theirs alone.
            needs = [waiter.need for waiter in pod.waiters]
            need = max(needs, key=lambda need: (need.images, need.context))
            if await self._load(pod, need):
                self.loader.mark_for_eviction([])
                pod.restart_idle_timer()  # in case all the calls that asked for it have gone
                self._load_queue.remove(pod)
                self._load_queue.append(pod)  # calls that need another context wait their turn

    async def _next_to_load(self) -> Pod | None:
        """The first pod with waiters. A pod that backs off before a restart holds up no other."""
        while True:
            self._load_queue = [pod for pod in self._load_queue if pod.waiters]
            if not self._load_queue:
                return None
            first = min(self._load_queue, key=lambda pod: pod.recovery.pause_s)
            pause_s = first.recovery.pause_s
            if not pause_s:
                return first
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause_s):
                    await self._changed.wait()

    async def _load(self, pod: Pod, need: Need) -> bool:
        """Load a pod, or fail its waiters. Returns False if a restart is to be tried again."""
        is_restart, was_loaded = pod.crashed, pod.loaded is not None
        wanted = replace(need, images=need.images or pod.had_images)
        try:
            if not pod.can_serve(wanted):
                await self.loader.load(pod, wanted, partial(self._note_death, pod))
        except Exception as error:
            if is_restart:
                logger.warning("%s could not be restarted: %s", pod.model_name, error)
                pod.recovery.note_failure()
                if isinstance(error, WorkerDied) and pod.recovery.failures < _MAX_RESTARTS:
                    return False
                error = Unavailable(f"{pod.model_name} could not be restarted: {error}")
            elif isinstance(error, WorkerDied):
                error = Unavailable(str(error))  # so that no call is tried again for it
            elif not isinstance(error, BoosterError):
                error = Unavailable(f"{pod.model_name} could not be loaded: {error}")
            self._note_failed_load(pod, need, error)
            if need.images and was_loaded and not pod.loaded:
                self.in_background(self._reload_for_text(pod))
        return True

    def _note_failed_load(self, pod: Pod, need: Need, error: BoosterError) -> None:
        if need.images:
            error = type(error)(f"{pod.model_name} could not be loaded for images: {error}")
            logger.warning("%s", error)
            pod.note_failed_move(need, error)
            pod.fail_waiters(need, error)
        elif pod.had_images and not pod.loaded:
            # The waiting calls have only text, so they get another try with any backend.
            logger.warning("%s is loaded for text alone, after this: %s", pod.model_name, error)
            pod.had_images = False
        else:
            pod.note_failed_load()
            pod.fail_waiters(need, error)

    def _note_death(self, pod: Pod, cause: str) -> None:
        pod.recovery.note_death()
        logger.warning("%s; it is started again in %.2g s", cause, pod.recovery.pause_s)
        self.in_background(self._restart(pod))

    async def _restart(self, pod: Pod) -> None:
        """Restart a crashed pod even if no call asks for it, so that readiness returns."""
        while pod.crashed and pod.is_wanted and not self._closed:
            try:
                self.release(pod, await self.acquire(pod, Need()))
            except BoosterError:
                if not pod.stays_for_ever:
                    break
        if pod.crashed and not pod.waiters:
            pod.stop()

    async def _reload_for_text(self, pod: Pod) -> None:
        """Bring back a pod whose worker made way for a backend that then failed to load."""
        if pod.is_wanted:
            with suppress(BoosterError):  # the next call is told why
                self.release(pod, await self.acquire(pod, Need()))
