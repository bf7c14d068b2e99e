"""Loads a model: reads it, divides it, checks that it fits, and only then touches a device."""

from dataclasses import replace

from booster_core import Backend, BackendSetup, InvalidSettings, Span

from ._device.choice import choose_devices
from ._device.discovery import find_devices
from ._device.source import choose_variant
from ._graph.split import split_model
from ._graph.steps import PAGE
from ._graph.transformer import plan_transformer
from ._model.keys import damaged
from ._model.model import Model
from ._options import Options
from ._pages import pages_for
from ._tokenizer import read_vocabulary

_DRAFT_TOKENS = 31  # with the token before it, the longest batch that a CPU runs fused


def load(setup: BackendSetup) -> Backend:
    file, settings = setup.file, setup.settings
    options: Options = setup.options
    model = Model(file)
    cache_folder = setup.cache_folder / "opencl"
    shares = choose_devices(find_devices(setup.threads, cache_folder), settings.gpus, options.devices)

    # These import pyopencl, which must come after `find_devices` has set PoCL's variables.
    import pyopencl as cl

    from ._backend import OpenCLBackend
    from ._device.cache import token_bytes
    from ._device.shard import Shard
    from ._fit import fitting_tokens

    devices = list(shares)
    variants = [choose_variant(device, model, options.kernels) for device in devices]
    split = split_model(model, list(shares.values()), options.split_mode)
    rows = min(settings.batch_tokens, settings.cache_tokens or settings.batch_tokens)
    plan = plan_transformer(model, split, len(devices), rows)
    vocabulary = read_vocabulary(
        file.read_tokenizer(), name=str(file.metadata.get("general.name", ""))
    )
    if len(vocabulary.pieces) != model.vocabulary:
        raise damaged(f"it has {len(vocabulary.pieces)} tokens and {model.vocabulary} embeddings")

    # Each sequence may leave most of its last page empty.
    spare = settings.sequences + 1
    tokens = max(fitting_tokens(devices, plan, model.head, setup.free_bytes) - spare * PAGE, 0)
    each = model.layers * model.kv_heads * token_bytes(model.head)
    limits = setup.plan_cache(
        trained_context=model.context, token_bytes=each, device_bytes=tokens * each
    )
    limits = replace(limits, draft_tokens=_DRAFT_TOKENS, draft_cost=0.15)
    pages = pages_for(limits.cache_tokens) + settings.sequences
    try:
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
                cache_folder=cache_folder,
            )
            for device, variant, work in zip(devices, variants, plan.works, strict=True)
        ]
        backend = OpenCLBackend(model, plan, shards, pages, limits, vocabulary)
        # Drivers finish compiling, and find the memory, only when a kernel first runs.
        backend.forward([Span(seq=0, start=0, tokens=[0], logits=1)])
        backend.truncate(0, 0)
    except cl.Error as error:
        raise InvalidSettings(
            f"OpenCL could not load the model ({error}); if other programs use the device's "
            "memory, close them or lower the context"
        ) from None
    backend.on_gpu = any(device.is_gpu for device in devices)
    backend.device = " + ".join(
        f"{device.name} ({variant.name} kernels)"
        for device, variant in zip(devices, variants, strict=True)
    )
    return backend
