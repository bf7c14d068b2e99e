"""One load of a pod: survey the backends, make room, plan, and have the worker load the plan.

The new worker reports which backends could run the model and which GPUs they see. The plan is made
here, because only the Engine knows what the other models hold. If making room has outdated the
survey, the load begins again with a new worker. So it does after backends have been measured.

To make room, idle pods are evicted first, the least recently used first. If that is not enough, a
busy pod gives no more leases and goes when it has answered, so that no model can starve another. A
busy pod that loads again keeps its old worker meanwhile, if there is memory for both.
"""

import asyncio
import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from .._contracts.engine import Loaded, ModelFit
from .._contracts.errors import InvalidSettings, Unavailable, WorkerDied
from .._contracts.settings import extra_files
from .._models.backends import (
    Candidate,
    LoadPlan,
    Survey,
    no_backend_error,
    rivals,
    with_speeds,
)
from .._models.files import read_model_file
from .._models.locate import ModelFiles, read_companions
from .._models.memory_plan import MemoryPlan
from .._models.speed import Speed
from .._models.store import Store
from .._system.resources import usable_cores
from .._worker.protocol import Load, SurveyBackends
from .file_watch import FileWatch
from .fit_estimator import FitEstimator
from .memory_budget import MemoryBudget, is_cramped
from .pod import Lease, Need, Pod
from .worker_process import WorkerProcess

logger = logging.getLogger(__name__)


@dataclass
class _Job:
    """What the attempts of one load share."""

    pod: Pod
    need: Need
    files: ModelFiles
    on_death: Callable[[str], None]
    earlier_calls: set[Lease]
    fallbacks: list[Candidate] = field(default_factory=list)
    """The backends that lacked memory when the others had failed. Room is then made for these."""
    speeds: dict[str, Speed] = field(default_factory=dict)
    """By backend. An attempt never measures what an earlier one has."""


