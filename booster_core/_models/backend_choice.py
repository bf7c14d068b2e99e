"""Plans a load: lays the model out for each backend that could run it, and puts the best first.

Everything here is pure. The facts come from `backends.survey_backends`, which runs where drivers
can be asked, and `backends.start_backend` carries the plan out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._contracts.backend_setup import Gpu
from .._contracts.errors import BoosterError
from .memory_estimate import MemoryEstimate
from .memory_plan import MemoryPlan, plan_memory, requested_gpu_layers


@dataclass(frozen=True)
class Candidate:
    """A backend that could run a model, and what it declared about it."""

    name: str
    estimate: MemoryEstimate
    gpus: Sequence[Gpu] = ()
    rank: float = 0
    text_only: str | None = None
    """If the backend would leave out the model's projector, its own words for that."""


@dataclass(frozen=True)
class Survey:
    """What the installed backends say of a model before any has loaded it."""

    candidates: list[Candidate]
    refusals: dict[str, BoosterError] = field(default_factory=dict)
    """Why the other backends that read its file format decline it."""


@dataclass(frozen=True)
class BackendPlan:
    """A candidate, and how it would use the memory."""

    candidate: Candidate
    memory: MemoryPlan

    @property
    def name(self) -> str:
        return self.candidate.name


@dataclass(frozen=True)
class LoadPlan:
    """The backends to try for a model, best first. A later one is a fallback for the earlier."""

    backends: list[BackendPlan]
    refusals: dict[str, BoosterError]
    """Why the other backends are not among them."""
    least_context: int = 0


def plan_load(
    survey: Survey,
    free_bytes: int,
    *,
    least_context: int = 0,
    images: bool = False,
    may_page: bool = True,
) -> LoadPlan:
    """`free_bytes` is the main memory for the whole worker process.

    With `images`, backends that take only text are left out, unless there are no others.
    """
    candidates, refusals = survey.candidates, dict(survey.refusals)
    if images and any(not each.text_only for each in candidates):
        refusals |= {c.name: BoosterError(c.text_only) for c in candidates if c.text_only}
        candidates = [each for each in candidates if not each.text_only]
    backends = [
        BackendPlan(
            each, plan_memory(each.estimate, free_bytes, each.gpus, least_context, may_page)
        )
        for each in candidates
    ]
    return LoadPlan(sorted(backends, key=_drawbacks), refusals, least_context)


def _drawbacks(plan: BackendPlan) -> tuple[float, ...]:
    """What speaks against a backend, the gravest first."""
    candidate, memory = plan.candidate, plan.memory
    return (
        memory.problem is not None,
        bool(candidate.estimate.costs.lacks),
        memory.pages,
        memory.gpu_layers == 0,
        -candidate.rank,
        bool(candidate.text_only),
    )


def image_backend(chosen: BackendPlan, backends: Sequence[BackendPlan]) -> BackendPlan | None:
    """The backend that the model moves to for an image, if the chosen one takes only text."""
    if not chosen.candidate.text_only:
        return None
    return next((each for each in backends if not each.candidate.text_only), None)


def explain_choice(
    chosen: BackendPlan, others: Sequence[BackendPlan], refusals: Mapping[str, BoosterError]
) -> str:
    """One line for people: why this backend and not the `others`, and why these layers on GPUs."""
    reasons = [_why_this_backend(chosen, others, refusals), *_why_these_layers(chosen.memory)]
    for_images = image_backend(chosen, others)
    if for_images and not for_images.memory.problem:
        reasons.append(f"the model moves to {for_images.name} when the first image arrives")
    elif chosen.candidate.text_only:
        reasons.append(chosen.candidate.text_only)
    return "; ".join(reasons)


def _why_this_backend(
    chosen: BackendPlan, others: Sequence[BackendPlan], refusals: Mapping[str, BoosterError]
) -> str:
    if chosen.candidate.estimate.settings.backend:
        return "it was named"
    if chosen.memory.problem:
        return "no backend has room for it"
    causes = {name: error.cause for name, error in refusals.items()}
    for other in others:
        if other.memory.problem:
            causes[other.name] = other.memory.problem.cause
        elif other.candidate.estimate.costs.lacks:
            causes[other.name] = other.candidate.estimate.costs.lacks
    if causes:
        return "not " + " or ".join(f"{name} ({cause})" for name, cause in causes.items())
    if not others:
        return "it is the only backend installed for it"
    second = others[0]
    if second.memory.pages and not chosen.memory.pages:
        return f"{second.name} would not fit in memory"
    if chosen.memory.gpu_layers and not second.memory.gpu_layers:
        return f"{second.name} would not use the GPU"
    if chosen.candidate.rank == second.candidate.rank:
        return "it is the first by name"
    return f"it is usually quicker than {second.name} on such hardware"


def _why_these_layers(plan: MemoryPlan) -> list[str]:
    count, reasons = len(plan.devices), []
    if plan.gpus and requested_gpu_layers(plan.estimate) is not None:
        doubt = "" if plan.gpus_hold(plan.cache_tokens) else ", though they seem too large"
        reasons.append(f"{plan.gpu_layers} of {count} layers are on GPUs, as asked{doubt}")
    elif plan.gpus:
        some = f"all {count}" if plan.gpu_layers == count else f"{plan.gpu_layers} of {count}"
        cache = f"a cache of {plan.cache_tokens} tokens"
        reasons.append(f"{some} layers fit in GPU memory with {cache}")
    if plan.pages:
        reasons.append("it is larger than free memory, so it runs from disk, very slowly")
    return reasons
