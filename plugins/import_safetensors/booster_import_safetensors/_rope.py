"""Converts the RoPE settings of config.json, in the form of transformers 4 or 5, to GGUF."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from booster_core import InvalidModel

from ._config import Config, Count, Positive
from ._files import Schema, parse
from ._writer import Metadata


class _Parameters(Schema):
    """The RoPE settings for one type of layer."""

    rope_type: str
    rope_theta: Positive
    partial_rotary_factor: Positive | None = None
    factor: Positive | None = None
    original_max_position_embeddings: Count
    low_freq_factor: Positive | None = None
    high_freq_factor: Positive | None = None
    attention_factor: Positive | None = None
    mscale: float | None = None
    mscale_all_dim: float | None = None
    beta_fast: float | None = None
    beta_slow: float | None = None
    truncate: bool = True


@dataclass(frozen=True)
class Rope:
    """A model's RoPE as GGUF describes it."""

    metadata: Metadata
    """Keys without the architecture's prefix."""
    context: int
    """The longest context in tokens, with any scaling."""
    divisors: NDArray[np.float32] | None = None
    """A divisor for each frequency, for Llama 3's scaling, which has no GGUF key."""


def read_rope(config: Config) -> Rope:
    rope = _parameters(config, "full_attention", config.rope_scaling, config.rope_theta)
    if rope.rope_type not in config.architecture.rope_types:
        raise config.unsupported(f"RoPE scaling of type {rope.rope_type!r}")
    metadata: Metadata = {
        "rope.dimension_count": config.head_size,
        "rope.freq_base": rope.rope_theta,
        **_sliding_window_keys(config),
    }
    context = config.max_position_embeddings
    match rope.rope_type:
        case "linear":
            metadata["rope.scaling.type"] = "linear"
            metadata["rope.scaling.factor"] = _required(rope, "factor")
        case "yarn":
            factor = rope.factor or context / rope.original_max_position_embeddings
            metadata |= _yarn_keys(config, rope, factor)
            # Qwen's instructions add YaRN and leave max_position_embeddings as it was.
            stretched = min(int(factor * rope.original_max_position_embeddings), 2**31 - 1)
            context = max(context, stretched)
        case "llama3":
            return Rope(metadata, context, _llama3_divisors(rope, config.head_size))
    # "dynamic" needs nothing: it changes no frequency within max_position_embeddings.
    return Rope(metadata, context)


def _parameters(
    config: Config, layer_type: str, scaling: dict[str, Any] | None, theta: float
) -> _Parameters:
    stated = config.rope_parameters or {}
    if stated.keys() & {"full_attention", "sliding_attention"}:
        if config.architecture.local_rope_theta is None:
            raise config.unsupported("rope_parameters for each type of layer")
        stated = stated.get(layer_type) or {}
        if not isinstance(stated, dict):
            raise InvalidModel(f"config.json: rope_parameters.{layer_type} should be an object")
    if scaling:
        # As in transformers, `rope_scaling` wins over `rope_parameters`: people add it by hand.
        stated = {"rope_theta": stated.get("rope_theta", theta)} | scaling
    content = {
        "rope_type": stated.get("type", "default"),
        "rope_theta": theta,
        "partial_rotary_factor": config.partial_rotary_factor,
        "original_max_position_embeddings": config.max_position_embeddings,
    } | stated
    if config.original_max_position_embeddings:
        content["original_max_position_embeddings"] = config.original_max_position_embeddings
    rope = parse(_Parameters, content, "config.json's RoPE section")
    if rope.partial_rotary_factor not in (None, 1):
        raise config.unsupported(f"a partial_rotary_factor of {rope.partial_rotary_factor}")
    if rope.factor not in (None, 1) and not stated.keys() & {"type", "rope_type"}:
        raise InvalidModel("config.json has a RoPE factor but no rope_type; add the type")
    return rope


def _sliding_window_keys(config: Config) -> Metadata:
    theta = config.architecture.local_rope_theta
    if theta is None:
        return {}
    local = _parameters(config, "sliding_attention", None, config.rope_local_base_freq or theta)
    if local.rope_type != "default":
        raise config.unsupported("RoPE scaling in layers with a sliding window")
    return {"rope.freq_base_swa": local.rope_theta}


def _required(rope: _Parameters, key: str) -> float:
    value: float | None = getattr(rope, key)
    if value is None:
        raise InvalidModel(f"config.json's {rope.rope_type} RoPE scaling lacks {key}; add it")
    return value


def _yarn_keys(config: Config, rope: _Parameters, factor: float) -> Metadata:
    if (rope.beta_fast or 32, rope.beta_slow or 1, rope.truncate) != (32, 1, True):
        raise config.unsupported("YaRN with its own beta_fast, beta_slow or truncate")
    if factor < 1:
        raise config.unsupported(f"a YaRN factor below 1 ({factor})")

    def mscale(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(factor)

    attention_factor = mscale(1)
    if rope.attention_factor:
        attention_factor = rope.attention_factor
    elif rope.mscale and rope.mscale_all_dim:
        attention_factor = mscale(rope.mscale) / mscale(rope.mscale_all_dim)
    return {
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": factor,
        "rope.scaling.original_context_length": rope.original_max_position_embeddings,
        # llama.cpp multiplies this with YaRN's default mscale, which transformers replaces.
        "rope.scaling.attn_factor": attention_factor / mscale(1),
    }


def _llama3_divisors(rope: _Parameters, head_size: int) -> NDArray[np.float32]:
    """Low frequencies are divided by the factor, high ones are kept, and the rest are blended."""
    factor = _required(rope, "factor")
    low, high = _required(rope, "low_freq_factor"), _required(rope, "high_freq_factor")
    frequencies = rope.rope_theta ** -(np.arange(0, head_size, 2) / head_size)
    rotations = frequencies * rope.original_max_position_embeddings / (2 * math.pi)
    kept = np.clip((rotations - low) / max(high - low, 1e-9), 0, 1)
    return np.asarray(1 / (kept + (1 - kept) / factor), dtype=np.float32)
