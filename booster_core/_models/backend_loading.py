"""Carries out a LoadPlan: loads a model into this process, with the first backend that works."""

import gc
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

from .._contracts.backend import Backend
from .._contracts.embedding import Encoder
from .._contracts.errors import BoosterError, InvalidModel
from .._contracts.model_file import ModelFile
from .._contracts.settings import ModelSettings
from .._hooks.registry import Plugins
from .._system.resources import free_memory_bytes
from .backends import (
    BackendPlan,
    LoadPlan,
    as_refusal,
    explain_choice,
    image_backend,
    make_setup,
    no_backend_error,
    plan_load,
    survey_backends,
)
from .locate import ModelFiles, find_model
from .memory_estimate import PYTHON_BYTES
from .memory_plan import MemoryPlan

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunningBackend:
    """A backend that has loaded a model."""

    name: str
    backend: Backend | Encoder
    memory: MemoryPlan
    reason: str
    """Why it was chosen, for people."""
    image_backend: str
    """The backend to try for an image, if this one takes none."""


def start_backend(
    plugins: Plugins, files: ModelFiles, plan: LoadPlan, *, shares_cores: bool = False
) -> RunningBackend:
    """Load the model with the first backend of the plan that manages to."""
    file, refusals = files.model, dict(plan.refusals)
    failed = []
    for at, chosen in enumerate(plan.backends):
        try:
            backend = load_planned(plugins, files, chosen, plan.least_context, shares_cores)
        except Exception as error:
            refusals[chosen.name] = as_refusal(chosen.name, error)
            if not isinstance(error, InvalidModel):  # declining a model needs no warning
                failed.append(chosen.name)
        else:
            for name in failed:
                logger.warning("falling back from %s to %s: %s", name, chosen.name, refusals[name])
            for_images = image_backend(chosen, plan.backends)
            _warn_if_text_only(plugins, file, chosen, for_images, refusals)
            return RunningBackend(
                chosen.name,
                backend,
                replace(chosen.memory, cache_tokens=backend.limits.cache_tokens),
                explain_choice(chosen, plan.backends[at + 1 :], refusals),
                for_images.name if for_images else "",
            )
        gc.collect()  # the backend that failed may hold a whole model
    raise no_backend_error(plugins, file, refusals)


def load_planned(
    plugins: Plugins, files: ModelFiles, chosen: BackendPlan, least_context: int, shares_cores: bool
) -> Backend | Encoder:
    """Load the model with one backend, and raise whatever that raises."""
    offer, memory = plugins.get("backend", chosen.name), chosen.memory
    setup = replace(
        make_setup(offer, files, memory.estimate.settings, memory.free_bytes, shares_cores),
        costs=memory.estimate.costs,
        gpus=memory.gpus,
        least_context=least_context,
        plan=memory,
    )
    backend: Backend | Encoder = offer.factory(setup)
    if isinstance(backend, Encoder) == (files.model.task == "generate"):
        raise InvalidModel(f"{chosen.name} cannot {files.model.task} with this model")
    return backend


def load_here(plugins: Plugins, files: ModelFiles, settings: ModelSettings) -> RunningBackend:
    """Survey, plan and load in this process, with all the memory that is free."""
    free_bytes = free_memory_bytes() + PYTHON_BYTES
    survey = survey_backends(plugins, files, settings, free_bytes)
    plan = plan_load(survey, free_bytes, images=settings.projector is not None)
    return start_backend(plugins, files, plan)


def load_backend(settings: ModelSettings, *, plugins: Plugins | None = None) -> Backend:
    """Load a model into this process, for work on tokens and logits that no Engine offers.

    It stays until the process ends, and a fault in native code ends the process. It cannot move
    to another backend, so one that takes images is chosen if the settings name a projector.
    """
    plugins = plugins or Plugins()
    name, files, settings = find_model(settings, plugins)
    if files.model.task != "generate":
        problem = f"{name} is made to {files.model.task}, and has no logits"
        raise InvalidModel(problem, fix="name another model")
    backend = load_here(plugins, files, settings).backend
    assert isinstance(backend, Backend)
    return backend


def _warn_if_text_only(
    plugins: Plugins,
    file: ModelFile,
    chosen: BackendPlan,
    for_images: BackendPlan | None,
    refusals: Mapping[str, BoosterError],
) -> None:
    """Warn if the model has a projector that no backend will use."""
    if not chosen.candidate.text_only or (for_images and for_images.name not in refusals):
        return
    if for_images:
        advice = str(refusals[for_images.name])
    else:
        install = plugins.adviser.for_model(file, plugins.offers("backend"))
        advice = install or "for images, leave the backend and its options to Booster"
    logger.warning("%s runs only text, as %s; %s", chosen.name, chosen.candidate.text_only, advice)
