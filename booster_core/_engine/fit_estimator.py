"""Says whether a model fits, and what context it would get, without loading it.

The plan is made as a load makes it, but from a survey in this process. Drivers must stay out of
this process, so that survey assumes that each backend sees all GPUs, and does not rank them. Where
the choice of backend decides the context, a worker is started to rank them, once for each pod.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary

from .._contracts.backend_setup import Gpu
from .._contracts.engine import ModelFit
from .._contracts.errors import BoosterError
from .._hooks.registry import Plugins
from .._models.backends import (
    BackendPlan,
    Candidate,
    LoadPlan,
    Survey,
    no_backend_error,
    rivals,
    survey_backends,
    with_freed_memory,
    with_speeds,
)
from .._models.locate import ModelFiles
from .._models.memory_plan import MemoryPlan, useful_tokens
from .._models.speed import Speed
from .._worker.protocol import SurveyBackends
from .file_watch import FileWatch
from .memory_budget import MemoryBudget, is_cramped
from .pod import Need, Pod
from .worker_process import WorkerProcess

RecallSpeeds = Callable[[ModelFiles, Sequence[BackendPlan]], Awaitable[dict[str, Speed]]]


class FitEstimator:
    """Answers `Engine.fit`. `recall_speeds` gives what earlier loads have measured."""

    def __init__(self, plugins: Plugins, budget: MemoryBudget, recall_speeds: RecallSpeeds) -> None:
        self._plugins = plugins
        self._budget = budget
        self._recall_speeds = recall_speeds
        self._probed_gpus: list[Gpu] | None = None
        self._ranked: WeakKeyDictionary[Pod, dict[str, Candidate]] = WeakKeyDictionary()
        self._one_worker = asyncio.Lock()

    async def fit(self, pod: Pod, need: Need, files: ModelFiles, watch: FileWatch) -> ModelFit:
        """Whether the model fits with all others unloaded, and its context if it loaded now."""
        room = self._budget.room_bytes()
        gpus = await self._assumed_gpus()
        survey = await asyncio.to_thread(
            survey_backends, self._plugins, files, pod.settings, room, assumed_gpus=gpus
        )
        if not survey.candidates:
            error = no_backend_error(self._plugins, files.model, survey.refusals)
            return ModelFit(fits=False, problem=str(error))

        smallest, plan = await self._plan(pod, need, survey)
        fits = smallest.fits and smallest.required_main_bytes <= room
        if fits and not pod.loaded and _depends_on_ranks(pod, smallest, plan):
            ranked = await self._with_ranks(pod, files, watch, survey)
            smallest, plan = await self._plan(pod, need, ranked)
        plan = with_speeds(plan, await self._recall_speeds(files, rivals(plan)))
        longest = plan.backends[0].memory.context
        return ModelFit(
            fits=fits,
            context=min(pod.settings.context or longest, longest) if fits else 0,
            needs_bytes=smallest.required_main_bytes,
            room_bytes=max(room, 0),
            layers=len(smallest.devices),
            gpu_layers=smallest.gpu_layers,
            expert_layers=smallest.expert_layers,
            gpu_expert_layers=smallest.gpu_expert_layers,
            problem=str(smallest.problem) if smallest.problem else None,
        )

    async def _assumed_gpus(self) -> list[Gpu]:
        if self._probed_gpus is None:
            gpus = await asyncio.to_thread(self._plugins.adviser.useful_gpus)
            self._probed_gpus = with_freed_memory(gpus, self._budget.held_gpu_bytes())
        return self._probed_gpus

    async def _plan(self, pod: Pod, need: Need, survey: Survey) -> tuple[MemoryPlan, LoadPlan]:
        """The model's smallest load if it were alone, and its plan once others made room for it."""
        budget = self._budget
        alone = await asyncio.to_thread(budget.smallest_load, survey, need)
        if alone.gpu_layers:
            beside_others = budget.beside_others(survey, pod)
            shared = await asyncio.to_thread(budget.smallest_load, beside_others, need)
            if not is_cramped(shared, alone):  # or the others would have to leave the GPUs
                survey = beside_others
        victims = budget.victims(pod, alone.required_main_bytes, None)
        return alone, await budget.plan(pod, need, survey, alone, evicted=victims)

    async def _with_ranks(
        self, pod: Pod, files: ModelFiles, watch: FileWatch, survey: Survey
    ) -> Survey:
        """The survey with the ranks that a worker finds, or as it was if the worker fails."""
        async with self._one_worker:
            if pod not in self._ranked:
                with suppress(BoosterError):
                    real = await self._survey_in_worker(pod, files, watch)
                    self._ranked[pod] = {each.name: each for each in real.candidates}
        candidates = []
        for assumed in survey.candidates:
            ranked = self._ranked.get(pod, {}).get(assumed.name, assumed)
            candidates.append(replace(assumed, rank=ranked.rank, cpu_rank=ranked.cpu_rank))
        return replace(survey, candidates=candidates)

    async def _survey_in_worker(self, pod: Pod, files: ModelFiles, watch: FileWatch) -> Survey:
        room, on_gpus = self._budget.room_bytes(), self._budget.held_gpu_bytes()
        worker = await WorkerProcess.spawn(
            pod.model_name, watch, shares_cores=False, hang_s=pod.settings.hang_s
        )
        try:
            survey: Survey = await worker.ask(SurveyBackends(files, pod.settings, room, on_gpus))
            return survey
        finally:
            await worker.close()


def _depends_on_ranks(pod: Pod, smallest: MemoryPlan, plan: LoadPlan) -> bool:
    """Whether the order of the backends could change the context.

    It can if their plans differ. It also can if memory is too tight for a useful KV cache, since
    the first backend's smallest load then sets the memory that every backend is planned with.
    """
    outcomes = {(each.memory.context, each.memory.fits) for each in plan.backends}
    useful = useful_tokens(pod.settings, smallest.estimate.longest_context)
    is_tight = smallest.cache_tokens < useful
    generates = smallest.estimate.model.generates
    return len(outcomes) > 1 or (len(plan.backends) > 1 and generates and is_tight)
