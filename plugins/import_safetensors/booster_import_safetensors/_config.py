"""Reads a decoder's config files, and refuses the settings that llama.cpp cannot run."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from booster_core import InvalidModel

from ._architectures import ARCHITECTURES, Architecture
from ._files import Schema, parse, parse_optional, read_json
from ._writer import Metadata

# The upper bounds are what GGUF's 32-bit fields hold.
Count = Annotated[int, Field(gt=0, lt=2**31)]
Positive = Annotated[float, Field(gt=0, lt=1e38)]
LayerCount = Annotated[int, Field(gt=0, le=512)]  # llama.cpp's limit
_Probability = Annotated[float, Field(ge=0, le=1)]

IDEFICS3 = ("idefics3", "smolvlm")
# transformers leaves out of a nested config what equals Llama's defaults.
_IDEFICS3_TEXT = {
    "model_type": "llama",
    "vocab_size": 32000,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
}


class Config(Schema):
    """A decoder's config.json, under the key names of transformers."""

    model_type: str
    architectures: list[str] | None = None
    auto_map: dict[str, Any] | None = None

    vocab_size: Count
    hidden_size: Count
    intermediate_size: Count
    num_hidden_layers: LayerCount
    num_attention_heads: Count
    num_key_value_heads: Count | None = None
    head_dim: Count | None = None
    max_position_embeddings: Count
    rms_norm_eps: Positive = 1e-6
    hidden_act: str | None = None
    hidden_activation: str | None = None
    tie_word_embeddings: bool = False
    attention_bias: bool = False
    mlp_bias: bool = False

    rope_theta: Positive = 1e4
    rope_local_base_freq: Positive | None = None
    rope_scaling: dict[str, Any] | None = None
    rope_parameters: dict[str, Any] | None = None
    partial_rotary_factor: Positive | None = None
    original_max_position_embeddings: Count | None = None

    sliding_window: Count | None = None
    use_sliding_window: bool = True
    max_window_layers: int = 0
    sliding_window_pattern: Count | None = None
    layer_types: list[Literal["full_attention", "sliding_attention"]] | None = None
    use_bidirectional_attention: bool | None = None
    query_pre_attn_scalar: Positive | None = None
    attn_logit_softcapping: Positive | None = None
    final_logit_softcapping: Positive | None = None

    embedding_multiplier: Positive = 1.0
    attention_multiplier: Positive = 1.0
    residual_multiplier: Positive = 1.0
    logits_scaling: Positive = 1.0

    num_local_experts: Annotated[int, Field(ge=0, le=1024)] | None = None  # llama.cpp's limit
    num_experts_per_tok: NonNegativeInt | None = None
    shared_intermediate_size: Annotated[int, Field(ge=0, lt=2**31)] = 0

    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.model_type]

    @property
    def gguf_architecture(self) -> str:
        if self.expert_count and self.architecture.name_with_experts:
            return self.architecture.name_with_experts
        return self.architecture.name

    @property
    def expert_count(self) -> int:
        """The experts that a layer's router chooses among, or 0 in a dense model."""
        return (self.num_local_experts or 0) if self.architecture.name_with_experts else 0

    @property
    def shared_expert_size(self) -> int:
        return self.shared_intermediate_size if self.architecture.shared_expert else 0

    @property
    def ffn_size(self) -> int:
        """The inner width of one routed expert, or of a dense model's feed-forward network."""
        if self.shared_expert_size and not self.expert_count:
            return self.shared_expert_size
        return self.intermediate_size

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    def unsupported(self, feature: str) -> InvalidModel:
        return unsupported(feature, self.model_type)


def unsupported(feature: str, model_type: str) -> InvalidModel:
    return InvalidModel(
        f"config.json asks for {feature}, which llama.cpp cannot run in a {model_type} "
        "model; use a release of the model without it"
    )


def read_config(folder: Path) -> Config:
    path = folder / "config.json"
    if not path.exists() and (folder / "adapter_config.json").exists():
        raise InvalidModel(
            "this is a LoRA adapter, not a whole model; merge it into its base model first"
        )
    content = read_json(path)
    refuse_quantized(content)
    content = _text_model(content)
    kind = content.get("model_type")
    if not isinstance(kind, str) or kind not in ARCHITECTURES:
        found = "no model_type" if kind is None else f"model_type {kind!r}"
        raise InvalidModel(
            f"config.json has {found}; safetensors models convert if it is one of "
            f"{', '.join([*ARCHITECTURES, 'gemma3', *IDEFICS3, 'bert'])}. "
            "For others, pull a GGUF release of the model"
        )
    if kind == "granitemoehybrid":
        content = _attention_only(content)
    config = parse(Config, {**ARCHITECTURES[kind].defaults, **content}, path.name)
    _check_generates_text(config)
    _check_heads(config)
    _check_layers(config)
    _check_experts(config)
    return config


def _text_model(content: dict[str, Any]) -> dict[str, Any]:
    """Return the language model's settings, which a multimodal model nests in `text_config`."""
    kind, nested = content.get("model_type"), content.get("text_config")
    if kind not in ("gemma3", *IDEFICS3):
        return content
    if not isinstance(nested, dict):
        raise InvalidModel("config.json lacks text_config; add it or download the file again")
    text = {key: value for key, value in nested.items() if value is not None}
    if kind == "gemma3":
        return content | text | {"model_type": "gemma3_text"}
    # The outer model owns the output layer, and leaves the rest to the inner one.
    outer = {key: content.get(key) for key in ("architectures", "auto_map")}
    tied = {"tie_word_embeddings": content.get("tie_word_embeddings", False)}
    return _IDEFICS3_TEXT | text | outer | tied


