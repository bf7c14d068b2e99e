"""The GGUF files of Ollama's own converter, which differ from those that llama.cpp defines.

This is the one description of those differences. They are of two kinds:

- **Metadata** that is missing, misnamed or wrong. `correct_keys` and `VOCABULARY_CORRECTORS` give
  the values that llama.cpp's converter would have written. `GgufFile` applies them, so every
  backend sees the corrected model, and the file itself is never changed.
- **Tensors** that are named or arranged otherwise. llama.cpp cannot load such a file without a
  rewritten copy of all its weights, so `layout_difference` describes it and the file is refused.

A file is recognized by its header alone, wherever it came from. Every value may be damaged, so
none is trusted to have the right type.
"""

import base64
import binascii
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from booster_core import TensorInfo

Metadata = Mapping[str, Any]
Tensors = Mapping[str, TensorInfo]

_PRE_TOKENIZER = "tokenizer.ggml.pre"
_CHARSMAP = "tokenizer.ggml.precompiled_charsmap"
_GEMMA3_1B_LAYERS = 26
_GEMMA3_SCALED_CONTEXT = 131072
# llama.cpp's converter writes none of these keys.
_OLLAMA_GEMMA3_KEYS = (
    *("tokenizer.ggml.add_padding_token", "tokenizer.ggml.add_unknown_token"),
    *("gemma3.rope.global.freq_base", "gemma3.rope.local.freq_base"),
)

# Architectures that only Ollama knows, and for which new metadata is not enough.
_OWN_ARCHITECTURES = ("gptoss", "qwen25vl", "deepseekocr", "glmocr", "nemotron_h_omni", "mllama")
# llama.cpp keeps vision and audio encoders in a second file, the projector.
_ENCODER_TENSOR = re.compile(r"(v|a|mm|model\.vision_tower)\.")
# By architecture, the names of tensors that llama.cpp knows by another name or not at all.
_OWN_TENSORS = {
    "gemma3": r"dense\.0\.weight",  # EmbeddingGemma
    "gemma4": r"blk\.\d+\.ffn_gate_inp\.per_expert_scale",
    "laguna": r"blk\.\d+\.attn_g\.weight",
    "lfm2": r"output_norm\.weight",
    "lfm2moe": r"output_norm\.weight",
    "nemotron_h_moe": r"blk\.\d+\.ffn_latent_in\.weight|mtp\..*",
    "qwen3next": r"blk\.\d+\.ssm_dt",
    "qwen35": r"blk\.\d+\.ssm_dt|mtp\..*",
    "qwen35moe": r"blk\.\d+\.ssm_dt|mtp\..*",
}

# Without the name of its pre-tokenizer, a BPE vocabulary cuts text into other words than the model
# was trained on. These architectures have one pre-tokenizer each.
_PRE_TOKENIZER_BY_ARCHITECTURE = {
    "command-r": "command-r",
    "dbrx": "dbrx",
    "falcon": "falcon",
    "gpt2": "gpt-2",
    "gptneox": "olmo",
    "mistral3": "tekken",
    "mpt": "mpt",
    "olmo2": "dbrx",
    "phi2": "phi-2",
    "qwen2": "qwen2",
    "qwen2moe": "qwen2",
    "qwen3": "qwen2",
    "qwen3moe": "qwen2",
    "starcoder": "starcoder",
    "starcoder2": "starcoder",
}
# Many families share the architecture `llama`. Their vocabularies differ in the id of the BOS
# token, or else in size.
_PRE_TOKENIZER_BY_BOS: dict[float, str] = {
    128000: "llama-bpe",  # Llama 3
    100000: "deepseek-llm",
    32013: "deepseek-coder",
}
_PRE_TOKENIZER_BY_VOCABULARY_SIZE: dict[float, str] = {
    49152: "smollm",  # Granite Code too, which splits text in the same way
    131072: "tekken",  # Mistral NeMo and its successors
}


def layout_difference(metadata: Metadata, tensors: Tensors) -> str | None:
    """How a model's tensors differ from what llama.cpp loads, or None if they do not."""
    architecture = metadata["general.architecture"]
    if architecture in _OWN_ARCHITECTURES:
        return f"its architecture is {architecture!r}"
    if "token_embd.weight" not in tensors:  # a projector, an adapter or a bare vocabulary
        return None
    if any(_ENCODER_TENSOR.match(name) for name in tensors):
        return "it holds a vision or audio encoder beside the language model"
    if pattern := _OWN_TENSORS.get(architecture):
        for name in tensors:
            if re.fullmatch(pattern, name):
                return f"it has a tensor named {name[:80]}"
    if architecture == "laguna" and any(key.startswith("laguna.rope.swa.") for key in metadata):
        return "it describes its attention layers in other terms"
    if architecture == "gemma3n" and "per_layer_token_embd.weight" in tensors:
        rows = tensors["token_embd.weight"].shape[:1]
        if rows != tensors["per_layer_token_embd.weight"].shape[:1]:
            return "its two embedding tables have vocabularies of different sizes"
    return None


