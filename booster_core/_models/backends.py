"""Chooses a backend for a model.

`survey_backends` asks each backend plugin what the model would cost, and runs where drivers can be
asked. `plan_load` is pure: it lays the model out for each backend, and puts the best first.
Where that leaves several `rivals` on a GPU, `with_speeds` orders them by a measurement.
"""

import logging
import math
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._contracts.backend import Limits
from .._contracts.backend_setup import BackendSetup, Gpu, Layout
from .._contracts.errors import BoosterError, InvalidModel, InvalidSettings
from .._contracts.model_file import ModelFile
from .._contracts.settings import ModelSettings
from .._hooks.registry import Offer, Plugins
from .._system.home import home
from .._system.resources import usable_cores
from .locate import ModelFiles
from .memory_estimate import PYTHON_BYTES, MemoryEstimate, read_sizes
from .memory_plan import MemoryPlan, plan_memory, requested_gpu_layers, too_large
from .projectors import doubt_about
from .speed import Speed

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    """A backend that could run a model, and what it declared about it."""

    name: str
    estimate: MemoryEstimate
    gpus: Sequence[Gpu] = ()
    rank: float = 0
    text_only: str | None = None
    """If the backend would leave out the model's projector, its own words for that."""
    cpu_rank: float | None = None
    """If it has GPUs, its rank for a load that gets none of them."""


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
    speed: Speed | None = None
    """None unless it has rivals, and was measured."""

    @property
    def name(self) -> str:
        return self.candidate.name

    @property
    def rank(self) -> float:
        if self.memory.gpu_layers or self.candidate.cpu_rank is None:
            return self.candidate.rank
        return self.candidate.cpu_rank


@dataclass(frozen=True)
class LoadPlan:
    """The backends to try for a model, best first. A later one is a fallback for the earlier."""

    backends: list[BackendPlan]
    refusals: dict[str, BoosterError]
    """Why the other backends are not among them."""
    least_context: int = 0


@dataclass(frozen=True, kw_only=True)
class PlannedSetup(BackendSetup):
    """The BackendSetup that backends get."""

    plan: MemoryPlan | None = None
    """None during the survey, when the load is not planned yet."""

    @property
    def layout(self) -> Layout:
        plan = self._plan()
        return Layout(
            owners=plan.devices,
            pages=plan.pages,
            token_bytes=plan.estimate.token_bytes,
            spare_bytes=plan.spare_bytes,
            cpu_expert_layers=plan.cpu_expert_layers,
        )

    def plan_cache(self, *, most_tokens: int | None = None) -> Limits:
        plan = self._plan()
        if plan.problem:
            raise InvalidSettings(plan.problem.cause, fix=plan.problem.fix)
        if most_tokens is not None and most_tokens < plan.cache_tokens:
            if most_tokens < plan.required_tokens:
                raise too_large(plan, most_tokens)
            plan = replace(plan, cache_tokens=most_tokens)
        return Limits(
            context=plan.context,
            cache_tokens=plan.cache_tokens,
            sequences=self.settings.sequences,
            batch_tokens=min(self.settings.batch_tokens, plan.cache_tokens),
        )

    def _plan(self) -> MemoryPlan:
        """A backend's `rank` may ask before there is a plan, and sees what free memory allows."""
        if self.plan:
            return self.plan
        files = ModelFiles(self.file, self.adapter_files, self.projector_file)
        sizes = read_sizes(files, self.settings, self.costs.weight_bytes)
        estimate = MemoryEstimate(sizes, self.costs, self.settings)
        return plan_memory(estimate, self.free_bytes + PYTHON_BYTES, self.gpus, self.least_context)


def possible_backends(
    plugins: Plugins, name: str | None, options: Mapping[str, object]
) -> list[Offer]:
    """The backend named, or else all that take these options. Raises InvalidSettings if none."""
    installed = plugins.offers("backend")
    possible, refusals = [], []
    for offer in [plugins.get("backend", name)] if name else installed.values():
        try:
            offer.parse_options(options)
            possible.append(offer)
        except InvalidSettings as error:
            refusals.append(str(error))
    if refusals and not possible:
        if not name and (advice := plugins.adviser.for_backend_options(installed)):
            refusals.append(_capitalised(advice))
        raise InvalidSettings(". ".join(refusals))
    return possible


