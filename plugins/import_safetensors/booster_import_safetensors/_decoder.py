"""Converts a decoder: writes its sizes and attention settings as metadata, and maps its tensors."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from booster_core import InvalidModel

from ._checkpoint import StoredTensor
from ._config import Config
from ._mapping import TensorMapping, map_tensors, weight_and_bias
from ._rope import Rope
from ._writer import EMBEDDING, OUTPUT, Metadata, Tensor

_STORED_EMBEDDING = "model.embed_tokens.weight"
_STORED_OUTPUT = "lm_head.weight"
# The RoPE frequencies that old checkpoints cached, and the vision encoders of Gemma 3 and Idefics3.
_UNUSED = re.compile(
    r".*\.rotary_emb\.inv_freq"
    r"|(model\.)?(vision_tower|multi_modal_projector|vision_model|connector)\..*"
)
# transformers 5 holds Granite's experts under new names, and can save them so.
_RELEASED_NAMES = {
    "block_sparse_moe.experts.gate_up_proj": "block_sparse_moe.input_linear.weight",
    "block_sparse_moe.experts.down_proj": "block_sparse_moe.output_linear.weight",
    "block_sparse_moe.router.weight": "block_sparse_moe.router.layer.weight",
}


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


def _query_scale(config: Config) -> float:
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


def decoder_tensors(
    config: Config, rope: Rope, checkpoint: dict[str, StoredTensor]
) -> list[Tensor]:
    stored = {
        _released_name(_text_name(name)): tensor
        for name, tensor in checkpoint.items()
        if not _UNUSED.fullmatch(name)
    }
    if config.tie_word_embeddings:
        _drop_tied_output(config, stored)
    has_output = not config.tie_word_embeddings or _STORED_OUTPUT in stored
    tensors = map_tensors(list(_mappings(config, has_output)), stored)
    if (divisors := rope.divisors) is not None:
        tensors.append(Tensor("rope_freqs.weight", divisors.shape, lambda: [divisors]))
    return tensors


def _text_name(name: str) -> str:
    """Remove the prefix under which a multimodal checkpoint nests its language model."""
    name = name.removeprefix("language_model.")
    return re.sub(r"^model\.(language|text)_model\.", "model.", name)


def _released_name(name: str) -> str:
    for newer, released in _RELEASED_NAMES.items():
        if name.endswith(newer):
            return name.removesuffix(newer) + released
    return name


def _drop_tied_output(config: Config, stored: dict[str, StoredTensor]) -> None:
    """Keep one copy of tied embeddings. Like transformers, keep both if their values differ."""
    output = stored.get(_STORED_OUTPUT)
    if output is None:
        return
    embedding = stored.setdefault(_STORED_EMBEDDING, output)
    if embedding.shape == output.shape == (config.vocab_size, config.hidden_size):
        if all(map(np.array_equal, embedding.chunks(), output.chunks())):
            del stored[_STORED_OUTPUT]
        elif not config.architecture.allows_untied_output:
            raise InvalidModel(
                f"{_STORED_OUTPUT} differs from the embeddings, and llama.cpp cannot run that "
                f"in a {config.model_type} model; use a release with tied embeddings"
            )


def _mappings(config: Config, has_output: bool) -> Iterator[TensorMapping]:
    table = (config.vocab_size, config.hidden_size)
    yield TensorMapping(_STORED_EMBEDDING, EMBEDDING, table)
    for layer in range(config.num_hidden_layers):
        yield from _layer_mappings(config, f"model.layers.{layer}", f"blk.{layer}")
    offset = config.architecture.norm_offset
    yield TensorMapping("model.norm.weight", "output_norm.weight", (config.hidden_size,), offset)
    if has_output:
        yield TensorMapping(_STORED_OUTPUT, OUTPUT, table)


def _layer_mappings(config: Config, old: str, new: str) -> Iterator[TensorMapping]:
    """`old` and `new` are the layer's prefixes in the checkpoint and in the GGUF file."""
    architecture = config.architecture
    width, head = config.hidden_size, config.head_size
    q_rows, kv_rows = config.num_attention_heads * head, config.kv_heads * head

    def norm(source: str, name: str, size: int, scale: float = 1.0) -> TensorMapping:
        source, name = f"{old}.{source}.weight", f"{new}.{name}.weight"
        return TensorMapping(source, name, (size,), architecture.norm_offset, scale)

    for source, name in architecture.norms.items():
        yield norm(source, name, width)
    q_scale = _query_scale(config)
    if architecture.qk_norm:
        yield norm("self_attn.q_norm", "attn_q_norm", head, q_scale)
        yield norm("self_attn.k_norm", "attn_k_norm", head)
        q_scale = 1.0  # the norm would undo a scale that came before it

    qkv_bias = architecture.qkv_bias or config.attention_bias
    output_bias = architecture.optional_biases and config.attention_bias
    rope_head = head if architecture.interleaved_rope else None
    for source, name, shape, has_bias, scale, head_size in (
        ("self_attn.q_proj", "attn_q", (q_rows, width), qkv_bias, q_scale, rope_head),
        ("self_attn.k_proj", "attn_k", (kv_rows, width), qkv_bias, 1.0, rope_head),
        ("self_attn.v_proj", "attn_v", (kv_rows, width), qkv_bias, 1.0, None),
        ("self_attn.o_proj", "attn_output", (width, q_rows), output_bias, 1.0, None),
    ):
        weight, bias = weight_and_bias(f"{old}.{source}", f"{new}.{name}", *shape)
        yield replace(weight, scale=scale, head_size=head_size)
        if has_bias:
            yield replace(bias, scale=scale, head_size=head_size)
    yield from _feed_forward(config, old, new)


def _feed_forward(config: Config, old: str, new: str) -> Iterator[TensorMapping]:
    """Map a layer's feed-forward network (FFN): a dense one, or experts, or both."""
    width, inner, experts = config.hidden_size, config.ffn_size, config.expert_count
    if experts:
        moe = f"{old}.block_sparse_moe"
        # The router is small, and rounding it would send tokens to other experts.
        source, name = f"{moe}.router.layer.weight", f"{new}.ffn_gate_inp.weight"
        yield TensorMapping(source, name, (experts, width), fixed_type="F32")
        yield from _fused(moe, new, "_exps", inner, width, (experts,))
        if config.shared_expert_size:
            yield from _fused(f"{old}.shared_mlp", new, "_shexp", config.shared_expert_size, width)
    elif config.architecture.shared_expert:
        # Without routed experts, the shared expert is an ordinary dense FFN.
        yield from _fused(f"{old}.shared_mlp", new, "", inner, width)
    else:
        shapes = {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}
        for part, shape in shapes.items():
            weight, bias = weight_and_bias(f"{old}.mlp.{part}_proj", f"{new}.ffn_{part}", *shape)
            yield weight
            if config.mlp_bias:
                yield bias


def _fused(
    old: str, new: str, suffix: str, inner: int, width: int, stack: tuple[int, ...] = ()
) -> Iterator[TensorMapping]:
    """Map an FFN whose gate and up projections are stored as one matrix, the gate's rows first.

    `stack` is the leading axis of tensors that hold one such matrix for each expert.
    """
    fused, down = f"{old}.input_linear.weight", f"{old}.output_linear.weight"
    yield TensorMapping(fused, f"{new}.ffn_gate{suffix}.weight", (*stack, inner, width), half=0)
    yield TensorMapping(fused, f"{new}.ffn_up{suffix}.weight", (*stack, inner, width), half=1)
    yield TensorMapping(down, f"{new}.ffn_down{suffix}.weight", (*stack, width, inner))
