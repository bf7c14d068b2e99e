"""Qwen3.5 and its successors: three layers in four are a gated delta net, and the fourth attends.

Its RoPE has a section for each axis of an image. Text has the same position on all of them, which
makes it plain RoPE.
"""

from dataclasses import replace

import numpy as np

from .._graph.graph import Graph
from .._graph.operations import Function
from .._graph.values import Value
from .._model.keys import damaged, unsupported
from .._model.weights import Weight, padded
from .parts.attention import paired_norm, qkv_weights
from .parts.feed_forward import dense_or_experts, feed_forward
from .parts.heads import Heads, read_heads
from .parts.rope import rope_angles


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
        normed = g.rms_norm(x, "post_attention_norm")
        change = dense_or_experts(g, normed)
        if g.has("ffn_up_shexp.weight"):
            change = g.add(change, _gated_shared_expert(g, normed))
        x = g.add(x, change)
    g.logits(g.rms_norm(x, "output_norm"))


def _gated_attention(g: Graph, x: Value, heads: Heads, angles: Value) -> Value:
    queries, gates, keys, values = g.matmul(x, qkv_weights(g, heads, gated=True))
    queries = g.rotate(paired_norm(g, queries, heads, "attn_q_norm"), angles)
    keys = g.rotate(paired_norm(g, keys, heads, "attn_k_norm"), angles)
    cache = g.new_cache(heads.kv_count, heads.padded_size)
    g.store(cache, keys, values)
    mixed = g.attend(queries, cache, heads.size, scale=heads.size**-0.5)
    return g.linear(g.activate(gates, Function.SIGMOID, mixed), "attn_output")


def _gated_delta_net(g: Graph, x: Value) -> Value:
    size, value_heads = g.keys.count("ssm.state_size"), g.keys.count("ssm.time_step_rank")
    key_width, value_width = size * g.keys.count("ssm.group_count"), size * value_heads
    if size % 32:
        raise unsupported(f"a delta net with heads of {size} values, only multiples of 32")
    weights = [
        *_fused_or_apart(g, "attn_qkv_gate", "attn_qkv", "attn_gate", value_width),
        *_fused_or_apart(g, "ssm_beta_alpha", "ssm_beta", "ssm_alpha", value_heads),
    ]
    heights = [2 * key_width + value_width, value_width, padded(value_heads), padded(value_heads)]
    if [len(weight.rows) for weight in weights] != heights:
        raise damaged("the matrices of a delta net do not match its heads")
    step_bias = np.pad(g.floats("ssm_dt.bias", value_heads), (0, -value_heads % 32))
    weights[-1] = replace(weights[-1], bias=step_bias[None])
    qkv, gates, rates, steps = g.matmul(x, weights)

    qkv = g.convolve(qkv, "ssm_conv1d", taps=g.keys.count("ssm.conv_kernel", least=2))
    qkv = g.activate(qkv, Function.SILU)
    queries = _unit_length(g, qkv.columns(0, key_width), size, scale=size**-0.5)
    keys = _unit_length(g, qkv.columns(key_width, key_width), size)
    values = qkv.columns(2 * key_width, value_width)
    log_decays = g.activate(steps, Function.SOFTPLUS, weight=g.floats("ssm_a", value_heads))
    decays = g.activate(log_decays, Function.EXPONENTIAL)
    mixed = g.delta_rule(queries, keys, values, decays, g.activate(rates, Function.SIGMOID), size)
    mixed = g.head_norm(mixed, g.floats("ssm_norm.weight", size), size)
    return g.linear(g.activate(gates, Function.SILU, mixed), "ssm_out")


def _fused_or_apart(g: Graph, fused: str, first: str, second: str, last_rows: int) -> list[Weight]:
    if not g.has(f"{fused}.weight"):
        return [g.weight(first, g.width), g.weight(second, g.width)]
    both = g.weight(fused, g.width)
    height = both.tensor.shape[1]
    boundary = max(height - last_rows, 0)
    return [both.take(range(boundary)), both.take(range(boundary, height))]


def _unit_length(g: Graph, x: Value, size: int, scale: float = 1) -> Value:
    """Each head divided by its length, which is its root mean square times the root of its size."""
    weight = np.full(size, scale * size**-0.5, np.float32)
    return g.head_norm(x, weight, size, epsilon=g.epsilon / size)


def _gated_shared_expert(g: Graph, x: Value) -> Value:
    one_row = g.weight("ffn_gate_inp_shexp", g.width)
    (gate,) = g.matmul(x, [one_row.take(np.zeros(32, np.int64))])
    shared = feed_forward(g, x, suffix="_shexp")
    return g.activate(gate, Function.SIGMOID, shared, broadcasts=True)
