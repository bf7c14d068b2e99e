"""This backend's part of a model's memory estimate. Computing it loads no OpenCL driver."""

from booster_core import BackendSetup, Checkpoints, Costs

from ._architectures import build_with_head
from ._architectures.bert import Pooling
from ._graph.graph import Graph
from ._graph.operations import AttentionMerge
from ._graph.sizes import PAGE_TOKENS
from ._plan.plan import DevicePlan
from ._plan.planner import make_plan
from ._plan.pools import PageLayout, Pool
from ._plan.split import split_model


def costs(setup: BackendSetup) -> Costs:
    """Plan the model for one device to learn its sizes. Raises InvalidModel if it cannot run."""
    file, settings = setup.file, setup.settings
    graph, _ = build_with_head(setup)
    rows = max_batch_rows(setup, graph)
    plan = make_plan(graph, split_model(graph, [1], "layer"), ["x86"], rows)
    layout = PageLayout(graph, setup.options.cache_type, graph.context)
    pass_bytes = plan.device_plans[0].scratch_bytes
    if file.task != "generate":
        Pooling(file, graph)  # raises if the encoder's head is not supported
        token_bytes = layout.page_bytes[Pool.FULL_POOL] // PAGE_TOKENS
        pass_bytes += (rows + padding_tokens(setup)) * token_bytes
    windows = [cache for cache in graph.caches if layout.pool_of(cache) == Pool.WINDOW_POOL]
    element_bytes = layout.kv_tile.itemsize / (32 * PAGE_TOKENS) * _head_padding(graph)
    window_budget_bytes = (setup.free_bytes - file.size_bytes) // 4
    window_pages = layout.window_pages(settings.sequences, rows, window_budget_bytes)
    state_bytes = sum(4 * state.floats for state in graph.states)
    has_named_devices = setup.options.devices and settings.gpus is None
    head_bytes, head_token_bytes = _head_file_bytes(setup, graph, plan.device_plans[0], layout)
    return Costs(
        process_bytes=25_000_000,
        tokenizer_bytes=1300 if file.metadata.get("tokenizer.ggml.model") == "t5" else 700,
        key_bytes=element_bytes,
        value_bytes=element_bytes,
        state_scale=layout.page_bytes[Pool.STATE_POOL] / state_bytes if state_bytes else 1,
        padding_tokens=padding_tokens(setup),
        window_layers=frozenset(cache.stage - 1 for cache in windows),
        window_tokens=PAGE_TOKENS * window_pages,
        pass_bytes=pass_bytes,
        copied_bytes=graph.tensors.widened_bytes,
        head_bytes=head_bytes,
        head_token_bytes=head_token_bytes,
        pages_weights=False,
        checkpoints=Checkpoints.EACH_SEQUENCE if windows or graph.states else 0,
        looks_up_on_cpu=False,
        splits_experts=setup.options.split_mode == "layer",
        gpu_layers=graph.hparams.count("block_count") + 1 if has_named_devices else None,
        smaller_cache="give -o cache_type=q8_0",
        lacks="it takes no images" if settings.projector else None,
    )


def padding_tokens(setup: BackendSetup) -> int:
    """Each sequence may leave most of its last page empty."""
    return (setup.settings.sequences + 1) * PAGE_TOKENS


def max_batch_rows(setup: BackendSetup, graph: Graph) -> int:
    """The most tokens in one pass. An encoder reads a passage whole, however long it is."""
    settings = setup.settings
    rows = min(settings.batch_tokens, settings.cache_tokens or settings.batch_tokens)
    if setup.file.task == "generate":
        return rows
    return max(rows, min(settings.context or graph.context, graph.context))


def _head_file_bytes(
    setup: BackendSetup, graph: Graph, plan: DevicePlan, layout: PageLayout
) -> tuple[int, int]:
    """An MTP head's weights, and its KV cache for one token, if it comes from a file of its own.

    The core counts a head in the model's file as one more layer.
    """
    head = graph.head
    if not head or head.file is setup.file:
        return 0, 0
    own = (each for each in plan.matrices if each.weights[0].tensor.path in head.file.parts)
    token_bytes = layout.cache_bytes(head.cache) // PAGE_TOKENS if head.cache else 0
    return sum(matrix.size_bytes for matrix in own), token_bytes


def _head_padding(graph: Graph) -> float:
    """How much larger a head is in the cache than in the model."""
    merges = (op for _, op in graph.operations if isinstance(op, AttentionMerge))
    return max((merge.head_size / merge.unpadded_size for merge in merges), default=1)
