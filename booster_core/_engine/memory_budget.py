"""The memory that all pods share: what is left, what a load needs of it, and whom to evict."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import psutil

from .._contracts.backend_setup import Gpu
from .._contracts.errors import InvalidSettings
from .._models.backends import Candidate, LoadPlan, Survey, plan_load
from .._models.memory_plan import MemoryPlan, useful_tokens
from .._system.resources import free_memory_bytes
from .pod import Need, Pod
from .worker_process import WorkerProcess

_ENDLESS_BYTES = 1 << 60


class MemoryBudget:
    """Counts the pods' memory estimates against the system's free memory and `--memory-mb`.

    Some methods take the new `worker` of a load. What it holds so far is a part of the load's own
    estimate, and so counts as free.
    """

    def __init__(self, pods: Collection[Pod], limit_bytes: int | None) -> None:
        self.limit_bytes = limit_bytes
        self._pods = pods

    def others(self, pod: Pod) -> list[Pod]:
        """The other pods that are loaded."""
        return [other for other in self._pods if other.loaded and other is not pod]

    def system_free_bytes(self, worker: WorkerProcess | None = None) -> int:
        return free_memory_bytes() + (_private_bytes(worker) if worker else 0)

    def left_bytes(self, worker: WorkerProcess | None = None) -> int:
        """The main memory that is left once the loaded models have taken all that they may."""
        free, held = self.system_free_bytes(worker), 0
        for pod in self._pods:
            for loaded_worker, estimate in pod.workers.items():
                held += estimate
                # Mapped weights, and a KV cache that has not filled yet, look free to the system.
                free -= max(estimate - _private_bytes(loaded_worker), 0)
        return free if self.limit_bytes is None else min(free, self.limit_bytes - held)

    def room_bytes(self) -> int:
        """The main memory that there would be with every model unloaded."""
        return self.left_bytes() + sum(pod.main_bytes for pod in self._pods)

    def held_gpu_bytes(self, but: Pod | None = None) -> int:
        return sum(pod.loaded.gpu_bytes for pod in self._pods if pod.loaded and pod is not but)

    def beside_others(self, survey: Survey, pod: Pod) -> Survey:
        """The survey with the other pods' memory taken off its GPUs, evenly."""
        held = self.held_gpu_bytes(but=pod)

        def reduced(gpu: Gpu, count: int) -> Gpu:
            if not held or not gpu.usable_bytes:
                return gpu
            return replace(gpu, free_bytes=max(gpu.usable_bytes - held // count, 0))

        candidates = [
            replace(each, gpus=[reduced(gpu, len(each.gpus)) for gpu in each.gpus])
            for each in survey.candidates
        ]
        return replace(survey, candidates=candidates)

    def smallest_load(self, survey: Survey, need: Need) -> MemoryPlan:
        """The memory for the smallest useful KV cache, on the backend that needs the most.

        So a fallback has room too, unless only the first choice uses a GPU. If that memory is past
        `--memory-mb`, a smaller KV cache or a leaner backend will do.
        """
        useful = Survey([_with_useful_cache(each, need.context) for each in survey.candidates])
        roomy = plan_load(useful, _ENDLESS_BYTES, images=need.images)
        plans = [each.memory for each in roomy.backends]
        alike = [plan for plan in plans if bool(plan.gpu_layers) == bool(plans[0].gpu_layers)]
        largest = max(alike, key=lambda plan: plan.required_main_bytes)
        if self.limit_bytes is None or largest.required_main_bytes <= self.limit_bytes:
            return largest
        tight = plan_load(survey, self.limit_bytes, least_context=need.context, images=need.images)
        return next((each.memory for each in tight.backends if each.memory.fits), largest)

    def check(self, pod: Pod, smallest: MemoryPlan, need: Need) -> None:
        """Raise InvalidSettings if no eviction could make room for the load."""
        needed, model = smallest.required_main_bytes, smallest.estimate.model
        if self.limit_bytes is not None and needed > self.limit_bytes:
            raise InvalidSettings(
                f"{pod.model_name} needs about {needed >> 20} MB, and models may take "
                f"{self.limit_bytes >> 20} MB; raise --memory-mb, or lower the context"
            )
        # Weights can be paged in from their file, but a KV cache cannot. So a request whose context
        # can never fit is refused before it has emptied the server.
        room = self.room_bytes()
        weight_bytes = model.input_bytes + sum(layer.weight_bytes for layer in model.layers)
        is_unusual = need.context > useful_tokens(pod.settings, model.trained_context)
        if is_unusual and needed - weight_bytes > room:
            raise InvalidSettings(
                f"a context of {need.context} tokens needs about {needed >> 20} MB for "
                f"{pod.model_name}, and only {max(room, 0) >> 20} MB can be freed; "
                "ask for a smaller one"
            )

    def victims(self, pod: Pod, needed_bytes: int, worker: WorkerProcess | None) -> list[Pod]:
        """The pods to evict for a load: the pod itself, then idle pods, then busy ones."""
        missing = needed_bytes - self.left_bytes(worker) - pod.main_bytes
        victims = []
        for other in sorted(self.others(pod), key=lambda each: (bool(each.leases), each.last_used)):
            if missing > 0 and other.main_bytes:
                victims.append(other)
                missing -= other.main_bytes
        for victim in victims[::-1]:  # a large victim may make a smaller one unnecessary
            if missing + victim.main_bytes <= 0:
                victims.remove(victim)
                missing += victim.main_bytes
        return [pod, *victims] if pod.loaded else victims

    async def plan(
        self,
        pod: Pod,
        need: Need,
        survey: Survey,
        smallest: MemoryPlan,
        *,
        worker: WorkerProcess | None = None,
        beside_old_worker: bool = False,
        evicted: Collection[Pod] = (),
    ) -> LoadPlan:
        """Plan a load once room has been made for it, or as if the pods `evicted` had gone."""
        freed_bytes = sum(each.main_bytes for each in evicted)
        spare_bytes = self.left_bytes(worker) + freed_bytes - smallest.required_main_bytes
        free_bytes = self.system_free_bytes(worker) + freed_bytes
        others_stay = any(other not in evicted for other in self.others(pod))
        may_page = True
        if beside_old_worker or others_stay or self.limit_bytes is not None:
            # Half of the memory that this model does not need is kept for the next model.
            free_bytes = min(free_bytes, smallest.required_main_bytes + max(spare_bytes // 2, 0))
            may_page = spare_bytes < 0  # or a larger fallback would take more than this share
        least_context = need.context
        if spare_bytes >= 0 and not smallest.gpu_layers:  # room was made for a cache of this size
            useful = useful_tokens(pod.settings, smallest.estimate.longest_context)
            least_context = max(least_context, min(useful, smallest.cache_tokens))
        return await asyncio.to_thread(
            plan_load,
            survey,
            free_bytes,
            least_context=least_context,
            images=need.images,
            may_page=may_page,
        )


def is_cramped(shared: MemoryPlan, alone: MemoryPlan) -> bool:
    """Whether a model gets less of the GPUs beside the other models than it would alone."""
    has_fewer_layers = shared.gpu_layers < alone.gpu_layers
    has_fewer_experts = shared.gpu_expert_layers < alone.gpu_expert_layers
    return has_fewer_layers or has_fewer_experts or (alone.fits and not shared.fits)


def _with_useful_cache(candidate: Candidate, context: int) -> Candidate:
    estimate = candidate.estimate
    if not estimate.model.generates:
        return candidate
    tokens = max(useful_tokens(estimate.settings, estimate.longest_context), context)
    settings = estimate.settings.model_copy(update={"cache_tokens": tokens})
    return replace(candidate, estimate=replace(estimate, settings=settings))


def _private_bytes(worker: WorkerProcess) -> int:
    with suppress(psutil.Error):
        memory = psutil.Process(worker.pid).memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))
    return 0