def survey_backends(
    plugins: Plugins,
    files: ModelFiles,
    settings: ModelSettings,
    free_bytes: int,
    *,
    held_gpu_bytes: int = 0,
    shares_cores: bool = False,
    assumed_gpus: Sequence[Gpu] | None = None,
) -> Survey:
    """Ask each backend for its costs, its GPUs and its rank.

    Listing GPUs loads drivers, so it belongs in a worker. With `assumed_gpus`, none is loaded.
    `held_gpu_bytes` is what other models hold that could be unloaded, and counts as free.
    """
    file = files.model
    if file.problem:
        return Survey([])
    possible = possible_backends(plugins, settings.backend, settings.backend_options)
    offers = possible if settings.backend else plugins.offers("backend").values()
    survey = Survey([])
    for offer in offers:
        try:
            if not _reads(offer, file):
                if not settings.backend:
                    continue
                formats = " and ".join(offer.formats).upper() or "single files"
                raise InvalidModel(f"{offer.name} reads only {formats}, not {file.format.upper()}")
            if offer not in possible:
                options = ", ".join(settings.backend_options)
                raise InvalidSettings(f"it does not take {options} as given")
            setup = make_setup(offer, files, settings, free_bytes, shares_cores)
            setup, text_only = _with_costs(offer, setup)
            if offer.gpus:
                gpus = assumed_gpus
                if gpus is None:
                    gpus = with_freed_memory(offer.gpus(setup), held_gpu_bytes)
                setup = replace(setup, gpus=gpus)
            needs_rank = assumed_gpus is None and len(possible) > 1
            rank = _rank(offer, setup) if needs_rank else 0
            cpu_rank = _rank(offer, replace(setup, gpus=())) if needs_rank and setup.gpus else None
            loaded_files = replace(files, projector=setup.projector_file)
            sizes = read_sizes(loaded_files, settings, setup.costs.weight_bytes)
            estimate = MemoryEstimate(sizes, setup.costs, setup.settings)
            candidate = Candidate(offer.name, estimate, setup.gpus, rank, text_only, cpu_rank)
            pickle.dumps(candidate)  # what cannot be sent to the Engine fails only its own backend
            survey.candidates.append(candidate)
        except Exception as error:
            survey.refusals[offer.name] = as_refusal(offer.name, error)
    return survey


def _reads(offer: Offer, file: ModelFile) -> bool:
    """A backend that names no formats is offered every single file, but never a folder."""
    if offer.formats:
        return file.format in offer.formats
    return not file.path.is_dir()


def with_freed_memory(gpus: Sequence[Gpu], freed_bytes: int) -> list[Gpu]:
    """Workers say only what they hold on all GPUs together, so it is spread over them evenly."""
    share = freed_bytes // max(len(gpus), 1)
    return [
        gpu if gpu.free_bytes is None else replace(gpu, free_bytes=gpu.free_bytes + share)
        for gpu in gpus
    ]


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
    backends = []
    for each in candidates:
        memory = plan_memory(each.estimate, free_bytes, each.gpus, least_context, may_page)
        backends.append(BackendPlan(each, memory))
    backends.sort(key=lambda each: (_drawbacks(each), -each.rank, bool(each.candidate.text_only)))
    return LoadPlan(backends, refusals, least_context)


def _drawbacks(plan: BackendPlan) -> tuple[bool, ...]:
    """What speaks against a backend besides its speed, the gravest first."""
    candidate, memory = plan.candidate, plan.memory
    return (
        memory.problem is not None,
        bool(candidate.estimate.costs.lacks),
        memory.pages,
        memory.gpu_layers == 0,
    )


def rivals(plan: LoadPlan) -> list[BackendPlan]:
    """The first backends, if several would generate on a GPU and only speed tells them apart."""
    tied = [each for each in plan.backends if _drawbacks(each) == _drawbacks(plan.backends[0])]
    if len(tied) < 2:
        return []
    memory = tied[0].memory
    runs_on_gpu = memory.gpu_layers and not memory.problem and not memory.pages
    return tied if runs_on_gpu and memory.estimate.model.generates else []


def with_speeds(plan: LoadPlan, speeds: Mapping[str, Speed]) -> LoadPlan:
    """The plan with its rivals in the order of their speed, if all of them have been measured."""
    tied = rivals(plan)
    if any(each.name not in speeds for each in tied):
        return plan
    measured = [replace(each, speed=speeds[each.name]) for each in tied]
    measured.sort(key=lambda each: speeds[each.name].request_s)
    return replace(plan, backends=measured + plan.backends[len(tied) :])


def image_backend(chosen: BackendPlan, backends: Sequence[BackendPlan]) -> BackendPlan | None:
    """The backend that the model moves to for an image, if the chosen one takes only text."""
    if not chosen.candidate.text_only:
        return None
    return next((each for each in backends if not each.candidate.text_only), None)


