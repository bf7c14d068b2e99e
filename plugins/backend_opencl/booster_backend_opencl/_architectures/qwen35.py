"""Qwen3.5 and its successors. Of every four layers, three are Gated DeltaNet and one is attention.

Its RoPE has a section for each axis of an image. Text has the same position on all axes, which
makes it plain RoPE.
"""

from dataclasses import replace

import numpy as np

from .._graph.graph import Graph, Head
from .._graph.head import HeadGraph, mismatch
from .._graph.operations import Function
from .._graph.sizes import MAX_HEAD_SIZE
from .._graph.values import KvCache, Value
from .._model.reader import damaged, unsupported
from .._model.weights import Weight, padded
from .attention import Heads, qk_norm, qkv_weights, read_heads
from .feed_forward import dense_or_experts, feed_forward
from .rope import rope_angles


def qwen35(g: Graph) -> None:
    x = g.embed("token_embd", g.width)
    heads = read_heads(g)
    angles = rope_angles(g, heads)
    for _ in g.layers():
        normed = g.rms_norm(x, "attn_norm")
        if g.has("ssm_conv1d.weight"):
            x = g.add(x, _gated_delta_net(g, normed))
        else:
            x = g.add(x, _gated_attention(g, normed, heads, angles))
        x = _add_feed_forward(g, x)
    g.logits(g.rms_norm(x, "output_norm"))


def qwen35_head(g: HeadGraph) -> Head:
    """One more layer of attention, over each token and the hidden state of the token before it.

    The model's own pass fills the head's KV cache, which so stays in step with the other layers'.
    """
    layer = g.hparams.count("block_count") - g.hparams.count("nextn_predict_layers")
    if g.width != g.model_width:
        raise mismatch("width")
    g.tensors.ignore_all_but(f"blk.{layer}.")
    g.enter_layer(layer)
    heads = read_heads(g)
    cache = g.new_cache(heads.kv_count, heads.padded_size)
    query_weight, gate_weight, *kv_weights = qkv_weights(g, heads, gated=True)

    def store_keys_and_values(hidden: Value, angles: Value) -> tuple[Value, Value]:
        if g.has("nextn.embed_tokens.weight"):
            g.check_vocabulary("nextn.embed_tokens")
            embedding = g.embed("nextn.embed_tokens", g.width)
        else:
            embedding = g.model_embedding()
        both = g.concatenate(
            g.rms_norm(embedding, "nextn.enorm"), g.rms_norm(hidden, "nextn.hnorm")
        )
        x = g.linear(both, "nextn.eh_proj")
        normed = g.rms_norm(x, "attn_norm")
        keys, values = g.matmul(normed, kv_weights)
        g.store(cache, g.rope(qk_norm(g, keys, heads, "attn_k_norm"), angles), values)
        return x, normed

    store_keys_and_values(g.previous(g.hidden), rope_angles(g, heads))
    g.move_into_model()

    angles = rope_angles(g, heads)
    x, normed = store_keys_and_values(g.hidden, angles)
    queries, gates = g.matmul(normed, [query_weight, gate_weight])
    queries = g.rope(qk_norm(g, queries, heads, "attn_q_norm"), angles)
    x = _add_feed_forward(g, g.add(x, _attend_and_gate(g, queries, gates, cache, heads)))
    if g.has("nextn.shared_head_norm.weight"):
        x = g.rms_norm(x, "nextn.shared_head_norm")
    else:
        x = g.rms_norm(x, g.tensors.floats("output_norm.weight", g.width))
    if g.has("nextn.shared_head_head.weight"):
        g.check_vocabulary("nextn.shared_head_head")
        g.own_logits(x, g.weight("nextn.shared_head_head", g.width))
    else:
        g.model_logits(x)
    return g.finish(next_hidden=x, cache=cache)


def _add_feed_forward(g: Graph, x: Value) -> Value:
    normed = g.rms_norm(x, "post_attention_norm")
    ffn_output = dense_or_experts(g, normed)
    if g.has("ffn_up_shexp.weight"):
        ffn_output = g.add(ffn_output, _gated_shared_expert(g, normed))
    return g.add(x, ffn_output)


