"""What `booster fit` says, as plain data. It is a pure function of a survey and a machine."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from booster_core import ModelFile
from booster_core._models.backends import (
    BackendPlan,
    Survey,
    explain_choice,
    image_backend,
    plan_load,
    rivals,
    with_speeds,
)
from booster_core._models.memory_estimate import MemoryEstimate
from booster_core._models.memory_plan import MemoryPlan, plan_memory
from booster_core._models.speed import Speed

from .adviser import gpu_advice
from .machine import Machine


def report(
    file: ModelFile,
    estimate: MemoryEstimate,
    machine: Machine,
    survey: Survey,
    advice: str | None = None,
    recall: Callable[[BackendPlan], Speed | None] = lambda _: None,
) -> dict[str, Any]:
    """`serve` is what the installed backends would do, and `possible` what needs an install first.

    `images` is the backend that the model would move to for an image, if it would move. `estimate`
    is for the backend that would be installed, and `advice` says how to get that backend.
    `recall` gives a speed that an earlier load has measured.
    """
    serve = images = possible = None
    plan = plan_load(survey, machine.free_bytes)
    speeds = {each.name: speed for each in rivals(plan) if (speed := recall(each))}
    backends = with_speeds(plan, speeds).backends
    chosen = backends[0] if backends else None
    if chosen:
        unmeasured = [] if chosen.speed else rivals(plan)[1:]
        reason = explain_choice(chosen, backends[1:], survey.refusals, unmeasured)
        serve = {"backend": chosen.name, "reason": reason, **_describe(chosen.memory)}
        if for_images := image_backend(chosen, backends):
            images = {"backend": for_images.name, **_describe(for_images.memory)}
    gpus = machine.useful_gpus if file.format == "gguf" else []
    best = plan_memory(estimate, machine.free_bytes, gpus)
    if best.gpu_layers and not (chosen and chosen.memory.gpus):
        possible = {"needs": gpu_advice(machine), **_describe(best)}
    elif advice and (not chosen or (chosen.memory.problem and not best.problem)):
        possible = {"needs": advice, **_describe(best)}
    refusals = {name: str(error) for name, error in survey.refusals.items()}
    return {"serve": serve, "images": images, "possible": possible, "refusals": refusals}


def _describe(plan: MemoryPlan) -> dict[str, Any]:
    devices = [
        {
            "name": "main memory" if gpu is None else plan.gpus[gpu].name,
            "shares_memory": gpu is not None and plan.gpus[gpu].shares_memory,
            **asdict(memory),
            "total_bytes": memory.total_bytes,
            "free_bytes": plan.room_bytes(gpu),
        }
        for gpu, memory in plan.peak.items()
    ]
    context_all_on_gpus = 0
    if plan.gpu_layers:
        costs = replace(plan.estimate.costs, gpu_layers=len(plan.devices))
        all_on_gpus = plan_memory(replace(plan.estimate, costs=costs), plan.free_bytes, plan.gpus)
        context_all_on_gpus = all_on_gpus.fitting_context
    return {
        "fits": plan.fits,
        "pages": plan.pages,
        "problem": str(plan.problem) if plan.problem else None,
        "layers": len(plan.devices),
        "gpu_layers": plan.gpu_layers,
        "expert_layers": plan.expert_layers,
        "gpu_expert_layers": plan.gpu_expert_layers,
        "context": min(plan.estimate.settings.context or plan.context, plan.context),
        "cache_tokens": plan.cache_tokens,
        "fitting_context": plan.fitting_context,
        "context_all_on_gpus": context_all_on_gpus,
        "devices": devices,
    }
