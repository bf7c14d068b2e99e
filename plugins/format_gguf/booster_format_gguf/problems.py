"""Finds in a header the faults for which no backend may run a model."""

import math
import re

from .dialects import Metadata, Tensors, lacks_pre_tokenizer, layout_difference
from .drafts import DRAFT_PROBLEM, has_draft_header
from .releases import pull_advice

_HUB_REPOSITORY = re.compile(r"https://huggingface\.co/([\w.-]+/[\w.-]+)/?", re.ASCII)
_NO_POOLING, RANK_POOLING = 0, 4


def find_problem(metadata: Metadata, tensors: Tensors) -> str | None:
    """Why the model would fail to load or give wrong results, and what to pull instead.

    `metadata` must include the corrections of `correct_keys`.
    """
    architecture = metadata["general.architecture"]
    if has_draft_header(metadata, tensors):
        return DRAFT_PROBLEM
    if difference := layout_difference(metadata, tensors):
        if architecture == "gemma3" and "dense.0.weight" in tensors:
            architecture = "gemma-embedding"
        parameters = sum(math.prod(tensor.shape) for tensor in tensors.values())
        advice = pull_advice(architecture, parameters)
        return f"the file is in a layout that only Ollama reads: {difference}. {advice}"
    if _has_lost_its_pooler(metadata, tensors):
        return (
            "this BERT reranker has lost its pooler (cls.weight), which llama.cpp's converter "
            "drops, and would rank at random. Pull the original safetensors instead, which "
            f"Booster converts with the pooler{_original_pull(metadata)}"
        )
    if lacks_pre_tokenizer(metadata):
        return (
            "the file does not name its pre-tokenizer (tokenizer.ggml.pre), so text would be cut "
            "into other tokens than the model was trained on. Pull a newer GGUF release of the "
            "model, or its safetensors, instead: booster pull hf.co/OWNER/REPO"
        )
    return None


def _has_lost_its_pooler(metadata: Metadata, tensors: Tensors) -> bool:
    """BERT, RoBERTa and DistilBERT all have a dense layer before their classifier.

    Rerankers of other architectures, such as Jina's and Qwen3, rightly have a single layer.
    """
    if metadata["general.architecture"] != "bert":
        return False
    # With any other pooling the model embeds, and its classifier is not used.
    if metadata.get("bert.pooling_type") not in (None, _NO_POOLING, RANK_POOLING):
        return False
    pooler = tensors.get("cls.weight")
    if pooler is None:
        return "cls.output.weight" in tensors
    # A classifier whose labels have no names is stored under the pooler's name, but is not square.
    is_square = len(pooler.shape) == 2 and pooler.shape[0] == pooler.shape[1]
    return not is_square


def _original_pull(metadata: Metadata) -> str:
    for key in ("general.source.url", "general.source.repo_url"):
        if found := _HUB_REPOSITORY.fullmatch(str(metadata.get(key))):
            return f": booster pull hf.co/{found[1]}"
    return ", such as: booster pull hf.co/cross-encoder/ms-marco-MiniLM-L6-v2"
