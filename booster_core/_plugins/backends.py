"""Chooses a backend and loads a model with it."""

from .._contracts.backend import Backend, BackendSetup
from .._contracts.settings import ModelSettings
from .._errors import InvalidSettings
from .._machine import free_memory_bytes, usable_cores
from .._models.locate import locate
from .._models.model_file import ModelFile
from .registry import Offer, Plugins


def load_backend(settings: ModelSettings) -> Backend:
    """Load a model into this process, for work on tokens and logits that no Engine offers.

    It stays until the process ends, and a fault in native code ends the process.
    """
    file = locate(settings.model)[1]
    return start_backend(choose_backend(Plugins(), settings.backend), file, settings)


def choose_backend(plugins: Plugins, name: str | None) -> Offer:
    if name:
        return plugins.get("backend", name)
    for offer in plugins.offers("backend").values():
        return offer
    advice = 'no backend is installed; in Booster\'s folder, run: pip install ".[llamacpp]"'
    raise InvalidSettings("; ".join([advice, *plugins.problems()]))


def start_backend(offer: Offer, file: ModelFile, settings: ModelSettings) -> Backend:
    setup = BackendSetup(
        file=file,
        settings=settings,
        threads=settings.threads or usable_cores(),
        free_bytes=free_memory_bytes(),
        options=offer.parse_options(settings.backend_options),
    )
    backend: Backend = offer.factory(setup)
    return backend
