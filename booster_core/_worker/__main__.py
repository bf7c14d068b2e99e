"""A worker process: loads one model, then serves it until its pipe closes."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future
from dataclasses import replace

from .._contracts.backend import Backend, Encoder
from .._contracts.drafter import Drafter, DrafterSetup
from .._contracts.engine import Loaded, ModelStats
from .._contracts.settings import ModelSettings, extra_files
from .._errors import BoosterError, InvalidModel
from .._fit.choice import gpu_advice
from .._hardware.probe import probe
from .._plugins.backends import start_backend
from .._plugins.registry import Plugins
from .._prefixes.disk import identify
from .._prefixes.store import open_store
from .._prompting.normalization import wants_nfc
from .encoder_worker import EncoderWorker
from .logs import forward_logs
from .parent import die_with_parent
from .pipe import Pipe
from .planner import Planner
from .protocol import FLUSH_S, PULSE_ID, Load
from .pulse import heartbeat
from .scheduler import Scheduler
from .worker import Worker

logger = logging.getLogger("booster_core.worker")


def main() -> None:
    die_with_parent()
    pipe = Pipe()
    # Stepping drops and retakes the GIL many times a token. At the default 5 ms, a thread that
    # renders a long prompt would make it wait that long each time.
    sys.setswitchinterval(0.0002)
    # Some tokenizers recurse once for each character of a long word. Only what is used is taken.
    threading.stack_size(255 * 1024 * 1024)
    try:
        call_id, load = pipe.receive()
    except EOFError:
        return
    forward_logs(pipe, load.log_level)
    loaded: Future[Worker | EncoderWorker] = Future()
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
    # A full garbage collection pauses every stream. Let it skip the model's long-lived objects.
    gc.collect()
    gc.freeze()
    loaded.set_result(worker)
    # A service manager signals all of a server's processes at once.
    signal.signal(signal.SIGTERM, lambda *_: worker.stop())
    pipe.send([(call_id, info)])
    try:
        worker.run()
        os._exit(0)
    except Exception as error:
        logger.error("the backend failed: %s", error, exc_info=not isinstance(error, BoosterError))


def _read(pipe: Pipe, loaded: Future[Worker | EncoderWorker]) -> None:
    try:
        while True:
            call_id, message = pipe.receive()
            if call_id == PULSE_ID:
                pipe.send([(PULSE_ID, heartbeat())])
            elif loaded.done():  # until then only a Cancel can come, and the pipe closes after it
                loaded.result().receive(call_id, message)
    except EOFError:
        if loaded.done():
            loaded.result().stop()
            time.sleep(FLUSH_S)
        os._exit(0)
    except Exception:
        logger.exception("a message from the Engine could not be handled")
        os._exit(1)


def _load(load: Load, pipe: Pipe) -> tuple[Worker | EncoderWorker, Loaded]:
    plugins, settings = Plugins(), load.settings
    extras = extra_files(settings)
    identity = identify(load.file, extras)
    running = start_backend(
        plugins, load.file, settings, load.least_context, load.memory_bytes, images=load.images
    )
    backend, reason = running.backend, running.reason
    fit = replace(running.fit, cache_tokens=backend.limits.cache_tokens)
    may_use_gpu = load.file.format == "gguf" and (settings.gpus is None or any(settings.gpus))
    if may_use_gpu and not (fit.gpus or backend.on_gpu) and (advice := gpu_advice(probe())):
        reason += f"; {advice}"
    if identify(load.file, extras) != identity:  # which weights were read is not known
        settings = settings.model_copy(update={"prefix_disk_mb": 0})
    info = Loaded(
        backend=running.name,
        device=backend.device,
        on_gpu=backend.on_gpu,
        context=min(settings.context or backend.limits.context, backend.limits.context),
        longest_context=backend.limits.context,
        cache_tokens=backend.limits.cache_tokens,
        sequences=backend.limits.sequences,
        memory_bytes=fit.total_bytes,
        gpu_bytes=fit.total_bytes - fit.main_bytes,
        reason=reason,
        image_backend=running.image_backend,
    )
    blank = ModelStats(
        model=load.name, pod=load.pod, on_gpu=backend.on_gpu, sequences=info.sequences
    )
    if isinstance(backend, Encoder):
        nfc = wants_nfc(load.file.metadata)
        return EncoderWorker(blank, pipe, backend, info.context, nfc=nfc), info
    planner = Planner(load.name, load.file, settings, backend, plugins)
    drafters = _start_drafters(plugins, settings, backend)
    scheduler = Scheduler(backend, drafters, open_store(backend, identity, settings))
    info = replace(info, tool_format=planner.output.calls.name or settings.prompt_format)
    return Worker(blank, pipe, scheduler, planner), info


def _start_drafters(
    plugins: Plugins, settings: ModelSettings, backend: Backend
) -> dict[str, Drafter]:
    drafters = {}
    for name, values in settings.drafters.items():
        offer = plugins.get("drafter", name)
        options = offer.parse_options(values)
        if backend.limits.draft_tokens:
            drafters[name] = offer.factory(
                DrafterSetup(
                    settings=settings,
                    limits=backend.limits,
                    vocabulary=backend.vocabulary,
                    options=options,
                )
            )
        elif name != "suffix":
            logger.warning("the drafter %s is not used: this model cannot take back a guess", name)
    return drafters


main()
os._exit(1)  # without waiting for the other threads
