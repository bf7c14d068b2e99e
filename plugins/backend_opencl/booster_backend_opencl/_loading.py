"""Loads a model: reads it, divides it, checks that it fits, and only then touches a device."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from booster_core import (
    Backend,
    BackendSetup,
    Gpu,
    InvalidSettings,
    Limits,
    Vocabulary,
)

from ._costs import batch_rows, padding_tokens
from ._device.cache_folder import usable_folder
from ._device.choice import choose_devices, layer_devices, usable_gpus
from ._device.discovery import Device, find_devices
from ._device.pocl import provide_linker
from ._device.source import BAND, Variant, choose_variant
from ._driver_limits import fitting_tokens
from ._graph.plan import Plan
from ._graph.split import Split, split_as_given, split_model
from ._graph.transformer import plan_transformer
from ._model.keys import damaged
from ._model.model import Model
from ._pages import pages_for
from ._tokenizer import read_vocabulary
from ._trial import try_out

logger = logging.getLogger(__name__)

_INSTALL = "to install it, run: booster install llamacpp"


def gpus(setup: BackendSetup) -> list[Gpu]:
    found = find_devices(setup.threads, _cache_folder(setup))
    usable = usable_gpus(found, setup.options.devices)
    if setup.settings.gpus and not setup.options.devices:
        usable = [device for device in found if device.is_gpu]
    return [device.as_gpu() for device in usable]


def rank(setup: BackendSetup) -> float:
    """Ahead of llama.cpp on a CPU, unless all that we have for it is the portable kernels."""
    devices = find_devices(setup.threads, _cache_folder(setup))
    return 20 if setup.layout.gpu_layers or any(device.has_avx2 for device in devices) else 5


def load(setup: BackendSetup) -> Backend:
    settings, options = setup.settings, setup.options
    model = Model(setup.file)
    devices, split = _divide(setup, model)
    variants = {device: choose_variant(device, model, options.kernels) for device in devices}
    plan = plan_transformer(model, split, len(devices), batch_rows(setup))
    most_tokens = max(fitting_tokens(devices, plan, model.head) - padding_tokens(setup), 0)
    limits = setup.plan_cache(most_tokens=most_tokens)
    limits = replace(limits, draft_tokens=BAND - 1, draft_cost=0.2)
    name = str(setup.file.metadata.get("general.name", ""))
    vocabulary = read_vocabulary(setup.file.read_tokenizer(), name=name)
    if len(vocabulary.pieces) != model.vocabulary:
        raise damaged(f"it has {len(vocabulary.pieces)} tokens and {model.vocabulary} embeddings")
    if settings.projector:
        logger.warning("the OpenCL backend takes no images, but llama.cpp does: %s", _INSTALL)
    return _start(setup, model, plan, variants, limits, vocabulary)


def _cache_folder(setup: BackendSetup) -> Path:
    return usable_folder(setup.cache_folder / "opencl")


def _divide(setup: BackendSetup, model: Model) -> tuple[list[Device], Split]:
    """As the user says, or else as the sum does."""
    percents, options = setup.settings.gpus, setup.options
    found = find_devices(setup.threads, _cache_folder(setup))
    if percents is None and not options.devices:
        owners = layer_devices(found, setup.layout.owners)
        devices = list(dict.fromkeys(owners))
        if options.split_mode == "layer":
            return devices, split_as_given(model, [devices.index(owner) for owner in owners])
        shares: dict[Device, float] = {device: owners.count(device) for device in devices}
    else:
        shares = choose_devices(found, percents, options.devices)
    return list(shares), split_model(model, list(shares.values()), options.split_mode)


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