def _attention_only(content: dict[str, Any]) -> dict[str, Any]:
    """Refuse a Granite 4.0 unless all layers are attention with RoPE, and rename their type."""
    # Without a list, transformers makes every layer a Mamba layer.
    layers = content.get("layer_types") or content.get("layers_block_type") or ["mamba"]
    if not isinstance(layers, list):
        raise InvalidModel("config.json: layer_types should be a list; correct it")
    # transformers 5 renamed "mamba" to "linear_attention", and "attention" to "full_attention".
    if "mamba" in layers or "linear_attention" in layers:
        raise InvalidModel(
            "config.json describes a hybrid model with Mamba layers, and only Granite models "
            "whose layer_types are all attention convert; pull a GGUF release of the model"
        )
    if content.get("position_embedding_type") != "rope":
        raise InvalidModel(
            "config.json's position_embedding_type is not 'rope', and only Granite models with "
            "RoPE convert; pull a GGUF release of the model"
        )
    renamed = ["full_attention" if layer == "attention" else layer for layer in layers]
    return content | {"layer_types": renamed}


def refuse_quantized(content: dict[str, Any]) -> None:
    # MLX calls the key "quantization".
    quantization = content.get("quantization_config") or content.get("quantization")
    if quantization:
        method = quantization.get("quant_method") if isinstance(quantization, dict) else None
        raise InvalidModel(
            f"the weights are already quantized ({method or 'see config.json'}); "
            "pull the original BF16 or F16 repository, or a GGUF release of the model"
        )


def _check_generates_text(config: Config) -> None:
    classes = config.architectures
    if classes and not classes[0].endswith(("ForCausalLM", "ForConditionalGeneration")):
        raise InvalidModel(
            f"config.json describes a {classes[0]}, which does not generate text; "
            "pull a GGUF release of the model"
        )
    if "AutoModelForCausalLM" in (config.auto_map or {}):
        raise InvalidModel(
            "config.json names the repository's own model code in auto_map, which may compute "
            f"anything; if it is a plain {config.model_type} model, remove auto_map"
        )


def _check_heads(config: Config) -> None:
    heads = config.num_attention_heads
    if heads % config.kv_heads:
        raise InvalidModel(
            f"config.json: num_attention_heads ({heads}) is not a multiple of "
            f"num_key_value_heads ({config.kv_heads}); correct one of them"
        )
    if config.head_size % 2 or not config.head_size:
        raise config.unsupported(f"heads of size {config.head_size}")
    heads_fill_width = heads * config.head_size == config.hidden_size
    if not (heads_fill_width or config.architecture.allows_any_head_dim):
        raise config.unsupported("a head_dim other than hidden_size / num_attention_heads")


def _check_layers(config: Config) -> None:
    architecture = config.architecture
    activation = config.hidden_activation or config.hidden_act
    if activation is not None and activation not in architecture.activations:
        raise config.unsupported(
            f"the activation {activation!r} in place of {architecture.activations[0]!r}"
        )
    if not architecture.optional_biases:
        if config.attention_bias and not architecture.qkv_bias:
            raise config.unsupported("attention_bias")
        if config.mlp_bias:
            raise config.unsupported("mlp_bias")
    if not config.tie_word_embeddings and not architecture.allows_untied_output:
        raise config.unsupported("an output layer of its own (tie_word_embeddings is false)")


def _check_experts(config: Config) -> None:
    if config.architecture.name_with_experts is None:
        return
    experts, used = config.expert_count, config.num_experts_per_tok or 0
    if not experts and not config.shared_expert_size:
        raise InvalidModel(
            "config.json gives the layers neither experts nor a shared feed-forward network; "
            "correct num_local_experts"
        )
    if experts and not 1 <= used <= experts:  # llama.cpp aborts on this
        raise InvalidModel(
            f"config.json: num_experts_per_tok ({used}) is not between 1 and "
            f"num_local_experts ({experts}); correct one of them"
        )


class Generation(Schema):
    """The keys of generation_config.json that a GGUF file can hold."""

    eos_token_id: int | list[int] | None = None
    temperature: Annotated[float, Field(ge=0, lt=1e38)] | None = None
    top_k: Annotated[int, Field(lt=2**31)] | None = None
    top_p: _Probability | None = None
    min_p: _Probability | None = None
    repetition_penalty: Positive | None = None

    def metadata(self) -> Metadata:
        keys: dict[str, float | np.int32 | None] = {
            "temp": self.temperature,
            # vLLM spells "off" as -1.
            "top_k": None if self.top_k is None else np.int32(max(self.top_k, 0)),
            "top_p": self.top_p,
            "min_p": self.min_p,
            "penalty_repeat": self.repetition_penalty,
        }
        stated = {key: value for key, value in keys.items() if value is not None}
        return {f"general.sampling.{key}": value for key, value in stated.items()}


def read_generation(folder: Path) -> Generation:
    return parse_optional(Generation, folder / "generation_config.json")
