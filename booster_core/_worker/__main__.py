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
from functools import partial
from queue import SimpleQueue

from booster_cache_prefixes.disk import identify
from booster_cache_prefixes.store import open_store

from .._contracts.backend import Backend
from .._contracts.drafter import Drafter, DrafterSetup
from .._contracts.encoder import Encoder
from .._contracts.engine import Loaded, ModelStats
from .._contracts.errors import BoosterError, InvalidModel
from .._contracts.settings import ModelSettings, extra_files
from .._hooks.registry import Plugins
from .._models.backend_choice import Survey
from .._models.backends import load_backend, start_backend, survey_backends
from .._models.locate import ModelFiles
from .._text.normalization import wants_nfc
from .encoder_worker import EncoderWorker
from .heartbeat import heartbeat
from .logs import forward_logs
from .parent import die_with_parent
from .pipe import Pipe
from .planner import Planner
from .protocol import FLUSH_S, HEARTBEAT_ID, Load, SurveyBackends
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
    log_level, shares_cores = int(sys.argv[1]), sys.argv[2] == "shared"
    forward_logs(pipe, log_level)
    first_calls: SimpleQueue[tuple[int, SurveyBackends | Load]] = SimpleQueue()
    loaded: Future[Worker | EncoderWorker] = Future()
    # Reading starts first, so that the Engine's death is noticed during a long load too.
    threading.Thread(target=_read, args=(pipe, first_calls, loaded), daemon=True).start()
    plugins = Plugins()
    call_id, message = first_calls.get()
    try:
        if isinstance(message, SurveyBackends):
            pipe.send([(call_id, _survey(plugins, message, shares_cores))])
            call_id, message = first_calls.get()
        assert isinstance(message, Load)
        worker, info = _load(plugins, message, pipe, shares_cores)
    except BoosterError as error:
        pipe.send([(call_id, error)])
        return
    except Exception as error:
        logger.debug("loading failed", exc_info=True)
        pipe.send(
            [
                (
                    call_id,
                    InvalidModel(f"{message.files.model.path.name} could not be loaded: {error!r}"),
                )
            ]
        )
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


def _read(
    pipe: Pipe,
    first_calls: SimpleQueue[tuple[int, SurveyBackends | Load]],
    loaded: Future[Worker | EncoderWorker],
) -> None:
    try:
        while True:
            call_id, message = pipe.receive()
            if call_id == HEARTBEAT_ID:
                pipe.send([(HEARTBEAT_ID, heartbeat())])
            elif isinstance(message, SurveyBackends | Load):
                first_calls.put((call_id, message))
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


def _survey(plugins: Plugins, call: SurveyBackends, shares_cores: bool) -> Survey:
    return survey_backends(
        plugins,
        call.files,
        call.settings,
        call.room_bytes,
        held_gpu_bytes=call.held_gpu_bytes,
        shares_cores=shares_cores,
    )


def _load(
    plugins: Plugins, load: Load, pipe: Pipe, shares_cores: bool
) -> tuple[Worker | EncoderWorker, Loaded]:
    file, settings = load.files.model, load.settings
    identity = identify(file, extra_files(settings))
    running = start_backend(plugins, load.files, load.plan, shares_cores=shares_cores)
    backend, memory, reason = running.backend, running.memory, running.reason
    may_use_gpu = settings.gpus is None or any(settings.gpus)
    sees_gpu = memory.gpus or backend.on_gpu
    if may_use_gpu and not sees_gpu and (advice := plugins.adviser.for_unused_gpu(file)):
        reason += f"; {advice}"
    if identify(file, extra_files(settings)) != identity:  # which weights were read is not known
        settings = settings.model_copy(update={"prefix_disk_mb": 0})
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
    blank = ModelStats(
        model=load.name, pod=load.pod, on_gpu=backend.on_gpu, sequences=info.sequences
    )
    if isinstance(backend, Encoder):
        nfc = wants_nfc(file.metadata)
        return EncoderWorker(blank, pipe, backend, info.context, nfc=nfc), info
    planner = Planner(load.name, file, settings, backend, plugins)
    drafters = _start_drafters(plugins, settings, load.files, backend)
    scheduler = Scheduler(backend, drafters, open_store(backend, identity, settings))
    info = replace(info, tool_format=planner.output.calls.name or settings.prompt_format)
    return Worker(blank, pipe, scheduler, planner), info


def _start_drafters(
    plugins: Plugins, settings: ModelSettings, files: ModelFiles, backend: Backend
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
                    draft_file=files.draft,
                    load_backend=partial(load_backend, plugins=plugins),
                )
            )
        elif name not in ModelSettings.model_fields["drafters"].default:
            logger.warning("the drafter %s is not used: this model cannot take back a guess", name)
    return drafters


main()
os._exit(1)  # without waiting for the other threads