def _gated_attention(g: Graph, x: Value, heads: Heads, angles: Value) -> Value:
    queries, gates, keys, values = g.matmul(x, qkv_weights(g, heads, gated=True))
    queries = g.rope(qk_norm(g, queries, heads, "attn_q_norm"), angles)
    keys = g.rope(qk_norm(g, keys, heads, "attn_k_norm"), angles)
    cache = g.new_cache(heads.kv_count, heads.padded_size)
    g.store(cache, keys, values)
    return _attend_and_gate(g, queries, gates, cache, heads)


def _attend_and_gate(g: Graph, queries: Value, gates: Value, cache: KvCache, heads: Heads) -> Value:
    attended = g.attend(queries, cache, heads.size, scale=heads.size**-0.5)
    return g.linear(g.activate(gates, Function.SIGMOID, attended), "attn_output")


def _gated_delta_net(g: Graph, x: Value) -> Value:
    size, value_heads = g.hparams.count("ssm.state_size"), g.hparams.count("ssm.time_step_rank")
    key_width, value_width = size * g.hparams.count("ssm.group_count"), size * value_heads
    if size % 32 or size > MAX_HEAD_SIZE:
        sizes = f"multiples of 32 up to {MAX_HEAD_SIZE}"
        raise unsupported(f"a delta net with heads of {size} values, only {sizes}")
    weights = [
        *_fused_or_separate(g, "attn_qkv_gate", "attn_qkv", "attn_gate", value_width),
        *_fused_or_separate(g, "ssm_beta_alpha", "ssm_beta", "ssm_alpha", value_heads),
    ]
    heights = [2 * key_width + value_width, value_width, padded(value_heads), padded(value_heads)]
    if [len(weight.rows) for weight in weights] != heights:
        raise damaged("the matrices of a delta net do not match its heads")
    step_bias = np.pad(g.floats("ssm_dt.bias", value_heads), (0, -value_heads % 32))
    weights[-1] = replace(weights[-1], bias=step_bias[None])
    qkv, gates, betas, steps = g.matmul(x, weights)

    qkv = g.convolve(qkv, "ssm_conv1d", taps=g.hparams.count("ssm.conv_kernel", least=2))
    qkv = g.activate(qkv, Function.SILU)
    queries = _l2_norm(g, qkv.columns(0, key_width), size, scale=size**-0.5)
    keys = _l2_norm(g, qkv.columns(key_width, key_width), size)
    values = qkv.columns(2 * key_width, value_width)
    log_decays = g.activate(steps, Function.SOFTPLUS, weight=g.floats("ssm_a", value_heads))
    decays = g.activate(log_decays, Function.EXPONENTIAL)
    betas = g.activate(betas, Function.SIGMOID)
    output = g.delta_rule(queries, keys, values, decays, betas, size)
    output = g.head_norm(output, g.floats("ssm_norm.weight", size), size)
    return g.linear(g.activate(gates, Function.SILU, output), "ssm_out")


def _fused_or_separate(
    g: Graph, fused: str, first: str, second: str, last_rows: int
) -> list[Weight]:
    if not g.has(f"{fused}.weight"):
        return [g.weight(first, g.width), g.weight(second, g.width)]
    both = g.weight(fused, g.width)
    height = both.tensor.shape[1]
    boundary = max(height - last_rows, 0)
    return [both.take(range(boundary)), both.take(range(boundary, height))]


def _l2_norm(g: Graph, x: Value, size: int, scale: float = 1) -> Value:
    """Divide each head by its L2 norm, which is its root mean square times sqrt(size)."""
    weight = np.full(size, scale * size**-0.5, np.float32)
    return g.head_norm(x, weight, size, epsilon=g.epsilon / size)


def _gated_shared_expert(g: Graph, x: Value) -> Value:
    one_row = g.weight("ffn_gate_inp_shexp", g.width)
    # Repeating the gate's one row puts its result in every lane of a vector.
    (gate,) = g.matmul(x, [one_row.take(np.zeros(32, np.int64))])
    shared = feed_forward(g, x, suffix="_shexp")
    return g.activate(gate, Function.SIGMOID, shared, broadcasts=True)
