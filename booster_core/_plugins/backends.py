"""Chooses a backend and loads a model with it."""

import gc
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._contracts.backend import Backend, BackendSetup, Encoder
from .._contracts.settings import ModelSettings, extra_files
from .._engine.presets import with_stored
from .._errors import BoosterError, InvalidModel, InvalidSettings
from .._fit.choice import (
    INSTALLABLE,
    Candidate,
    for_images,
    in_order,
    install_advice,
    relevant,
    why,
)
from .._fit.fit import Fit
from .._fit.tally import PYTHON_BYTES
from .._hardware.machine import Gpu
from .._machine import free_memory_bytes, usable_cores
from .._models.header import read_header
from .._models.locate import locate, names_file
from .._models.model_file import ModelFile
from .._models.projectors import doubt_about
from .._models.store import Store
from .registry import Offer, Plugins

logger = logging.getLogger(__name__)


@dataclass
class Survey:
    """What the installed backends say of a model, before any has loaded it."""

    candidates: list[Candidate] = field(default_factory=list)
    setups: dict[str, BackendSetup] = field(default_factory=dict)
    refusals: dict[str, BoosterError] = field(default_factory=dict)

    def choices(self, *, images: bool) -> list[Candidate]:
        """With `images`, only the candidates that take them, if any does."""
        seeing = [each for each in self.candidates if not each.text_only]
        return seeing if images and seeing else self.candidates


@dataclass(frozen=True)
class Running:
    name: str
    backend: Backend | Encoder
    fit: Fit
    reason: str
    image_backend: str
    """The backend to try for an image, if this one takes none."""


def load_backend(settings: ModelSettings) -> Backend:
    """Load a model into this process, for work on tokens and logits that no Engine offers.

    It stays until the process ends, and a fault in native code ends the process. It cannot move
    to another backend, so one that takes images is chosen if the settings name a projector.
    """
    plugins, images = Plugins(), settings.projector is not None
    name, file, settings = find_model(settings, plugins)
    if file.task != "generate":
        raise InvalidModel(f"{name} is made to {file.task}, and has no logits; name another model")
    backend = start_backend(plugins, file, settings, images=images).backend
    assert isinstance(backend, Backend)
    return backend


def find_model(settings: ModelSettings, plugins: Plugins) -> tuple[str, ModelFile, ModelSettings]:
    """Its name and file, and the settings with a stored model's adapters and projector."""
    store = Store(plugins=plugins)
    name, file = locate(settings.model, store)
    if not names_file(settings.model):
        settings = with_stored(settings, store.find(name))
    for path in extra_files(settings):
        read_header(path)
    return name, file, settings


def possible_backends(
    plugins: Plugins, name: str | None, options: Mapping[str, object]
) -> list[Offer]:
    """The one named, or else all that take these options. Raises InvalidSettings if they refuse."""
    installed = plugins.offers("backend")
    if name in INSTALLABLE and name not in installed:
        advice = f"the backend {name} is not installed; run: booster install {name}"
        raise InvalidSettings("; ".join([advice, *plugins.gaps()]))
    possible, refusals = [], []
    for offer in [plugins.get("backend", name)] if name else installed.values():
        try:
            offer.parse_options(options)
            possible.append(offer)
        except InvalidSettings as error:
            refusals.append(str(error))
    if refusals and not possible:
        if not name and "llamacpp" not in installed:
            refusals.append("For llama.cpp's options, run: booster install llamacpp")
        raise InvalidSettings(". ".join(refusals))
    return possible


def survey(
    plugins: Plugins,
    file: ModelFile,
    settings: ModelSettings,
    free_bytes: int,
    least_context: int = 0,
    assumed_gpus: Sequence[Gpu] | None = None,
) -> Survey:
    """`free_bytes` is for the whole worker. With `assumed_gpus`, no driver is loaded."""
    found = Survey()
    offers = possible_backends(plugins, settings.backend, settings.backend_options)
    if not settings.backend:
        for name in plugins.offers("backend").keys() - {offer.name for offer in offers}:
            lacks = f"it does not take {', '.join(settings.backend_options)} as given"
            found.refusals[name] = InvalidSettings(lacks)
    for offer in offers:
        setup = BackendSetup(
            file=file,
            settings=settings,
            threads=settings.threads or usable_cores(),
            free_bytes=max(free_bytes - PYTHON_BYTES, 0),
            least_context=least_context,
            options=offer.parse_options(settings.backend_options),
        )
        try:
            if file.problem:
                raise InvalidModel(file.problem)
            if not settings.backend and INSTALLABLE.get(offer.name, file.format) != file.format:
                raise InvalidModel(f"it does not read {file.format.upper()} files")
            setup, text_only = _with_costs(offer, setup)
            if offer.gpus:
                gpus = offer.gpus(setup) if assumed_gpus is None else assumed_gpus
                setup = replace(setup, gpus=gpus)
            asks = offer.rank and assumed_gpus is None and len(offers) > 1
            rank = _rank(offer, setup) if asks else 0
            found.candidates.append(Candidate(offer.name, setup._fit, rank, text_only))
            found.setups[offer.name] = setup
        except Exception as error:
            found.refusals[offer.name] = _as_ours(offer.name, error)
    found.candidates = in_order(found.candidates)
    return found


