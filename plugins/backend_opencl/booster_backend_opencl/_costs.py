"""What this backend adds to the estimate of a model's memory. It loads no driver."""

from booster_core import BackendSetup, Checkpoints, Costs, InvalidModel

from ._architectures import describe
from ._graph.graph import Graph
from ._graph.operations import Merge
from ._graph.sizes import PAGE
from ._plan.planner import make_plan
from ._plan.pools import PageLayout, Pool
from ._plan.split import split_model
from ._pooling import Pooling


def costs(setup: BackendSetup) -> Costs:
    """Raises InvalidModel for what it cannot run."""
    file, settings = setup.file, setup.settings
    if file.format != "gguf":
        raise InvalidModel("the OpenCL backend reads only GGUF, and this is a legacy GGML file")
    graph = describe(file, setup.adapter_files)
    rows = batch_rows(setup, graph)
    plan = make_plan(graph, split_model(graph, [1], "layer"), [True], rows)
    layout = PageLayout(graph, setup.options.cache_type, graph.context)
    pass_bytes = plan.works[0].scratch_bytes
    if file.task != "generate":
        Pooling(file, graph)
        pass_bytes += (rows + padding_tokens(setup)) * layout.page_bytes[Pool.FULL_POOL] // PAGE
    windows = [cache for cache in graph.caches if layout.pool_of(cache) == Pool.WINDOW_POOL]
    number_bytes = layout.square.itemsize / (32 * PAGE) * _head_padding(graph)
    left_bytes = setup.free_bytes - file.size_bytes
    has_named_devices = setup.options.devices and settings.gpus is None
    return Costs(
        process_bytes=25_000_000,
        tokenizer_bytes=1300 if file.metadata.get("tokenizer.ggml.model") == "t5" else 700,
        key_bytes=number_bytes,
        value_bytes=number_bytes,
        padding_tokens=padding_tokens(setup),
        window_layers=frozenset(cache.stage - 1 for cache in windows),
        window_tokens=PAGE * layout.window_pages(settings.sequences, rows, left_bytes // 4),
        pass_bytes=pass_bytes,
        copied_bytes=graph.tensors.widened_bytes,
        pages_weights=False,
        checkpoints=Checkpoints.EACH_SEQUENCE if windows or graph.states else 0,
        looks_up_on_cpu=False,
        gpu_layers=graph.keys.count("block_count") + 1 if has_named_devices else None,
        lacks="it takes no images" if settings.projector else None,
    )


def padding_tokens(setup: BackendSetup) -> int:
    """Each sequence may leave most of its last page empty."""
    return (setup.settings.sequences + 1) * PAGE


def batch_rows(setup: BackendSetup, graph: Graph) -> int:
    """The most in one pass. An encoder reads a passage whole, however long it is."""
    settings = setup.settings
    rows = min(settings.batch_tokens, settings.cache_tokens or settings.batch_tokens)
    if setup.file.task == "generate":
        return rows
    return max(rows, min(settings.context or graph.context, graph.context))


def _head_padding(graph: Graph) -> float:
    """How much larger a head is in the cache than in the model."""
    merges = (operation for _, operation in graph.operations if isinstance(operation, Merge))
    return max((merge.head / merge.values for merge in merges), default=1)
