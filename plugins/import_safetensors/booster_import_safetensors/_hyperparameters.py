"""Writes a decoder's sizes and attention settings as GGUF metadata."""

import math

from booster_core import InvalidModel

from ._config import Config
from ._rope import Rope
from ._writer import Metadata


def hyperparameters(config: Config, rope: Rope) -> Metadata:
    if config.use_bidirectional_attention:
        raise config.unsupported("bidirectional attention")
    keys: Metadata = {
        "vocab_size": config.vocab_size,
        "context_length": rope.context,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.ffn_size,
        "block_count": config.num_hidden_layers,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.kv_heads,
        "attention.key_length": config.head_size,
        "attention.value_length": config.head_size,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        **rope.metadata,
        **_window_keys(config, rope.context),
        **_softcap_keys(config),
        **_multiplier_keys(config),
        **_expert_keys(config),
    }
    return {f"{config.gguf_architecture}.{key}": value for key, value in keys.items()}


def query_scale(config: Config) -> float:
    """The factor to fold into the query weights, as no GGUF key sets Gemma's attention scale."""
    depth = config.architecture.hidden_size_scale_depth
    if depth is None or config.query_pre_attn_scalar is None:
        return 1.0
    assumed = config.head_size
    if config.num_hidden_layers == depth:
        assumed = config.hidden_size // config.num_attention_heads
    return math.sqrt(assumed / config.query_pre_attn_scalar)


def _window_keys(config: Config, context: int) -> Metadata:
    window = config.sliding_window if config.use_sliding_window else None
    period = config.architecture.window_period
    layers = range(config.num_hidden_layers)
    if config.layer_types is not None:
        sliding = [kind == "sliding_attention" for kind in config.layer_types]
    elif period is None:
        sliding = [layer >= config.max_window_layers for layer in layers]
    else:
        sliding = _sliding_layers(config, config.sliding_window_pattern or period)
    if len(sliding) != len(layers):
        raise InvalidModel(
            f"config.json has {len(sliding)} layer_types for {len(layers)} layers; correct it"
        )

    if period is None:
        # llama.cpp would ignore the window, so the context is cut to where it has no effect.
        return {"context_length": min(context, window)} if window and any(sliding) else {}
    keys: Metadata = {"attention.sliding_window": window or context}
    if sliding != _sliding_layers(config, period):
        keys["attention.sliding_window_pattern"] = sliding
    return keys


def _sliding_layers(config: Config, period: int) -> list[bool]:
    return [(layer + 1) % period > 0 for layer in range(config.num_hidden_layers)]


def _softcap_keys(config: Config) -> Metadata:
    keys: Metadata = {}
    can_turn_off = config.architecture.softcaps
    for key in ("attn_logit_softcapping", "final_logit_softcapping"):
        cap = getattr(config, key)
        if cap is not None and key in can_turn_off:
            keys[key] = cap
        elif cap is not None:
            raise config.unsupported(key)
        elif not can_turn_off.get(key, True):
            raise config.unsupported(f"no {key}")
    return keys


def _multiplier_keys(config: Config) -> Metadata:
    if not config.architecture.multipliers:
        return {}
    return {
        "embedding_scale": config.embedding_multiplier,
        # This takes the place of 1 / sqrt(head_dim), even where it is 1.
        "attention.scale": config.attention_multiplier,
        "residual_scale": config.residual_multiplier,
        "logit_scale": config.logits_scaling,
    }


def _expert_keys(config: Config) -> Metadata:
    if not config.expert_count:
        return {}
    keys: Metadata = {
        "expert_count": config.expert_count,
        "expert_used_count": config.num_experts_per_tok or 0,
    }
    if config.shared_expert_size:
        keys["expert_shared_feed_forward_length"] = config.shared_expert_size
    return keys
