"""Which pull to recommend in place of a file that cannot run."""

import math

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


def pull_advice(architecture: str, parameters: int) -> str:
    """A sentence that ends with a command, for the release that is nearest in size."""
    advice = "Pull a GGUF release from Hugging Face instead"
    if not (releases := _RELEASES.get(architecture)):
        return f"{advice}: booster pull hf.co/OWNER/REPO"
    billions = max(parameters, 1) / 1e9
    nearest = min(releases, key=lambda size: abs(math.log(size / billions)))
    return f"{advice}, such as: booster pull hf.co/{releases[nearest]}"