def lacks_pre_tokenizer(metadata: Metadata) -> bool:
    """Old files name none, and Ollama's converter writes `default` for one it does not know."""
    is_bpe = metadata.get("tokenizer.ggml.model") == "gpt2"
    return is_bpe and metadata.get(_PRE_TOKENIZER) in (None, "", "default")


def correct_keys(metadata: Metadata) -> dict[str, Any]:
    """The keys to add to a model's metadata or to replace in it. Most files need none."""
    architecture = metadata.get("general.architecture")
    if not isinstance(architecture, str) or metadata.get("general.type") == "adapter":
        return {}
    corrections: dict[str, Any] = {}
    if correct := _CORRECTORS.get(architecture):
        corrections = correct(metadata)
    corrections |= _name_pre_tokenizer({**metadata, **corrections})
    return {key: value for key, value in corrections.items() if metadata.get(key) != value}


def _llava_projector(metadata: Metadata) -> dict[str, Any]:
    """The first projectors, LLaVA's, name no type because there was only one."""
    has_type = "clip.projector_type" in metadata or "clip.vision.projector_type" in metadata
    if has_type or metadata.get("clip.has_vision_encoder") is not True:
        return {}
    return {"clip.projector_type": "mlp"}


def _gemma(metadata: Metadata) -> dict[str, Any]:
    """SentencePiece puts a space before each text unless the file forbids it, as Gemma's must."""
    return _where_missing(metadata, {"tokenizer.ggml.add_space_prefix": False})


def _gemma3(metadata: Metadata) -> dict[str, Any]:
    has_ollamas_keys = any(key in metadata for key in _OLLAMA_GEMMA3_KEYS)
    if not has_ollamas_keys and "gemma3.attention.layer_norm_rms_epsilon" in metadata:
        return _gemma(metadata)
    defaults = {
        "gemma3.attention.layer_norm_rms_epsilon": 1e-6,
        "gemma3.rope.freq_base": metadata.get("gemma3.rope.global.freq_base", 1_000_000.0),
        "gemma3.rope.freq_base_swa": metadata.get("gemma3.rope.local.freq_base", 10_000.0),
    }
    # The sizes from 4B up reach their context by linear RoPE scaling, which the files leave out.
    if _number(metadata, "gemma3.context_length") >= _GEMMA3_SCALED_CONTEXT:
        defaults |= {"gemma3.rope.scaling.type": "linear", "gemma3.rope.scaling.factor": 8.0}
    corrections = _gemma(metadata) | _where_missing(metadata, defaults)
    # The 1B's files carry Gemma 2's soft cap on the logits. Gemma 3 has none.
    is_1b = metadata.get("gemma3.block_count") == _GEMMA3_1B_LAYERS
    if is_1b and metadata.get("gemma3.final_logit_softcapping") == 30:
        corrections["gemma3.final_logit_softcapping"] = 0.0
    return corrections


def _gemma4(metadata: Metadata) -> dict[str, Any]:
    """Gemma 4's tokenizer is a kind of BPE, which the files call SentencePiece."""
    if metadata.get("tokenizer.ggml.model") != "llama" or metadata.get(_PRE_TOKENIZER) != "gemma4":
        return {}
    return {"tokenizer.ggml.model": "gemma4"}


def _mistral3(metadata: Metadata) -> dict[str, Any]:
    new_names = {
        "rope.scaling.beta_fast": "rope.scaling.yarn_beta_fast",
        "rope.scaling.beta_slow": "rope.scaling.yarn_beta_slow",
        "rope.scaling.mscale_all_dim": "rope.scaling.yarn_log_multiplier",
        "rope.scaling_beta": "attention.temperature_scale",
    }
    renamed = {
        f"mistral3.{new}": metadata[f"mistral3.{old}"]
        for old, new in new_names.items()
        if f"mistral3.{old}" in metadata
    }
    return _where_missing(metadata, renamed)


def _olmo2(metadata: Metadata) -> dict[str, Any]:
    """llama.cpp works out YaRN's attention factor, and multiplies it by the one in the file.

    These files hold the whole factor, which would then be applied twice.
    """
    scale = _number(metadata, "olmo2.rope.scaling.factor")
    whole = _number(metadata, "olmo2.rope.scaling.attn_factor")
    if metadata.get("olmo2.rope.scaling.type") != "yarn" or scale <= 1 or whole <= 1:
        return {}
    return {"olmo2.rope.scaling.attn_factor": whole / (1 + 0.1 * math.log(scale))}


def _olmo3(metadata: Metadata) -> dict[str, Any]:
    renamed = _rename_architecture(metadata, "olmo2")
    return renamed | _olmo2(renamed)


