"""The architectures. Each is a function that writes its forward pass into a graph.

`attention.py`, `rope.py` and `feed_forward.py` hold the layers that architectures share.
"""

from collections.abc import Callable, Sequence

from booster_core import BackendSetup, BoosterError, InvalidModel, ModelFile

from .._graph.graph import Graph, Head
from .._graph.head import HeadGraph
from .._model.lora import Adapter
from .._model.reader import Hparams, unsupported
from .bert import bert_embedder, bert_reranker
from .gemma import gemma, gemma2, gemma3, gemma4, gemma4_head
from .gpt_oss import gpt_oss
from .lfm2 import lfm2
from .llama import bitnet, granite, llama, mistral3, phi3, qwen2, qwen3, smollm3
from .qwen35 import qwen35, qwen35_head

Architecture = Callable[[Graph], None]

ARCHITECTURES: dict[str, dict[str, Architecture]] = {
    "generate": {
        "llama": llama,
        "mistral3": mistral3,
        "smollm3": smollm3,
        "gemma": gemma,
        "gemma2": gemma2,
        "gemma3": gemma3,
        "gemma4": gemma4,
        "qwen2": qwen2,
        "qwen3": qwen3,
        "qwen3moe": qwen3,
        "qwen35": qwen35,
        "qwen35moe": qwen35,
        "granite": granite,
        "granitemoe": granite,
        "gpt-oss": gpt_oss,
        "lfm2": lfm2,
        "lfm2moe": lfm2,
        "phi3": phi3,
        "bitnet": bitnet,
    },
    "embed": {"bert": bert_embedder},
    "rerank": {"bert": bert_reranker},
}
"""The functions by a model's task, and then by its `general.architecture`."""

HEADS: dict[tuple[str, str], Callable[[HeadGraph], Head]] = {
    ("qwen35", "qwen35"): qwen35_head,
    ("qwen35moe", "qwen35moe"): qwen35_head,
    ("gemma4", "gemma4-assistant"): gemma4_head,
}
"""The multi-token-prediction heads, by the architectures of the model's file and of the head's."""


def build_graph(
    file: ModelFile, adapter_files: Sequence[ModelFile] = (), head_file: ModelFile | None = None
) -> Graph:
    """Build a model's forward pass. Raises InvalidModel if this backend cannot run it."""
    architecture = _find(file)
    _refuse_variants(file)
    adapters = [Adapter(adapter, file) for adapter in adapter_files]
    graph = Graph(file, adapters)
    architecture(graph)
    if graph.tensors.unused:
        raise unsupported(f"a variant of this architecture with {min(graph.tensors.unused)}")
    for adapter in adapters:
        adapter.check_all_used()
    if head_file:
        head = HEADS.get((file.architecture, head_file.architecture))
        if not head:
            raise unsupported(f"a {head_file.architecture} head on a {file.architecture} model")
        _refuse_variants(head_file)
        graph.head = head(HeadGraph(graph, head_file))
    return graph


def build_with_head(setup: BackendSetup) -> tuple[Graph, list[str]]:
    """The graph with the first MTP head that works, if any does, and the faults of the others."""
    file = setup.file
    problems: list[str] = []
    head_files = [setup.head_file] if setup.head_file else []
    if (file.architecture, file.architecture) in HEADS and _has_own_head(file):
        head_files.append(file)
    if "mtp" in setup.settings.drafters and file.task == "generate":
        for head_file in head_files:
            try:
                return build_graph(file, setup.adapter_files, head_file), problems
            except (BoosterError, OSError) as error:
                cause = error.cause if isinstance(error, BoosterError) else error
                problems.append(f"the MTP head in {head_file.path} is not used: {cause}")
    return build_graph(file, setup.adapter_files), problems


def _has_own_head(file: ModelFile) -> bool:
    return any(".nextn." in name for name in file.read_tensors())


def _find(file: ModelFile) -> Architecture:
    name = file.architecture
    if name in ARCHITECTURES[file.task]:
        return ARCHITECTURES[file.task][name]
    if "bitnet" in name.lower() and file.task == "generate":
        raise InvalidModel(
            f"the BitNet variant {name!r} is not supported, only `bitnet` as llama.cpp "
            "defines it; get a file that llama.cpp converted, of type TQ1_0 or TQ2_0"
        )
    purpose = "" if file.task == "generate" else f" in a model that is made to {file.task}"
    raise unsupported(f"the architecture {name!r}{purpose}")


def _refuse_variants(file: ModelFile) -> None:
    """Refuse the features that llama.cpp lets a file of any architecture switch on."""
    hparams = Hparams(file)
    if hparams.get("classifier_free_guidance"):
        raise unsupported("a model that needs classifier-free guidance")
    if hparams.count("expert_group_count", 0, least=0) > 1:
        raise unsupported("a model that chooses its experts by groups")
    if any(key.startswith("prism.") for key in file.metadata):
        raise unsupported("weights that were folded with a Hadamard transform")
