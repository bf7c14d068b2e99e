"""Loads a model: reads it, divides it, checks that it fits, and only then touches a device."""

import gc
import logging
import re
from dataclasses import replace

from booster_core import Backend, BackendSetup, BoosterError, Encoder, Gpu, InvalidSettings, Limits

from ._architectures import build_graph, build_with_head
from ._architectures.bert import Pooling
from ._costs import max_batch_rows, padding_tokens
from ._device.discovery import (
    Device,
    choose_devices,
    driver_errors,
    find_devices,
    layer_devices,
    usable_gpus,
)
from ._device.environment import kernel_cache_folder
from ._device.source import choose_variants
from ._graph.graph import Graph
from ._graph.operations import SortByExpert
from ._graph.sizes import MAX_LOGIT_ROWS, PAGE_TOKENS
from ._graph.values import State
from ._model.reader import damaged
from ._plan.plan import ExecutionPlan
from ._plan.planner import make_plan
from ._plan.pools import PageLayout, Pool, pages_for
from ._plan.split import Split, split_as_given, split_model

logger = logging.getLogger(__name__)

_UNLIMITED_TOKENS = 1 << 30
_MAX_CPU_MATRIX_BYTES = 64 << 32  # they are one buffer, with 32-bit offsets in units of 64 bytes


def gpus(setup: BackendSetup) -> list[Gpu]:
    """The GPUs that the core's memory estimate may give layers to."""
    found = _find_devices(setup)
    if setup.settings.gpus and not setup.options.devices:
        return [device.as_gpu() for device in found if device.is_gpu]
    return [device.as_gpu() for device in usable_gpus(found, setup.options.devices)]


def rank(setup: BackendSetup) -> float:
    """Rank above llama.cpp on a CPU, unless the model would get the slow portable kernels."""
    devices = _find_devices(setup)
    return (
        20 if setup.layout.gpu_layers or any(device.instruction_sets for device in devices) else 5
    )


def load(setup: BackendSetup) -> Backend | Encoder:
    """A model is only slower without its MTP head, so no fault of a head's stops it."""
    graph, problems = build_with_head(setup)
    backend = None
    if graph.head:
        try:
            backend = _load_graph(setup, graph)
        except BoosterError as error:
            problems.append(f"the MTP head in {graph.head.file.path} is not used: {error.cause}")
            graph = build_graph(setup.file, setup.adapter_files)
    if not backend:
        gc.collect()  # a load that failed may still hold the whole model
        backend = _load_graph(setup, graph)
    for problem in problems:
        logger.warning("%s", problem)
    return backend


def _load_graph(setup: BackendSetup, graph: Graph) -> Backend | Encoder:
    # The server's process imports this module too, and has no use for the `tokenizers` library.
    from ._tokenizer import read_vocabulary
    from ._tokenizer.encoders import Framing

    file = setup.file
    devices, split, expert_devices = _split_among_devices(setup, graph)
    has_experts = bool(_stages_with_experts(graph))
    variants = {d: choose_variants(d, setup.options, has_experts=has_experts) for d in devices}
    best = {device: own[0] for device, own in variants.items()}
    kernels = [variant.name for variant in best.values()]
    plan = make_plan(graph, split, kernels, max_batch_rows(setup, graph), expert_devices)
    limits = _plan_limits(setup, graph, devices, plan)
    keys = file.read_tokenizer()
    vocabulary = read_vocabulary(keys, name=str(file.metadata.get("general.name", "")))
    framing = None if file.task == "generate" else Framing(keys, vocabulary)
    del keys  # its lists are large
    if len(vocabulary.pieces) != graph.vocab_size:
        raise damaged(f"it has {len(vocabulary.pieces)} tokens and {graph.vocab_size} embeddings")

    # Only a worker needs these.
    from ._backend import CheckpointingBackend, OpenCLBackend
    from ._device.model import DeviceModel
    from ._encoder import OpenCLEncoder
    from ._mtp import warm_up_head
    from ._warmup import warm_up

    failures: tuple[type[Exception], ...] = (*driver_errors(), MemoryError, OSError)
    try:
        model = DeviceModel(setup, graph, plan, best, limits)
        warm_up(model, variants, file, graph, limits)
        warm_up_head(model)
    except failures as error:
        fix = "use --backend llamacpp"
        if isinstance(error, MemoryError) or re.search("(?i)memory|ALLOC|RESOURCES", str(error)):
            fix = "close other programs that use the device's memory, or lower the context"
        raise InvalidSettings(f"the engine could not load the model ({error}); {fix}") from None
    if framing:
        return OpenCLEncoder(model, limits, vocabulary, framing, Pooling(file, graph))
    if graph.states or model.layout.window:
        backend: Backend = CheckpointingBackend(model, limits, vocabulary, setup.layout.spare_bytes)
    else:
        backend = OpenCLBackend(model, limits, vocabulary)
    if graph.head:
        backend.device += ", with an MTP head"
    if expert_devices:
        backend.device += f", with the experts of {len(expert_devices)} layers on the CPU"
    return backend