def _glm4moelite(metadata: Metadata) -> dict[str, Any]:
    """GLM-4.7-Flash, which llama.cpp runs as DeepSeek 2 with multi-head latent attention (MLA).

    The files give the sizes of a head where llama.cpp wants those of the one cached latent.
    """
    corrections = _rename_architecture(metadata, "deepseek2")
    rank = _number(metadata, "glm4moelite.attention.kv_lora_rank")
    rotated = _number(metadata, "glm4moelite.rope.dimension_count")
    key_length = _number(metadata, "glm4moelite.attention.key_length")
    value_length = _number(metadata, "glm4moelite.attention.value_length") or key_length
    corrections |= {
        "deepseek2.attention.head_count_kv": 1,
        "deepseek2.attention.key_length": rank + rotated,
        "deepseek2.attention.value_length": rank,
        "deepseek2.attention.key_length_mla": key_length,
        "deepseek2.attention.value_length_mla": value_length,
        _PRE_TOKENIZER: "glm4",
    }
    defaults = {
        "deepseek2.expert_gating_func": 2,  # sigmoid
        "deepseek2.expert_group_count": 1,
        "deepseek2.expert_group_used_count": 1,
    }
    # llama.cpp reads no list of end tokens. After EOS come those that end a turn and a tool call.
    end_tokens = metadata.get("tokenizer.ggml.eos_token_ids")
    if isinstance(end_tokens, list):
        keys = ("tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id")
        defaults |= dict(zip(keys, end_tokens[1:], strict=False))
    return corrections | _where_missing({**metadata, **corrections}, defaults)


def _qwen35(metadata: Metadata) -> dict[str, Any]:
    architecture = metadata["general.architecture"]
    corrections: dict[str, Any] = {}
    key = f"{architecture}.rope.dimension_sections"
    sections = metadata.get(key)
    if isinstance(sections, list) and len(sections) == 3:  # llama.cpp's M-RoPE has a fourth
        corrections[key] = [*sections, 0]
    key = f"{architecture}.attention.head_count_kv"
    kv_heads = metadata.get(key)
    if isinstance(kv_heads, list) and kv_heads:  # with 0 for each recurrent layer
        corrections[key] = max(kv_heads)
    return corrections


_CORRECTORS: dict[str, Callable[[Metadata], dict[str, Any]]] = {
    "clip": _llava_projector,
    "gemma": _gemma,
    "gemma2": _gemma,
    "gemma3": _gemma3,
    "gemma3n": _gemma,
    "gemma4": _gemma4,
    "glm4moelite": _glm4moelite,
    "mistral3": _mistral3,
    "olmo2": _olmo2,
    "olmo3": _olmo3,
    "qwen35": _qwen35,
    "qwen35moe": _qwen35,
}


def _name_pre_tokenizer(metadata: Metadata) -> dict[str, Any]:
    if not lacks_pre_tokenizer(metadata):
        return {}
    architecture = metadata["general.architecture"]
    name = (
        _PRE_TOKENIZER_BY_ARCHITECTURE.get(architecture)
        or _PRE_TOKENIZER_BY_BOS.get(_number(metadata, "tokenizer.ggml.bos_token_id"))
        or _PRE_TOKENIZER_BY_VOCABULARY_SIZE.get(_number(metadata, f"{architecture}.vocab_size"))
    )
    return {_PRE_TOKENIZER: name} if name else {}


def _drop_tokens_without_embeddings(metadata: Metadata, tensors: Tensors) -> dict[str, Any]:
    """Gemma 3's text models list an image token after the last one that has an embedding."""
    embeddings = tensors.get("token_embd.weight")
    rows = math.prod(embeddings.shape[:-1]) if embeddings else 0
    corrections = {}
    for key in ("tokenizer.ggml.tokens", "tokenizer.ggml.scores", "tokenizer.ggml.token_type"):
        values = metadata.get(key)
        if isinstance(values, list) and len(values) > rows > 0:
            corrections[key] = values[:rows]
    return corrections


def _decode_charsmap(metadata: Metadata, tensors: Tensors) -> dict[str, Any]:
    """Snowflake Arctic Embed 2 has its normalizer as base64, one character to a string."""
    characters = metadata.get(_CHARSMAP)
    if not (isinstance(characters, list) and characters and isinstance(characters[0], bytes)):
        return {}
    try:
        return {_CHARSMAP: base64.b64decode(b"".join(characters), validate=True)}
    except binascii.Error:
        return {}  # the backend reports the damaged key


VOCABULARY_CORRECTORS = {"gemma3": _drop_tokens_without_embeddings, "bert": _decode_charsmap}
"""Each takes metadata that was read with its vocabulary, and gives the arrays to replace."""


def _rename_architecture(metadata: Metadata, name: str) -> dict[str, Any]:
    """An architecture's keys begin with its name, so each is repeated under the new one."""
    prefix = metadata["general.architecture"] + "."
    renamed = {
        f"{name}.{key.removeprefix(prefix)}": value
        for key, value in metadata.items()
        if key.startswith(prefix)
    }
    return renamed | {"general.architecture": name}


def _where_missing(metadata: Metadata, defaults: Metadata) -> dict[str, Any]:
    return {key: value for key, value in defaults.items() if key not in metadata}


def _number(metadata: Metadata, key: str) -> float:
    """The key's value, or 0 if that is missing or not a finite number."""
    value = metadata.get(key)
    return value if isinstance(value, int | float) and math.isfinite(value) else 0
