"""Chooses a backend and loads a model with it."""

import gc
import logging
from collections.abc import Mapping

from .._contracts.backend import Backend, BackendSetup, Encoder
from .._contracts.settings import ModelSettings
from .._engine.presets import with_stored
from .._errors import BoosterError, InvalidModel, InvalidSettings
from .._machine import free_memory_bytes, usable_cores
from .._models.header import read_header
from .._models.locate import locate, names_file
from .._models.model_file import ModelFile
from .._models.store import Store
from .registry import Offer, Plugins

logger = logging.getLogger(__name__)


def load_backend(settings: ModelSettings) -> Backend:
    """Load a model into this process, for work on tokens and logits that no Engine offers.

    It stays until the process ends, and a fault in native code ends the process.
    """
    plugins = Plugins()
    store = Store(plugins=plugins)
    name, file = locate(settings.model, store)
    if not names_file(settings.model):
        settings = with_stored(settings, store.find(name))
    if file.task != "generate":
        raise InvalidModel(f"{name} is made to {file.task}, and has no logits; name another model")
    for path in (*settings.adapters, *filter(None, [settings.projector])):
        read_header(path)
    backend = start_backend(plugins, file, settings)[1]
    assert isinstance(backend, Backend)
    return backend


def possible_backends(
    plugins: Plugins, name: str | None, options: Mapping[str, object]
) -> list[Offer]:
    """The one named, or else all that take these options. Raises InvalidSettings if they refuse."""
    offers = [plugins.get("backend", name)] if name else plugins.offers("backend").values()
    possible, refusals = [], []
    for offer in offers:
        try:
            offer.parse_options(options)
            possible.append(offer)
        except InvalidSettings as error:
            refusals.append(str(error))
    if refusals and not possible:
        raise InvalidSettings(". ".join(refusals))
    return possible


def start_backend(
    plugins: Plugins,
    file: ModelFile,
    settings: ModelSettings,
    least_context: int = 0,
    memory_bytes: int | None = None,
) -> tuple[str, Backend | Encoder]:
    """Load with the best backend that can, and give its name too."""
    threads = settings.threads or usable_cores()
    free_bytes = min(free_memory_bytes(), memory_bytes or 1 << 62)
    setups = [
        (
            offer,
            BackendSetup(
                file=file,
                settings=settings,
                threads=threads,
                free_bytes=free_bytes,
                least_context=least_context,
                options=offer.parse_options(settings.backend_options),
            ),
        )
        for offer in possible_backends(plugins, settings.backend, settings.backend_options)
    ]
    if not setups:
        advice = "no backend is installed; run: booster install backend"
        raise InvalidSettings("; ".join([advice, *plugins.problems()]))
    if len(setups) > 1:
        setups.sort(key=lambda pair: -_rank(*pair))
    failures: dict[str, str] = {}
    for offer, setup in setups:
        try:
            backend: Backend | Encoder = offer.factory(setup)
            if isinstance(backend, Encoder) == (file.task == "generate"):
                raise InvalidModel(f"{offer.name} cannot {file.task} with this model; try llamacpp")
        except Exception as error:
            failures[offer.name] = str(error) if isinstance(error, BoosterError) else repr(error)
            if len(failures) < len(setups):
                logger.debug("%s failed", offer.name, exc_info=True)
            elif isinstance(error, BoosterError) and len(set(failures.values())) > 1:
                causes = (f"With {name}: {cause}." for name, cause in failures.items())
                raise type(error)(" ".join(["no backend can run it.", *causes])) from None
            else:
                raise
        else:
            break
        gc.collect()  # it may hold a whole model
    for name, cause in failures.items():
        logger.warning("falling back from %s to %s: %s", name, offer.name, cause)
    return offer.name, backend


def _rank(offer: Offer, setup: BackendSetup) -> float:
    try:
        return offer.rank(setup) if offer.rank else 0
    except Exception as error:
        logger.warning("the backend %s is tried last: %s", offer.name, error)
        return -float("inf")
