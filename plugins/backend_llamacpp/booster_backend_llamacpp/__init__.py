"""Runs GGUF models with llama.cpp. The native library loads only in a model's worker."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, RegisterBackend, hookimpl

if TYPE_CHECKING:
    from booster_core import Backend, BackendSetup, Encoder, Quantizer


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    from ._options import Options

    register("llamacpp", _load, options=Options, rank=_rank)


@hookimpl
def register_quantizers(register: Register[Callable[[], Quantizer]]) -> None:
    from ._quantizer import LlamaCppQuantizer

    register("llamacpp", LlamaCppQuantizer)


def _rank(setup: BackendSetup) -> float:
    from ._native import gpus

    percents = setup.settings.gpus
    return 30 if (percents is None or any(percents)) and gpus() else 10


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