def _with_costs(offer: Offer, setup: BackendSetup) -> tuple[BackendSetup, str | None]:
    """The setup to load a backend with, and what it says of images if it takes only text."""
    if not offer.costs:
        return setup, None
    setup = replace(setup, costs=offer.costs(setup))
    lacks, projector = setup.costs.lacks, setup.settings.projector
    if not (lacks and projector):
        return setup, None
    for_text = replace(setup, settings=setup.settings.model_copy(update={"projector": None}))
    costs = offer.costs(for_text)
    if doubt := doubt_about(projector, setup.file):
        # A backend that takes images goes first then, so that a wrong file shows at the start.
        costs = replace(costs, lacks=f"{lacks}, and {doubt}")
    return replace(for_text, costs=costs), lacks


def start_backend(
    plugins: Plugins,
    file: ModelFile,
    settings: ModelSettings,
    least_context: int = 0,
    memory_bytes: int | None = None,
    *,
    images: bool = False,
) -> Running:
    """Load with the best backend that can. `memory_bytes` is the most for the whole process.

    With `images`, it does not fall back from a backend that takes them to one that does not.
    """
    free_bytes = min(free_memory_bytes() + PYTHON_BYTES, memory_bytes or 1 << 62)
    found = survey(plugins, file, settings, free_bytes, least_context)
    choices, faults = found.choices(images=images), []
    for at, candidate in enumerate(choices):
        name = candidate.name
        try:
            backend = plugins.get("backend", name).factory(found.setups[name])
            if isinstance(backend, Encoder) == (file.task == "generate"):
                raise InvalidModel(f"{name} cannot {file.task} with this model; try llamacpp")
        except Exception as error:
            found.refusals[name] = _as_ours(name, error)
            if not isinstance(error, InvalidModel):  # the reason alone tells of a missing feature
                faults.append(name)
        else:
            for other in faults:
                logger.warning("falling back from %s to %s: %s", other, name, found.refusals[other])
            causes = {other: str(error) for other, error in found.refusals.items()}
            if images and not candidate.text_only:
                causes |= {c.name: c.text_only for c in found.candidates if c.text_only}
            reason = why(candidate, choices[at + 1 :], causes, file)
            seeing = for_images(candidate, choices)
            if candidate.text_only and (not seeing or seeing.name in causes):
                advice = causes[seeing.name] if seeing else _advice_for_images(plugins, file)
                logger.warning("%s runs only text, as %s; %s", name, candidate.text_only, advice)
            return Running(name, backend, candidate.fit, reason, seeing.name if seeing else "")
        gc.collect()  # it may hold a whole model
    raise refusal(plugins, file, found.refusals)


def _advice_for_images(plugins: Plugins, file: ModelFile) -> str:
    advice = install_advice(file, plugins.offers("backend"))
    return advice or "for images, leave the backend and its options to Booster"


def refusal(
    plugins: Plugins, file: ModelFile, refusals: Mapping[str, BoosterError]
) -> BoosterError:
    if file.problem:  # installing another backend would not help
        return InvalidModel(file.problem)
    causes = {name: str(error) for name, error in refusals.items()}
    causes = relevant(causes, file) if len(causes) > 1 else causes
    texts = list(dict.fromkeys(causes.values()))
    if len(texts) > 1:
        texts = ["no backend can run it", *(f"With {n}: {cause}" for n, cause in causes.items())]
    if advice := install_advice(file, plugins.offers("backend")):
        texts += [advice[0].upper() + advice[1:] if texts else advice, *plugins.gaps()]
    last = refusals[list(causes)[-1]] if causes else None
    kind = InvalidModel if file.format != "gguf" else InvalidSettings
    return (type(last) if last else kind)(". ".join(texts))


def _as_ours(name: str, error: Exception) -> BoosterError:
    """Without its traceback, which would keep a whole model alive."""
    logger.debug(
        "%s does not run it: %s", name, error, exc_info=not isinstance(error, BoosterError)
    )
    if isinstance(error, InvalidModel | InvalidSettings):
        return type(error)(str(error))
    return InvalidModel(f"it could not be loaded by {name}: {error!r}")


def _rank(offer: Offer, setup: BackendSetup) -> float:
    try:
        return offer.rank(setup) if offer.rank else 0
    except Exception as error:
        logger.warning("the backend %s is tried last: %s", offer.name, error)
        return -float("inf")
