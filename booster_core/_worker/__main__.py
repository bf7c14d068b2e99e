"""A worker process: loads one model, then serves it until its pipe closes."""

import logging
import os
import sys
import threading
from concurrent.futures import Future

from .._contracts.backend import Backend, BackendSetup
from .._contracts.engine import ModelInfo, ModelStats
from .._errors import BoosterError, InvalidModel, InvalidSettings
from .._machine import free_memory_bytes, usable_cores
from .._plugins.registry import Offer, Plugins
from .logs import forward_logs
from .pipe import Pipe
from .planner import Planner
from .protocol import Load
from .worker import Worker

logger = logging.getLogger("booster_core.worker")


def main() -> None:
    pipe = Pipe()
    # Stepping drops and retakes the GIL many times a token. At the default 5 ms, a thread that
    # renders a long prompt would make it wait that long each time.
    sys.setswitchinterval(0.0002)
    # Some tokenizers recurse once for each character of a long word. Only what is used is taken.
    threading.stack_size(255 * 1024 * 1024)
    call_id, load = pipe.receive()
    forward_logs(pipe, load.log_level)
    loaded: Future[Worker] = Future()
    # Reading starts first, so that the Engine's death is noticed during a long load too.
    threading.Thread(target=_read, args=(pipe, loaded), daemon=True).start()
    try:
        worker, info = _load(load, pipe)
    except BoosterError as error:
        pipe.send([(call_id, error)])
        return
    except Exception as error:
        logger.debug("loading failed", exc_info=True)
        pipe.send([(call_id, InvalidModel(f"{load.name} could not be loaded: {error!r}"))])
        return
    loaded.set_result(worker)
    pipe.send([(call_id, info)])
    try:
        worker.run()
    except Exception as error:
        logger.error("the backend failed: %s", error, exc_info=not isinstance(error, BoosterError))


def _read(pipe: Pipe, loaded: Future[Worker]) -> None:
    try:
        while True:
            call_id, message = pipe.receive()
            if loaded.done():  # until then only a Cancel can come, and the pipe closes after it
                loaded.result().receive(call_id, message)
    except Exception:
        logger.exception("a message from the Engine could not be handled")
        os._exit(1)


def _load(load: Load, pipe: Pipe) -> tuple[Worker, ModelInfo]:
    plugins, settings = Plugins(), load.settings
    offer = _choose_backend(plugins, settings.backend)
    setup = BackendSetup(
        file=load.file,
        settings=settings,
        threads=settings.threads or usable_cores(),
        free_bytes=free_memory_bytes(),
        options=offer.parse_options(settings.backend_options),
    )
    backend: Backend = offer.factory(setup)
    planner = Planner(load.name, load.file, settings, backend, plugins)
    info = ModelInfo(
        name=load.name,
        title=settings.title or load.name,
        backend=offer.name,
        device=backend.device,
        context=planner.prompts.context,
        cache_tokens=backend.limits.cache_tokens,
        sequences=backend.limits.sequences,
        overflow=settings.overflow,
        created=int(load.file.path.stat().st_mtime),
    )
    blank = ModelStats(
        model=load.name, pod=load.pod, on_gpu=backend.on_gpu, sequences=info.sequences
    )
    return Worker(blank, pipe, backend, planner), info


def _choose_backend(plugins: Plugins, name: str | None) -> Offer:
    if name:
        return plugins.get("backend", name)
    for offer in plugins.offers("backend").values():
        return offer
    advice = 'no backend is installed; in Booster\'s folder, run: pip install ".[llamacpp]"'
    raise InvalidSettings("; ".join([advice, *plugins.problems()]))


main()
os._exit(1)  # without waiting for the other threads
