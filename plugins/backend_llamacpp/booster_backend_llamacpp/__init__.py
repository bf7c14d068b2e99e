"""Runs GGUF models with llama.cpp. The native library loads only in a model's worker."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, RegisterBackend, hookimpl

if TYPE_CHECKING:
    from booster_core import Backend, BackendSetup, Encoder, Gpu, Quantizer

BOOSTER_API = 2


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    from ._costs import costs
    from ._options import Options

    register(
        "llamacpp", _load, options=Options, formats=["gguf"], rank=_rank, costs=costs, gpus=_gpus
    )


@hookimpl
def register_quantizers(register: Register[Callable[[], Quantizer]]) -> None:
    from ._quantizer import LlamaCppQuantizer

    register("llamacpp", LlamaCppQuantizer)


@hookimpl
def register_self_tests(register: Register[Callable[..., object]]) -> None:
    # Without gpu_layers, the trial would keep off a GPU that a running server has nearly filled.
    register("llamacpp", lambda run_model: run_model("llamacpp", gpu_layers=99))


def _limit_spinning(setup: BackendSetup) -> None:
    """Call this before llama.cpp is imported, as OpenMP reads its variables when it loads.

    OpenMP's threads spin while they wait for each other. That is quickest on cores of their own,
    but twenty times slower when the thread that they wait for needs the core.
    """
    if setup.shares_cores:
        os.environ.setdefault("GOMP_SPINCOUNT", "300")
        os.environ.setdefault("KMP_BLOCKTIME", "0")


def _gpus(setup: BackendSetup) -> list[Gpu]:
    _limit_spinning(setup)
    from ._native import list_gpus
    from ._options import check_shares

    devices = list_gpus()
    check_shares(setup.settings.gpus, setup.options, len(devices))
    return [device.gpu for device in devices]


def _rank(setup: BackendSetup) -> float:
    return 30 if setup.layout.gpu_layers else 10


def _load(setup: BackendSetup) -> Backend | Encoder:
    _limit_spinning(setup)
    from ._backend import CheckpointingBackend, LlamaBackend
    from ._encoder import LlamaEncoder
    from ._loading import LoadedModel
    from ._single_stream import SingleStreamBackend

    if setup.file.task != "generate":
        return LlamaEncoder(setup)
    loaded = LoadedModel(setup)
    backend: LlamaBackend
    if loaded.window_tokens > 0 or not loaded.can_rewind:
        backend = CheckpointingBackend(loaded)
    elif loaded.allows_decode_context:
        backend = SingleStreamBackend(loaded)
    else:
        backend = LlamaBackend(loaded)
    if not loaded.images:
        return backend

    from ._vision.backend import VisionBackend

    return VisionBackend(backend, loaded.images)
