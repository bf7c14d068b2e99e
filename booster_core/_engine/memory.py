"""What a model will take before a worker has said, and how much is left for it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import psutil

from .._contracts.engine import ModelFit
from .._contracts.settings import ModelSettings
from .._fit.fit import Fit
from .._fit.sizing import useful_tokens
from .._hardware.machine import Gpu
from .._machine import free_memory_bytes
from .._models.model_file import ModelFile
from .._plugins.backends import refusal, survey
from .._plugins.registry import Plugins


def expect(
    plugins: Plugins,
    file: ModelFile,
    settings: ModelSettings,
    context: int,
    budget_bytes: int | None,
    gpus: Sequence[Gpu],
    *,
    images: bool = False,
) -> Fit | None:
    """The least useful load, with the backend that needs the most. None if none takes it.

    If that is past the budget, it is any smaller load that keeps within it.
    """
    useful = settings
    if file.task == "generate":
        tokens = max(useful_tokens(settings, file.trained_context or 1), context)
        useful = settings.model_copy(update={"cache_tokens": tokens})
    found = survey(plugins, file, useful, 1 << 60, assumed_gpus=gpus)
    fits = (candidate.fit for candidate in found.choices(images=images))
    fit = max(fits, key=lambda fit: fit.least_main_bytes, default=None)
    if fit and budget_bytes is not None and fit.least_main_bytes > budget_bytes:
        found = survey(plugins, file, settings, budget_bytes, context, assumed_gpus=gpus)
        return next((each.fit for each in found.choices(images=images) if each.fit.fits), fit)
    return fit


def judge(
    plugins: Plugins,
    file: ModelFile,
    settings: ModelSettings,
    budget_bytes: int | None,
    gpus: Sequence[Gpu],
    room_bytes: int,
) -> ModelFit:
    if not (fit := expect(plugins, file, settings, 0, budget_bytes, gpus)):
        refusals = survey(plugins, file, settings, room_bytes, assumed_gpus=gpus).refusals
        return ModelFit(fits=False, problem=str(refusal(plugins, file, refusals)))
    return ModelFit(
        fits=fit.fits and fit.least_main_bytes <= room_bytes,
        needs_bytes=fit.least_main_bytes,
        room_bytes=max(room_bytes, 0),
        layers=len(fit.owners),
        gpu_layers=fit.gpu_layers,
        problem=fit.problem,
    )


def gpus_left(gpus: Sequence[Gpu], held_bytes: int) -> list[Gpu]:
    """Workers say only what they hold on all GPUs together, so it is spread over them."""
    return [
        replace(gpu, free_bytes=max(gpu.usable_bytes - held_bytes // len(gpus), 0))
        if held_bytes and gpu.usable_bytes
        else gpu
        for gpu in gpus
    ]


def left_bytes(budget_bytes: int | None, workers: Iterable[tuple[int, int]]) -> int:
    """`workers` are each one's process id and what it holds in main memory, by estimate."""
    free, held = free_memory_bytes(), 0
    for pid, estimate in workers:
        held += estimate
        # Mapped weights, and a cache that has not filled yet, look free to the system.
        with suppress(psutil.Error):
            memory = psutil.Process(pid).memory_info()
            free -= max(estimate - (memory.rss - getattr(memory, "shared", 0)), 0)
    return free if budget_bytes is None else min(free, budget_bytes - held)