def _find_devices(setup: BackendSetup) -> list[Device]:
    return find_devices(setup.threads, kernel_cache_folder(setup), setup.options.kernels)


def _split_among_devices(
    setup: BackendSetup, graph: Graph
) -> tuple[list[Device], Split, dict[int, int]]:
    """Follow the user's `gpus` and `devices`, or else the layout of the core's memory estimate.

    The last result maps each stage whose experts stay on the CPU to that device's index.
    """
    percents, options = setup.settings.gpus, setup.options
    found = _find_devices(setup)
    if percents is None and not options.devices:
        layout = setup.layout
        owners = layer_devices(found, layout.owners)
        devices = list(dict.fromkeys(owners))
        if options.split_mode == "layer":
            routed = _stages_with_experts(graph)
            on_cpu = [stage for stage in routed if stage <= layout.cpu_expert_layers]
            cpus = layer_devices(found, [None] * len(on_cpu))
            devices = list(dict.fromkeys(devices + cpus))
            split = split_as_given(graph, [devices.index(owner) for owner in owners])
            return devices, split, dict(zip(on_cpu, map(devices.index, cpus), strict=True))
        shares: dict[Device, float] = {device: owners.count(device) for device in devices}
    else:
        shares = choose_devices(found, percents, options.devices)
    return list(shares), split_model(graph, list(shares.values()), options.split_mode), {}


def _stages_with_experts(graph: Graph) -> list[int]:
    operations = (each for own, _ in graph.passes for each in own)
    return [stage for stage, op in operations if isinstance(op, SortByExpert)]


def _plan_limits(
    setup: BackendSetup, graph: Graph, devices: list[Device], plan: ExecutionPlan
) -> Limits:
    max_tokens = _max_cache_tokens(setup, graph, devices, plan)
    limits = setup.plan_cache(most_tokens=max(max_tokens - padding_tokens(setup), 0))
    if setup.file.task != "generate":
        batch_tokens = min(setup.settings.batch_tokens, plan.max_rows)
        return replace(limits, cache_tokens=plan.max_rows, batch_tokens=batch_tokens)
    switches_rope = limits.context > graph.short_rope_tokens
    return replace(
        limits,
        draft_tokens=State.LOGGED_TOKENS if graph.states else MAX_LOGIT_ROWS - 1,
        draft_cost=0.2,
        short_rope_tokens=graph.short_rope_tokens if switches_rope else 0,
    )


def _max_cache_tokens(
    setup: BackendSetup, graph: Graph, devices: list[Device], plan: ExecutionPlan
) -> int:
    """The largest KV cache that fits each device's total memory, and its largest buffer."""
    layout = PageLayout(graph, setup.options.cache_type, graph.context)
    sequences = setup.settings.sequences
    window_pages = pages_for(setup.costs.window_tokens)  # the window pool grows no further
    page_limits = []
    for device, own in zip(devices, plan.device_plans, strict=True):
        # The bytes that each layer takes in one page of each pool.
        full, window, states = (list(map(len, layout.slices(own, pool).values())) for pool in Pool)
        fixed_bytes = own.weight_bytes + own.scratch_bytes + sequences * sum(states)
        usable_bytes = device.as_gpu().usable_bytes
        if fixed_bytes > usable_bytes:
            raise _too_large(device.name, fixed_bytes, f"has {_size(usable_bytes)} to use")
        matrices = [matrix.size_bytes for matrix in own.matrices]
        largest = max(own.scratch_bytes, sequences * max(states, default=0), *matrices)
        allowed = min(device.max_buffer_bytes, 1 << 33)  # the kernels' offsets are 32-bit
        if largest > allowed:
            raise _too_large(device.name, largest, f"allows {_size(allowed)} in one buffer")
        if not device.is_gpu and sum(matrices) > _MAX_CPU_MATRIX_BYTES:
            raise _too_large(device.name, sum(matrices), f"allows {_size(_MAX_CPU_MATRIX_BYTES)}")
        if full or window:
            pages = (usable_bytes - fixed_bytes) // sum(full + window)
            if pages > window_pages:
                left_bytes = usable_bytes - fixed_bytes - window_pages * sum(window)
                pages = left_bytes // sum(full) if full else _UNLIMITED_TOKENS
            page_limits += [pages, device.max_buffer_bytes // max(full + window)]
    return min([_UNLIMITED_TOKENS, *(PAGE_TOKENS * pages for pages in page_limits)])


def _too_large(where: str, needed: int, has: str) -> InvalidSettings:
    return InvalidSettings(
        f"the model is too large for {where}: it needs {_size(needed)} there, which {has}; use a "
        "smaller model, type or --batch-size, share it out with --gpus, or use --backend llamacpp"
    )


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
