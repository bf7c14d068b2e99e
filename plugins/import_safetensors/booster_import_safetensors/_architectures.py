"""Lists the supported decoders, and how llama.cpp's version of each differs from transformers'."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

_NORMS = {"input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm"}
_SANDWICH_NORMS = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "post_attention_norm",
    "pre_feedforward_layernorm": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
}


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The traits of one `model_type` that the conversion depends on."""

    name: str
    """The architecture's name in GGUF."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """What transformers assumes for keys that config.json leaves out."""
    activations: tuple[str, ...] = ("silu", "swish")
    norms: Mapping[str, str] = field(default_factory=_NORMS.copy)
    """Each layer's norms, from the name in transformers to the name in GGUF."""
    norm_offset: float = 0.0
    """transformers adds this to a norm's weights at run time, and llama.cpp does not."""
    qk_norm: bool = False
    """Queries and keys are normalized head by head."""
    interleaved_rope: bool = False
    """llama.cpp rotates neighbouring values, where transformers pairs the halves of a head."""
    rope_types: tuple[str, ...] = ("default", "dynamic", "linear", "yarn")
    local_rope_theta: float | None = None
    """The default RoPE base of sliding-window layers, if it differs from the other layers'."""
    qkv_bias: bool = False
    optional_biases: bool = False
    """llama.cpp honours `attention_bias` and `mlp_bias`."""
    allows_any_head_dim: bool = True
    """`head_dim` need not be `hidden_size / num_attention_heads`."""
    allows_untied_output: bool = True
    window_period: int | None = None
    """By default every nth layer has full attention. None if llama.cpp has no sliding window."""
    softcaps: Mapping[str, bool] = field(default_factory=dict)
    """The logit caps that llama.cpp applies, and whether each can be turned off."""
    hidden_size_scale_depth: int | None = None
    """With this many layers, llama.cpp scales queries by `hidden_size / heads`, not `head_dim`."""
    multipliers: bool = False
    """Embeddings, attention scores, residuals and logits each have a scale in config.json."""
    name_with_experts: str | None = None
    """The name in GGUF if config.json asks for experts. None if the type cannot have any."""
    shared_expert: bool = False
    """Every token also passes through `shared_mlp`, whichever experts the router picks."""


_LLAMA = Architecture(
    name="llama",
    defaults={"max_position_embeddings": 2048},
    interleaved_rope=True,
    rope_types=("default", "dynamic", "linear", "yarn", "llama3"),
    optional_biases=True,
)
_MISTRAL_DEFAULTS = {
    "max_position_embeddings": 131072,
    "num_key_value_heads": 8,
    "sliding_window": 4096,
}
_QWEN_DEFAULTS = {
    "max_position_embeddings": 32768,
    "max_window_layers": 28,
    "sliding_window": 4096,
    "use_sliding_window": False,
}
_GEMMA_DEFAULTS = {"head_dim": 256, "max_position_embeddings": 8192, "tie_word_embeddings": True}
_GEMMA2_DEFAULTS = _GEMMA_DEFAULTS | {
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
}
_GEMMA3_DEFAULTS = _GEMMA2_DEFAULTS | {
    "max_position_embeddings": 131072,
    "rope_theta": 1e6,
    "vocab_size": 262208,
}
_GRANITE = replace(_LLAMA, name="granite", multipliers=True)
_GRANITE_MOE_DEFAULTS = {**_GRANITE.defaults, "num_local_experts": 8, "num_experts_per_tok": 2}
_GRANITE_MOE = replace(_GRANITE, name_with_experts="granitemoe", defaults=_GRANITE_MOE_DEFAULTS)

# The keys are the `model_type` of config.json.
ARCHITECTURES = {
    "llama": _LLAMA,
    "mistral": replace(_LLAMA, defaults=_MISTRAL_DEFAULTS),
    "qwen2": Architecture(
        name="qwen2", defaults=_QWEN_DEFAULTS, qkv_bias=True, allows_any_head_dim=False
    ),
    "qwen3": Architecture(name="qwen3", defaults=_QWEN_DEFAULTS | {"head_dim": 128}, qk_norm=True),
    "gemma": Architecture(
        name="gemma",
        defaults=_GEMMA_DEFAULTS,
        # The first Gemma releases say "gelu" and mean the tanh approximation.
        activations=("gelu_pytorch_tanh", "gelu_new", "gelu"),
        norm_offset=1.0,
        allows_untied_output=False,
    ),
    "gemma2": Architecture(
        name="gemma2",
        defaults=_GEMMA2_DEFAULTS | {"attn_logit_softcapping": 50, "final_logit_softcapping": 30},
        activations=("gelu_pytorch_tanh", "gelu_new"),
        norms=_SANDWICH_NORMS,
        norm_offset=1.0,
        allows_untied_output=False,
        window_period=2,
        softcaps={"attn_logit_softcapping": False, "final_logit_softcapping": False},
        hidden_size_scale_depth=46,
    ),
    "gemma3_text": Architecture(
        name="gemma3",
        defaults=_GEMMA3_DEFAULTS,
        activations=("gelu_pytorch_tanh", "gelu_new"),
        norms=_SANDWICH_NORMS,
        norm_offset=1.0,
        qk_norm=True,
        rope_types=("default", "linear"),
        local_rope_theta=1e4,
        window_period=6,
        softcaps={"final_logit_softcapping": True},
        hidden_size_scale_depth=62,
    ),
    "granite": _GRANITE,
    "granitemoe": _GRANITE_MOE,
    "granitemoeshared": replace(_GRANITE_MOE, shared_expert=True),
    # Granite 4.0 has this type even where it has neither experts nor Mamba layers.
    "granitemoehybrid": replace(
        _GRANITE_MOE,
        shared_expert=True,
        defaults=_GRANITE_MOE_DEFAULTS | {"shared_intermediate_size": 1024},
    ),
}