class Loader:
    """Loads pods, one at a time. `changed` is set whenever a lease or a waiter comes or goes."""

    def __init__(
        self, pods: Collection[Pod], store: Store, budget_bytes: int | None, changed: asyncio.Event
    ) -> None:
        self.startup_threads = 0
        """The threads of all the pods that load at the start."""
        self._pods = pods
        self._store = store
        self._budget = MemoryBudget(pods, budget_bytes)
        self._changed = changed
        self._measurer = store.plugins.component("backend_measurer", store.plugins, pods)
        self._estimator = FitEstimator(store.plugins, self._budget, self._measurer.recall)

    async def load(self, pod: Pod, need: Need, on_death: Callable[[str], None]) -> None:
        """Give the pod a worker that meets the need, unless its waiters give up on a busy pod."""
        if need.images and pod.loaded and pod.loaded.image_backend:
            # A warning, so that the terminal too explains the pause and the change of speed.
            logger.warning(
                "%s moves from %s to %s, as a request has an image; it stays until it is unloaded",
                *(pod.model_name, pod.loaded.backend, pod.loaded.image_backend),
            )
        files, watch = await asyncio.to_thread(self._read_files, pod)
        job = _Job(pod, need, files, on_death, earlier_calls=set(pod.leases))
        while True:
            shares_cores = self._shares_cores(pod, beside_old_worker=bool(pod.leases))
            worker = await WorkerProcess.spawn(
                pod.model_name, watch, shares_cores=shares_cores, hang_s=pod.settings.hang_s
            )
            try:
                if await self._attempt(job, worker):
                    return
            finally:
                if worker is not pod.worker:
                    await worker.close()

    async def fit(self, pod: Pod, need: Need) -> ModelFit:
        files, watch = await asyncio.to_thread(self._read_files, pod)
        return await self._estimator.fit(pod, need, files, watch)

    def mark_for_eviction(self, victims: Collection[Pod]) -> None:
        """Stop these pods from giving leases, and let all others serve their waiting calls."""
        for pod in self._pods:
            pod.is_being_evicted = pod in victims
            pod.admit_waiters()

    async def wait_until_stopped(self) -> None:
        """Wait until the workers that were told to stop have exited."""
        while tasks := [pod.stopping for pod in self._pods if pod.stopping and pod.is_stopping]:
            await asyncio.wait(tasks)

    def _read_files(self, pod: Pod) -> tuple[ModelFiles, FileWatch]:
        """The files may have changed since the last load, so their headers are checked again."""
        path = Path(pod.settings.model)
        watch = FileWatch([path, *extra_files(pod.settings)])
        file = read_model_file(path, self._store.plugins)
        watch.add(file.parts)
        return read_companions(file, pod.settings, self._store), watch

    async def _attempt(self, job: _Job, worker: WorkerProcess) -> bool:
        """Survey, make room and load with this worker. False if the load must begin again."""
        pod = job.pod
        await self.wait_until_stopped()  # an exiting worker's memory is neither free nor counted
        room, on_gpus = self._budget.room_bytes(), self._budget.held_gpu_bytes()
        try:
            survey = await worker.ask(SurveyBackends(job.files, pod.settings, room, on_gpus))
        except WorkerDied:  # a driver may abort when it starts on a GPU that is full
            if pod.loaded and pod.loaded.on_gpu:
                return not await self._make_room(pod, 0, worker)
            if self._evict_one_from_gpus(pod):
                return False
            raise
        if not survey.candidates:
            raise no_backend_error(self._store.plugins, job.files.model, survey.refusals)

        expected = Survey(job.fallbacks or survey.candidates)
        smallest = await self._evict_from_gpus(pod, expected, job.need)
        self._budget.check(pod, smallest, job.need)
        needed = smallest.required_main_bytes
        fits_twice = not smallest.gpu_layers and needed <= self._budget.left_bytes(worker)
        beside = bool(pod.leases) and fits_twice
        if not beside:
            await self._wait_for_calls(pod, job.earlier_calls)
            if not await self._make_room(pod, needed, worker):
                return True
        if on_gpus != self._budget.held_gpu_bytes():
            return False  # only the driver knows how much has been freed, and on which GPU
        if worker.shares_cores != self._shares_cores(pod, beside_old_worker=beside):
            return False
        plan = await self._budget.plan(
            pod,
            job.need,
            self._budget.beside_others(survey, pod),
            smallest,
            worker=worker,
            beside_old_worker=beside,
        )
        if unknown := [each for each in rivals(plan) if each.name not in job.speeds]:
            job.speeds |= await self._measurer.recall(job.files, unknown)
        if unmeasured := [each for each in unknown if each.name not in job.speeds]:
            job.speeds |= await self._measurer.measure(pod, job.files, unmeasured, worker)
            return False
        return await self._carry_out(job, with_speeds(plan, job.speeds), worker)

    async def _carry_out(self, job: _Job, plan: LoadPlan, worker: WorkerProcess) -> bool:
        """Have the worker load the plan. False if it failed, and more room might help."""
        pod, need = job.pod, job.need
        load = Load(pod.model_name, pod.name, job.files, pod.settings, plan)
        try:
            loaded: Loaded = await worker.ask(load)
        except (InvalidSettings, Unavailable) as error:
            # Not every driver knows what a GPU has left, so there the attempt is the test.
            if self._evict_one_from_gpus(pod):
                return False
            first, *others = plan.backends
            cramped = [each.candidate for each in others if each.memory.problem]
            was_declined = isinstance(error, InvalidSettings) and first.memory.fits
            if not was_declined or not cramped or job.fallbacks:
                raise
            logger.warning("%s needs more memory for a fallback: %s", pod.model_name, error)
            job.fallbacks = cramped
            return False
        pod.adopt(worker, loaded, job.on_death)
        pod.had_images |= need.images
        if need.context > loaded.longest_context:
            raise InvalidSettings(f"{pod.model_name} cannot have a context of {need.context}")
        return True

    def _shares_cores(self, pod: Pod, *, beside_old_worker: bool) -> bool:
        running = [pod, *self._budget.others(pod)]
        if beside_old_worker:
            running.append(pod)
        threads = sum(each.settings.threads or 0 for each in running)
        return max(threads, self.startup_threads) > usable_cores()

    async def _evict_from_gpus(self, pod: Pod, survey: Survey, need: Need) -> MemoryPlan:
        """Evict idle pods while that puts more of this one on GPUs. Returns its smallest load."""
        alone = await asyncio.to_thread(self._budget.smallest_load, survey, need)
        while alone.gpu_layers:
            beside_others = self._budget.beside_others(survey, pod)
            shared = await asyncio.to_thread(self._budget.smallest_load, beside_others, need)
            if not is_cramped(shared, alone) or not self._evict_one_from_gpus(pod):
                return shared
        return alone

    def _evict_one_from_gpus(self, pod: Pod) -> bool:
        """Stop the least recently used idle pod on a GPU. False if there is none."""
        others = self._budget.others(pod)
        idle = [each for each in others if each.loaded and each.loaded.on_gpu and not each.leases]
        if idle:
            min(idle, key=lambda each: each.last_used).stop()
        return bool(idle)

    async def _wait_for_calls(self, pod: Pod, calls: set[Lease]) -> None:
        """A reload has to wait for these calls anyway, so new calls that fit go on meanwhile."""
        while calls & pod.leases and pod.waiters:
            self._changed.clear()
            await self._changed.wait()

    async def _make_room(self, pod: Pod, needed_bytes: int, worker: WorkerProcess) -> bool:
        """Evict the pod's old worker and enough others. False if the load is given up."""
        while True:
            await self.wait_until_stopped()
            self._changed.clear()
            victims = self._budget.victims(pod, needed_bytes, worker)
            if not victims:
                return True
            # A load outlives the callers who gave up, but then it holds up no busy pod.
            if not pod.waiters and any(victim.leases for victim in victims):
                return False
            self.mark_for_eviction(victims)
            idle = [victim for victim in victims if not victim.leases]
            for victim in idle:
                victim.stop(reloading=victim is pod)
            if not idle:
                await self._changed.wait()
