"""A worker process: loads one model, then serves it until its pipe closes."""

import ctypes
import gc
import logging
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from .._contracts.backend import Backend, Drafting
from .._contracts.drafter import Drafter, DrafterSetup
from .._contracts.embedding import Encoder
from .._contracts.engine import Loaded, ModelStats
from .._contracts.errors import BoosterError, InvalidModel
from .._contracts.settings import ModelSettings
from .._hooks.registry import Plugins
from .._models.backend_loading import load_backend, load_planned, start_backend
from .._models.backends import survey_backends
from .._text.normalization import wants_nfc
from .base_worker import BaseWorker
from .encoder_worker import EncoderWorker
from .preparer import RequestPreparer
from .protocol import (
    FLUSH_S,
    HEARTBEAT_ID,
    Load,
    LogForwarder,
    Measure,
    Pipe,
    SurveyBackends,
    heartbeat,
)
from .scheduler import Scheduler
from .worker import Worker

logger = logging.getLogger("booster_core.worker")

_PR_SET_PDEATHSIG = 1
_LoadCalls = SimpleQueue[tuple[int, SurveyBackends | Measure | Load]]


def main() -> None:
    # A closed pipe ends a worker too, but not one that is frozen or stuck holding the GIL.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    pipe = Pipe()
    # A step drops and retakes the GIL many times. At the default of 5 ms, a thread that renders a
    # long prompt would make the step wait that long each time.
    sys.setswitchinterval(0.0002)
    # Some tokenizers recurse once for each character of a long word. Unused stack costs nothing.
    threading.stack_size(255 * 1024 * 1024)
    logging.basicConfig(level=int(sys.argv[1]), format="%(message)s", handlers=[LogForwarder(pipe)])
    shares_cores = sys.argv[2] == "shared"
    load_calls = _LoadCalls()
    loaded: Future[BaseWorker] = Future()
    # Reading starts first, so that the Engine's death is noticed during a long load too.
    threading.Thread(target=_read, args=(pipe, load_calls, loaded), daemon=True).start()

    plugins = Plugins()
    call_id, call = load_calls.get()
    try:
        if isinstance(call, Measure):
            backend = load_planned(plugins, call.files, call.backend, 0, shares_cores)
            pipe.send(call_id, plugins.component("backend_timer", backend))
            return
        if isinstance(call, SurveyBackends):
            survey = survey_backends(
                plugins,
                call.files,
                call.settings,
                call.room_bytes,
                held_gpu_bytes=call.held_gpu_bytes,
                shares_cores=shares_cores,
            )
            pipe.send(call_id, survey)
            call_id, call = load_calls.get()
        assert isinstance(call, Load)
        worker, info = _load(plugins, call, pipe, shares_cores)
    except BoosterError as error:
        pipe.send(call_id, error)
        return
    except Exception as error:
        logger.debug("loading failed", exc_info=True)
        name = call.files.model.path.name
        pipe.send(call_id, InvalidModel(f"{name} could not be loaded: {error!r}"))
        return

    # A full garbage collection pauses every stream. Let it skip the model's long-lived objects.
    gc.collect()
    gc.freeze()
    loaded.set_result(worker)
    # A service manager signals all of a server's processes at once.
    signal.signal(signal.SIGTERM, lambda *_: worker.stop())
    pipe.send(call_id, info)
    try:
        worker.run()
        os._exit(0)
    except Exception as error:
        logger.error("the backend failed: %s", error, exc_info=not isinstance(error, BoosterError))


def _read(pipe: Pipe, load_calls: _LoadCalls, loaded: Future[BaseWorker]) -> None:
    try:
        while True:
            call_id, message = pipe.receive()
            if call_id == HEARTBEAT_ID:
                pipe.send(HEARTBEAT_ID, heartbeat())
            elif isinstance(message, SurveyBackends | Measure | Load):
                load_calls.put((call_id, message))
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


def _load(
    plugins: Plugins, load: Load, pipe: Pipe, shares_cores: bool
) -> tuple[BaseWorker, Loaded]:
    file, settings = load.files.model, load.settings
    open_prefix_store = plugins.component("prefix_store", file, settings)
    running = start_backend(plugins, load.files, load.plan, shares_cores=shares_cores)
    backend, memory, reason = running.backend, running.memory, running.reason
    may_use_gpu = settings.gpus is None or any(settings.gpus)
    sees_gpu = memory.gpus or backend.on_gpu
    if may_use_gpu and not sees_gpu and (advice := plugins.adviser.for_unused_gpu(file)):
        reason += f"; {advice}"
    info = Loaded(
        backend=running.name,
        device=backend.device,
        on_gpu=backend.on_gpu,
        context=min(settings.context or backend.limits.context, backend.limits.context),
        longest_context=backend.limits.context,
        cache_tokens=backend.limits.cache_tokens,
        sequences=backend.limits.sequences,
        memory_bytes=memory.peak_bytes,
        gpu_bytes=memory.peak_bytes - memory.peak_main_bytes,
        reason=reason,
        image_backend=running.image_backend,
    )
    stats = ModelStats(model=load.name, pod=load.pod, on_gpu=info.on_gpu, sequences=info.sequences)
    if isinstance(backend, Encoder):
        nfc, truncate = wants_nfc(file.metadata), settings.truncate_inputs
        return EncoderWorker(stats, pipe, backend, info.context, nfc=nfc, truncate=truncate), info
    preparer = RequestPreparer(load.name, file, settings, backend, plugins)
    drafters = _start_drafters(plugins, load, backend)
    scheduler = Scheduler(backend, drafters, open_prefix_store(backend))
    info = replace(info, tool_format=preparer.output_format.calls.name or settings.prompt_format)
    return Worker(stats, pipe, scheduler, preparer), info


def _start_drafters(plugins: Plugins, load: Load, backend: Backend) -> dict[str, Drafter]:
    drafters = {}
    for name, values in load.settings.drafters.items():
        offer = plugins.get("drafter", name)
        setup = DrafterSetup(
            settings=load.settings,
            limits=backend.limits,
            vocabulary=backend.vocabulary,
            options=offer.parse_options(values),
            draft_file=load.files.draft,
            head=backend if isinstance(backend, Drafting) else None,
            load_backend=partial(load_backend, plugins=plugins),
        )
        if backend.limits.draft_tokens:
            drafters[name] = offer.factory(setup)
        elif name not in ModelSettings.model_fields["drafters"].default:
            logger.warning("the drafter %s is not used: this model cannot take back a guess", name)
    return drafters


main()
os._exit(1)  # without waiting for the other threads
