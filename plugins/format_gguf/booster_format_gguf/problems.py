"""Finds the faults in a header for which no backend may run a model, and what to pull instead."""

import math
import re

from .dialects import Metadata, Tensors, lacks_pre_tokenizer, layout_difference
from .header import count_parameters

_HUB_REPOSITORY = re.compile(r"https://huggingface\.co/([\w.-]+/[\w.-]+)/?", re.ASCII)
_NO_POOLING, RANK_POOLING = 0, 4
_DRAFT_ARCHITECTURES = ("eagle3", "dflash", "gemma4-assistant")
DRAFT_PROBLEM = (
    "it is a draft file, which only speeds up another model by speculative decoding. "
    "Pull that model instead"
)

# By the architecture of the file that is refused: repositories of files that llama.cpp's own
# converter made, each under its model's parameters in billions.
_RELEASES: dict[str, dict[float, str]] = {
    "deepseek2": {
        30: "ggml-org/GLM-4.7-Flash-GGUF",
        671: "bartowski/deepseek-ai_DeepSeek-V3.1-GGUF",
    },
    "deepseekocr": {3: "ggml-org/DeepSeek-OCR-GGUF"},
    "gemma-embedding": {0.3: "ggml-org/embeddinggemma-300M-qat-q4_0-GGUF"},
    "gemma3": {
        0.27: "ggml-org/functiongemma-270m-it-GGUF",
        1: "ggml-org/gemma-3-1b-it-GGUF",
        4: "ggml-org/gemma-3-4b-it-GGUF",
        12: "ggml-org/gemma-3-12b-it-GGUF",
        27: "ggml-org/gemma-3-27b-it-GGUF",
    },
    "gemma3n": {4.5: "ggml-org/gemma-3n-E2B-it-GGUF", 6.9: "ggml-org/gemma-3n-E4B-it-GGUF"},
    "gemma4": {
        5: "ggml-org/gemma-4-E2B-it-GGUF",
        8: "ggml-org/gemma-4-E4B-it-GGUF",
        12: "ggml-org/gemma-4-12B-it-GGUF",
        26: "ggml-org/gemma-4-26B-A4B-it-GGUF",
        31: "ggml-org/gemma-4-31B-it-GGUF",
    },
    "glmocr": {1: "ggml-org/GLM-OCR-GGUF"},
    "gptoss": {21: "ggml-org/gpt-oss-20b-GGUF", 117: "ggml-org/gpt-oss-120b-GGUF"},
    "laguna": {33: "poolside/Laguna-XS-2.1-GGUF"},
    "lfm2": {1.2: "LiquidAI/LFM2.5-1.2B-Thinking-GGUF", 2.6: "LiquidAI/LFM2.5-2.6B-GGUF"},
    "llama4": {109: "ggml-org/Llama-4-Scout-17B-16E-Instruct-GGUF"},
    "mistral3": {
        3.8: "mistralai/Ministral-3-3B-Instruct-2512-GGUF",
        9: "mistralai/Ministral-3-8B-Instruct-2512-GGUF",
        14: "mistralai/Ministral-3-14B-Instruct-2512-GGUF",
        24: "ggml-org/Mistral-Small-3.1-24B-Instruct-2503-GGUF",
    },
    # llama.cpp does not run Llama 3.2 Vision at all, so this is another model that sees images.
    "mllama": {8: "ggml-org/Qwen2.5-VL-7B-Instruct-GGUF"},
    "nemotron_h_moe": {
        32: "ggml-org/NVIDIA-Nemotron-3-Nano-30B-A3B-GGUF",
        120: "unsloth/NVIDIA-Nemotron-3-Super-120B-A12B-GGUF",
    },
    "nemotron_h_omni": {33: "unsloth/NVIDIA-Nemotron-3-Nano-Omni-30B-A3B-Reasoning-GGUF"},
    "olmo2": {7: "unsloth/Olmo-3-7B-Instruct-GGUF"},
    "qwen25vl": {
        3.8: "ggml-org/Qwen2.5-VL-3B-Instruct-GGUF",
        8: "ggml-org/Qwen2.5-VL-7B-Instruct-GGUF",
        33: "ggml-org/Qwen2.5-VL-32B-Instruct-GGUF",
        73: "ggml-org/Qwen2.5-VL-72B-Instruct-GGUF",
    },
    "qwen35": {
        0.9: "ggml-org/Qwen3.5-0.8B-GGUF",
        2.3: "bartowski/Qwen_Qwen3.5-2B-GGUF",
        4.7: "unsloth/Qwen3.5-4B-GGUF",
        9.7: "lmstudio-community/Qwen3.5-9B-GGUF",
        28: "ggml-org/Qwen3.8-27B-GGUF",
    },
    "qwen35moe": {36: "unsloth/Qwen3.5-35B-A3B-GGUF", 400: "unsloth/Qwen3.5-397B-A17B-GGUF"},
    "qwen3moe": {30: "ggml-org/Qwen3-Coder-30B-A3B-Instruct-Q8_0-GGUF"},
    "qwen3next": {80: "ggml-org/Qwen3-Coder-Next-GGUF"},
    "qwen3vl": {
        2: "Qwen/Qwen3-VL-2B-Instruct-GGUF",
        4.4: "Qwen/Qwen3-VL-4B-Instruct-GGUF",
        8.8: "Qwen/Qwen3-VL-8B-Instruct-GGUF",
    },
    "qwen3vlmoe": {31: "unsloth/Qwen3-VL-30B-A3B-Instruct-GGUF"},
}


def find_problem(metadata: Metadata, tensors: Tensors) -> str | None:
    """Why the model would fail to load or give wrong results, and what to pull instead.

    `metadata` must include the corrections of `correct_keys`.
    """
    architecture = metadata["general.architecture"]
    if is_draft(metadata, tensors):
        return DRAFT_PROBLEM
    if difference := layout_difference(metadata, tensors):
        if architecture == "gemma3" and "dense.0.weight" in tensors:
            architecture = "gemma-embedding"
        advice = pull_advice(architecture, count_parameters(tensors))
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


def is_draft(metadata: Metadata, tensors: Tensors) -> bool:
    """Whether the file is a multi-token-prediction (MTP) head or another drafter for a model.

    Such a file works on the hidden states of its model, so it cannot run alone.
    """
    architecture = metadata.get("general.architecture")
    if architecture in _DRAFT_ARCHITECTURES:
        return True
    # An MTP head has its model's architecture, but only the layers that follow the model's own.
    has_mtp_layers = bool(metadata.get(f"{architecture}.nextn_predict_layers"))
    return has_mtp_layers and not any(name.startswith("blk.0.") for name in tensors)


def pull_advice(architecture: str, parameters: int) -> str:
    """A sentence that ends with a command, for the release that is nearest in size."""
    advice = "Pull a GGUF release from Hugging Face instead"
    if not (releases := _RELEASES.get(architecture)):
        return f"{advice}: booster pull hf.co/OWNER/REPO"
    billions = max(parameters, 1) / 1e9
    nearest = min(releases, key=lambda size: abs(math.log(size / billions)))
    return f"{advice}, such as: booster pull hf.co/{releases[nearest]}"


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
    """The end of a sentence, with the command that pulls the model's original safetensors."""
    for key in ("general.source.url", "general.source.repo_url"):
        if found := _HUB_REPOSITORY.fullmatch(str(metadata.get(key))):
            return f": booster pull hf.co/{found[1]}"
    return ", such as: booster pull hf.co/cross-encoder/ms-marco-MiniLM-L6-v2"
