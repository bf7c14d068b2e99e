"""Loads a model: reads it, divides it, checks that it fits, and only then touches a device."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from booster_core import (
    Backend,
    BackendSetup,
    BoosterError,
    InvalidModel,
    InvalidSettings,
    Limits,
    Vocabulary,
)

from ._device.cache_folder import usable_folder
from ._device.choice import choose_devices
from ._device.discovery import Device, find_devices
from ._device.pocl import provide_linker
from ._device.source import BAND, Variant, choose_variant
from ._fit import fitting_tokens
from ._graph.plan import Plan
from ._graph.split import split_model
from ._graph.steps import PAGE, token_bytes
from ._graph.transformer import plan_transformer
from ._model.keys import damaged, unsupported
from ._model.model import Model
from ._pages import pages_for
from ._tokenizer import read_vocabulary
from ._trial import try_out

logger = logging.getLogger(__name__)

_INSTALL = "to install it, run: booster install llamacpp"


def rank(setup: BackendSetup) -> float:
    """Ahead of llama.cpp on a CPU, unless all that we have for it is the portable kernels."""
    if setup.file.task != "generate" or setup.settings.projector:
        return 1
    try:
        devices = find_devices(setup.threads, _cache_folder(setup))
    except BoosterError:
        return 20  # so that loading says why
    no_gpu = setup.settings.gpus is not None and not any(setup.settings.gpus)
    return 20 if any(d.has_avx2 or (d.is_gpu and not no_gpu) for d in devices) else 5


def load(setup: BackendSetup) -> Backend:
    settings, options = setup.settings, setup.options
    if setup.file.task != "generate":
        raise InvalidModel(
            f"the OpenCL backend only generates text, and this model is made to {setup.file.task}; "
            f"use --backend llamacpp: {_INSTALL}"
        )
    if settings.adapters:
        raise unsupported("LoRA adapters")
    model = Model(setup.file)
    found = find_devices(setup.threads, _cache_folder(setup))
    shares = choose_devices(found, settings.gpus, options.devices)
    variants = {device: choose_variant(device, model, options.kernels) for device in shares}
    split = split_model(model, list(shares.values()), options.split_mode)
    rows = min(settings.batch_tokens, settings.cache_tokens or settings.batch_tokens)
    plan = plan_transformer(model, split, len(shares), rows)
    limits = _plan_limits(setup, model, plan, list(shares))
    name = str(setup.file.metadata.get("general.name", ""))
    vocabulary = read_vocabulary(setup.file.read_tokenizer(), name=name)
    if len(vocabulary.pieces) != model.vocabulary:
        raise damaged(f"it has {len(vocabulary.pieces)} tokens and {model.vocabulary} embeddings")
    if settings.projector:
        logger.warning("the OpenCL backend takes no images, but llama.cpp does: %s", _INSTALL)
    return _start(setup, model, plan, variants, limits, vocabulary)


def _cache_folder(setup: BackendSetup) -> Path:
    return usable_folder(setup.cache_folder / "opencl")


def _plan_limits(
    setup: BackendSetup, model: Model, plan: Plan, devices: Sequence[Device]
) -> Limits:
    spare = (setup.settings.sequences + 1) * PAGE  # each may leave most of its last page empty
    tokens = max(fitting_tokens(devices, plan, model.head, setup.free_bytes) - spare, 0)
    each = model.layers * model.kv_heads * token_bytes(model.head)
    limits = setup.plan_cache(
        trained_context=model.context, token_bytes=each, device_bytes=tokens * each
    )
    return replace(limits, draft_tokens=BAND - 1, draft_cost=0.2)


def _start(
    setup: BackendSetup,
    model: Model,
    plan: Plan,
    variants: dict[Device, Variant],
    limits: Limits,
    vocabulary: Vocabulary,
) -> Backend:
    # Only now: `find_devices` sets what PoCL reads on loading, and explains a failed import.
    import pyopencl as cl

    from ._backend import OpenCLBackend
    from ._device.shard import Shard

    pages = pages_for(limits.cache_tokens) + limits.sequences
    try:
        if any(device.is_pocl for device in variants):
            provide_linker()
        shards = [
            Shard(
                device,
                variant,
                model,
                work,
                plan.scratch,
                pages=pages,
                batch_pages=limits.sequences * pages_for(limits.context),
                threads=setup.threads,
                cache_folder=_cache_folder(setup),
            )
            for (device, variant), work in zip(variants.items(), plan.works, strict=True)
        ]
        backend = OpenCLBackend(model, plan, shards, pages, limits, vocabulary)
        try_out(backend, compare=any(variant.name == "gpu" for variant in variants.values()))
    except (cl.Error, MemoryError, OSError) as error:
        fix = "use --backend llamacpp"
        if isinstance(error, MemoryError) or re.search("(?i)memory|ALLOC|RESOURCES", str(error)):
            fix = "close other programs that use the device's memory, or lower the context"
        raise InvalidSettings(f"OpenCL could not load the model ({error}); {fix}") from None
    return backend
