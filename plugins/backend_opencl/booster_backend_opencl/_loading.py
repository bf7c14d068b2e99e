"""Loads a model: reads it, divides it, checks that it fits, and only then touches a device."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from booster_core import Backend, BackendSetup, Encoder, Gpu, InvalidSettings, Limits

from ._architectures import build_graph
from ._costs import max_batch_rows, padding_tokens
from ._device.discovery import Device, choose_devices, find_devices, layer_devices, usable_gpus
from ._device.environment import provide_linker, usable_cache_folder
from ._device.source import KernelVariant, choose_variant
from ._driver_limits import max_cache_tokens
from ._graph.graph import Graph
from ._graph.sizes import CPU_PANEL_ROWS
from ._model.reader import damaged
from ._plan.batch import Batch
from ._plan.plan import ExecutionPlan
from ._plan.planner import make_plan
from ._plan.pools import PageLayout, Pool, pages_for
from ._plan.split import Split, split_as_given, split_model
from ._pooling import Pooling
from ._tokenizer import read_vocabulary
from ._tokenizer.encoders import Framing
from ._warmup import warm_up_backend, warm_up_encoder

if TYPE_CHECKING:
    from ._device.model import DeviceModel


def gpus(setup: BackendSetup) -> list[Gpu]:
    """The GPUs that the core's memory estimate may give layers to."""
    found = find_devices(setup.threads, _cache_folder(setup))
    if setup.settings.gpus and not setup.options.devices:
        return [device.as_gpu() for device in found if device.is_gpu]
    return [device.as_gpu() for device in usable_gpus(found, setup.options.devices)]


def rank(setup: BackendSetup) -> float:
    """Rank above llama.cpp on a CPU, unless the model would get the slow portable kernels."""
    devices = find_devices(setup.threads, _cache_folder(setup))
    return 20 if setup.layout.gpu_layers or any(device.has_avx2 for device in devices) else 5


def load(setup: BackendSetup) -> Backend | Encoder:
    file = setup.file
    graph = build_graph(file, setup.adapter_files)
    devices, split = _split_among_devices(setup, graph)
    variants = {device: choose_variant(device, graph, setup.options.kernels) for device in devices}
    int_matmuls = [variant.name == "x86" for variant in variants.values()]
    plan = make_plan(graph, split, int_matmuls, max_batch_rows(setup, graph))
    limits = _plan_limits(setup, graph, devices, plan)
    keys = file.read_tokenizer()
    vocabulary = read_vocabulary(keys, name=str(file.metadata.get("general.name", "")))
    framing = None if file.task == "generate" else Framing(keys, vocabulary)
    del keys  # its lists are large
    if len(vocabulary.pieces) != graph.vocab_size:
        raise damaged(f"it has {len(vocabulary.pieces)} tokens and {graph.vocab_size} embeddings")

    # These imports must follow `find_devices`, which configures PoCL and explains a failed import.
    import pyopencl as cl

    from ._backend import OpenCLBackend
    from ._checkpointing import CheckpointingBackend
    from ._encoder import OpenCLEncoder

    compare = any(variant.name == "gpu" for variant in variants.values())
    try:
        model = _upload(setup, graph, plan, variants, limits)
        if framing:
            encoder = OpenCLEncoder(model, limits, vocabulary, framing, Pooling(file, graph))
            warm_up_encoder(encoder, compare=compare)
            return encoder
        if graph.states or model.layout.window:
            spare_bytes = setup.layout.spare_bytes
            backend: Backend = CheckpointingBackend(model, limits, vocabulary, spare_bytes)
        else:
            backend = OpenCLBackend(model, limits, vocabulary)
        warm_up_backend(backend, compare=compare)
    except (cl.Error, MemoryError, OSError) as error:
        fix = "use --backend llamacpp"
        if isinstance(error, MemoryError) or re.search("(?i)memory|ALLOC|RESOURCES", str(error)):
            fix = "close other programs that use the device's memory, or lower the context"
        raise InvalidSettings(f"OpenCL could not load the model ({error}); {fix}") from None
    return backend


def _cache_folder(setup: BackendSetup) -> Path:
    return usable_cache_folder(setup.cache_folder / "opencl")


def _split_among_devices(setup: BackendSetup, graph: Graph) -> tuple[list[Device], Split]:
    """Follow the user's `gpus` and `devices`, or else the layout of the core's memory estimate."""
    percents, options = setup.settings.gpus, setup.options
    found = find_devices(setup.threads, _cache_folder(setup))
    if percents is None and not options.devices:
        owners = layer_devices(found, setup.layout.owners)
        devices = list(dict.fromkeys(owners))
        if options.split_mode == "layer":
            return devices, split_as_given(graph, [devices.index(owner) for owner in owners])
        shares: dict[Device, float] = {device: owners.count(device) for device in devices}
    else:
        shares = choose_devices(found, percents, options.devices)
    return list(shares), split_model(graph, list(shares.values()), options.split_mode)


def _plan_limits(
    setup: BackendSetup, graph: Graph, devices: list[Device], plan: ExecutionPlan
) -> Limits:
    sequences = setup.settings.sequences
    layout = PageLayout(graph, setup.options.cache_type, graph.context)
    window_pages = pages_for(setup.costs.window_tokens)
    max_tokens = max_cache_tokens(devices, plan, layout, sequences, window_pages)
    limits = setup.plan_cache(most_tokens=max(max_tokens - padding_tokens(setup), 0))
    if setup.file.task != "generate":
        batch_tokens = min(setup.settings.batch_tokens, plan.max_rows)
        return replace(limits, cache_tokens=plan.max_rows, batch_tokens=batch_tokens)
    switches_rope = limits.context > graph.short_rope_tokens
    return replace(
        limits,
        draft_tokens=0 if graph.states else CPU_PANEL_ROWS - 1,  # a state cannot be rewound
        draft_cost=0.2,
        short_rope_tokens=graph.short_rope_tokens if switches_rope else 0,
    )


def _upload(
    setup: BackendSetup,
    graph: Graph,
    plan: ExecutionPlan,
    variants: dict[Device, KernelVariant],
    limits: Limits,
) -> DeviceModel:
    from ._device.model import DeviceModel, Shard

    layout = PageLayout(graph, setup.options.cache_type, limits.context)
    full_pages = pages_for(limits.cache_tokens) + limits.sequences
    pages = {
        Pool.FULL_POOL: full_pages,
        Pool.WINDOW_POOL: min(pages_for(setup.costs.window_tokens), full_pages),
        Pool.STATE_POOL: limits.sequences,
    }
    if any(device.is_pocl for device in variants):
        provide_linker()
    batch_bytes = Batch.max_bytes(plan.max_rows, limits.sequences * pages_for(limits.context))
    shards = [
        Shard(
            device,
            variant,
            device_plan,
            layout,
            pages=pages,
            batch_bytes=batch_bytes,
            threads=setup.threads,
            cache_folder=_cache_folder(setup),
        )
        for (device, variant), device_plan in zip(variants.items(), plan.device_plans, strict=True)
    ]
    return DeviceModel(plan, layout, pages, shards)
