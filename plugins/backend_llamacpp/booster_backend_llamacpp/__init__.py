"""Runs GGUF models with llama.cpp. The native library loads only in a model's worker."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, RegisterBackend, hookimpl

if TYPE_CHECKING:
    from booster_core import Backend, BackendSetup, Encoder, Gpu, Quantizer


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    from ._costs import costs
    from ._options import Options

    register("llamacpp", _load, options=Options, rank=_rank, costs=costs, gpus=_gpus)


@hookimpl
def register_quantizers(register: Register[Callable[[], Quantizer]]) -> None:
    from ._quantizer import LlamaCppQuantizer

    register("llamacpp", LlamaCppQuantizer)


def _gpus(setup: BackendSetup) -> list[Gpu]:
    from booster_core import Gpu

    from ._native import gpus
    from ._placement import check_shares

    found = gpus()
    check_shares(setup.settings.gpus, setup.options, len(found))
    return [
        Gpu(
            vendor="other",
            name=gpu.name,
            memory_bytes=gpu.memory_bytes or None,
            free_bytes=gpu.free_bytes,
            shares_memory=gpu.shares_memory or not gpu.memory_bytes,
        )
        for gpu in found
    ]


def _rank(setup: BackendSetup) -> float:
    return 30 if setup.layout.gpu_layers else 10


def _load(setup: BackendSetup) -> Backend | Encoder:
    from ._backend import LlamaBackend
    from ._checkpointing import CheckpointingBackend
    from ._encoding.encoder import LlamaEncoder
    from ._loading import LoadedModel
    from ._solo import SoloBackend

    if setup.file.task != "generate":
        return LlamaEncoder(setup)
    loaded = LoadedModel(setup)
    forgets = loaded.window or not loaded.rewinds
    kind = CheckpointingBackend if forgets else SoloBackend if loaded.wants_lane else LlamaBackend
    if not loaded.images:
        return kind(loaded)

    from ._vision.backend import SeeingBackend, SeeingCheckpointingBackend

    return (SeeingCheckpointingBackend if forgets else SeeingBackend)(kind(loaded), loaded.images)