def explain_choice(
    chosen: BackendPlan,
    others: Sequence[BackendPlan],
    refusals: Mapping[str, BoosterError],
    unmeasured: Sequence[BackendPlan] = (),
) -> str:
    """One line for people: why this backend and not the `others`, and why these layers on GPUs."""
    reasons = [_why_this_backend(chosen, others, refusals), *_why_these_layers(chosen.memory)]
    if unmeasured:  # rivals that may still win
        names = " or ".join(each.name for each in unmeasured)
        reasons[0] = f"it or {names}, whichever the first load measures as quicker"
    if chosen.candidate.estimate.costs.head_bytes and not chosen.memory.estimate.costs.head_bytes:
        reasons.append("there is no room for its MTP head")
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
        elif other.speed and other.speed.problem:
            causes[other.name] = f"it failed when it was measured: {other.speed.problem}"
    slower = [each for each in others if each.speed and not each.speed.problem]
    if chosen.speed and slower:
        figures = " and ".join(f"{each.speed} on {each.name}" for each in slower)
        return f"it was measured: a typical request takes {chosen.speed}, against {figures}"
    if causes:
        return "not " + " or ".join(f"{name} ({cause})" for name, cause in causes.items())
    if not others:
        return "it is the only backend installed for it"
    second = others[0]
    if second.memory.pages and not chosen.memory.pages:
        return f"{second.name} would not fit in memory"
    if chosen.memory.gpu_layers and not second.memory.gpu_layers:
        return f"{second.name} would not use the GPU"
    if chosen.rank == second.rank:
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
    if plan.cpu_expert_layers:
        on_cpu = f"{plan.expert_layers - plan.gpu_expert_layers} of {plan.expert_layers} layers"
        reasons[-1] += f", but the experts of {on_cpu} stay in main memory"
    if plan.pages:
        reasons.append("it is larger than free memory, so it runs from disk, very slowly")
    return reasons


def no_backend_error(
    plugins: Plugins, file: ModelFile, refusals: Mapping[str, BoosterError]
) -> BoosterError:
    """The error for a model that every backend has declined, with each one's cause."""
    if file.problem:  # installing another backend would not help
        return InvalidModel(file.problem)
    sentences = list(dict.fromkeys(map(str, refusals.values())))
    if len(sentences) > 1:
        sentences = ["no backend can run it", *(f"With {n}: {e}" for n, e in refusals.items())]
    if advice := plugins.adviser.for_model(file, plugins.offers("backend")):
        sentences += [_capitalised(advice) if sentences else advice, *plugins.gaps()]
    errors = list(refusals.values())
    kind = InvalidModel if errors and isinstance(errors[-1], InvalidModel) else InvalidSettings
    return kind(". ".join(sentences) or f"no installed backend reads {file.format.upper()} files")


def make_setup(
    offer: Offer, files: ModelFiles, settings: ModelSettings, free_bytes: int, shares_cores: bool
) -> PlannedSetup:
    return PlannedSetup(
        file=files.model,
        projector_file=files.projector if settings.projector else None,
        head_file=files.head if settings.mtp_head else None,
        adapter_files=files.adapters,
        settings=settings,
        options=offer.parse_options(settings.backend_options),
        threads=settings.threads or usable_cores(),
        shares_cores=shares_cores,
        free_bytes=max(free_bytes - PYTHON_BYTES, 0),
        cache_folder=home() / "cache",
    )


def _with_costs(offer: Offer, setup: PlannedSetup) -> tuple[PlannedSetup, str | None]:
    """The setup with the backend's costs, and what the backend says if it takes only text."""
    if not offer.costs:
        return setup, None
    setup = replace(setup, costs=offer.costs(setup))
    lacks, projector = setup.costs.lacks, setup.projector_file
    if not lacks or not projector:
        return setup, None
    settings = setup.settings.model_copy(update={"projector": None})
    for_text = replace(setup, settings=settings, projector_file=None)
    costs = offer.costs(for_text)
    if doubt := doubt_about(projector, setup.file):
        # A backend that takes images then goes first, so that a wrong file shows at the start.
        costs = replace(costs, lacks=f"{lacks}, and {doubt}")
    return replace(for_text, costs=costs), lacks


def _rank(offer: Offer, setup: BackendSetup) -> float:
    try:
        return offer.rank(setup) if offer.rank else 0
    except Exception as error:
        logger.warning("the backend %s is tried last: %s", offer.name, error)
        return -math.inf


def as_refusal(name: str, error: Exception) -> BoosterError:
    """A copy of a backend's error without the traceback, which would keep a whole model alive."""
    is_bug = not isinstance(error, BoosterError)
    logger.debug("%s does not run it: %s", name, error, exc_info=is_bug)
    if isinstance(error, InvalidModel | InvalidSettings):
        kind = InvalidModel if isinstance(error, InvalidModel) else InvalidSettings
        return kind(str(error.cause), fix=error.fix)
    return InvalidModel(f"it could not be loaded by {name}: {error!r}")


def _capitalised(clause: str) -> str:
    return clause[0].upper() + clause[1:]
