"""Gemma 4.

Layers that see a window and layers that see everything have heads of different sizes. The small
models' last layers attend to an earlier layer's keys and values, and each of their layers has a
small embedding of its own. The 26B model has experts beside its dense feed-forward network.
"""

import numpy as np

from .._graph.graph import Graph
from .._graph.operations import Function
from .._graph.values import KvCache, Value
from .._model.keys import damaged, unsupported
from .parts.attention import head_weight, paired_norm, qkv_weights, read_windows
from .parts.feed_forward import experts, feed_forward
from .parts.heads import Heads, read_heads
from .parts.rope import rope_angles, unscaled_window_angles


def gemma4(g: Graph) -> None:
    x = g.embed("token_embd", g.width, scale=g.width**0.5)
    layer_inputs = _per_layer_inputs(g, x)
    windows = read_windows(g, period=6)
    kv_counts = g.keys.counts("attention.head_count_kv", g.layer_count)
    far = rope_angles(g, read_heads(g, kv_count=1))
    near = unscaled_window_angles(g, read_heads(g, kv_count=1, suffix="_swa"))
    first_shared = g.layer_count - g.keys.count("attention.shared_kv_layers", 0, least=0)
    caches: dict[int, KvCache] = {}  # the latest one for each size of window
    for layer in g.layers():
        window, normed = windows[layer], g.rms_norm(x, "attn_norm")
        heads = read_heads(g, kv_count=kv_counts[layer], suffix="_swa" if window else "")
        angles = near if window else far
        if layer < first_shared:
            caches[window] = g.new_cache(heads.kv_count, heads.padded_size, window)
            queries = _project_and_store(g, normed, heads, angles, caches[window])
        else:
            queries = _project_queries(g, normed, heads, caches.get(window))
        queries = g.rotate(paired_norm(g, queries, heads, "attn_q_norm"), angles)
        mixed = g.attend(queries, caches[window], heads.size, scale=1)
        x = g.add(x, g.rms_norm(g.linear(mixed, "attn_output"), "post_attention_norm"))
        x = g.add(x, g.rms_norm(_feed_forward(g, x), "post_ffw_norm"))
        if layer_inputs:
            gated = g.activate(g.linear(x, "inp_gate"), Function.GELU, layer_inputs[layer])
            x = g.add(x, g.rms_norm(g.linear(gated, "proj"), "post_norm"))
        if g.has("layer_output_scale.weight"):
            x = g.scale(x, float(g.floats("layer_output_scale.weight", 1)[0]))
    g.logits(g.rms_norm(x, "output_norm"), cap=g.keys.number("final_logit_softcapping", 30))


def _per_layer_inputs(g: Graph, x: Value) -> list[Value]:
    """For each layer, a mix of the token's own small embedding and a projection of `x`."""
    if not (size := g.keys.count("embedding_length_per_layer_input", 0, least=0)):
        return []
    if size % 16 or g.tensors.height("per_layer_token_embd.weight") != g.vocabulary:
        raise unsupported("per-layer embeddings of this shape")
    own = g.embed("per_layer_token_embd", size * g.layer_count, scale=size**0.5)
    projected = g.scale(g.linear(x, "per_layer_model_proj"), g.width**-0.5)
    projected = g.head_norm(projected, g.floats("per_layer_proj_norm.weight", size), size)
    both = g.add(projected, own, scale=0.5**0.5, other_scale=0.5**0.5)
    return [both.columns(layer * size, size) for layer in range(g.layer_count)]


def _project_and_store(g: Graph, x: Value, heads: Heads, angles: Value, cache: KvCache) -> Value:
    """Returns the queries. A layer with no matrix for values makes them from its keys."""
    if g.has("attn_v.weight") or g.has("attn_qkv.weight"):
        queries, keys, values = g.matmul(x, qkv_weights(g, heads))
    elif np.array_equal(heads.paired_order, heads.plain_order):
        queries, keys = g.matmul(x, [head_weight(g, heads, name) for name in ("attn_q", "attn_k")])
        values = keys
    else:
        raise unsupported("values that are made from keys which RoPE turns only in part")
    values = g.head_norm(values, np.ones(heads.padded_size, np.float32), heads.size)
    g.store(cache, g.rotate(paired_norm(g, keys, heads, "attn_k_norm"), angles), values)
    return queries


def _project_queries(g: Graph, x: Value, heads: Heads, shared: KvCache | None) -> Value:
    if not shared or shared.kv_heads != heads.kv_count:
        raise damaged("a layer shares keys and values that no earlier layer has")
    g.ignore("attn_k")
    g.ignore("attn_v")
    weight = (
        qkv_weights(g, heads)[0] if g.has("attn_qkv.weight") else head_weight(g, heads, "attn_q")
    )
    return g.matmul(x, [weight])[0]


def _feed_forward(g: Graph, x: Value) -> Value:
    dense = feed_forward(g, g.rms_norm(x, "ffn_norm"), Function.GELU)
    if not g.has("ffn_gate_inp.weight"):
        return dense
    router_input = g.rms_norm(x, g.floats("ffn_gate_inp.scale", g.width) * g.width**-0.5)
    (scores,) = g.matmul(router_input, [g.weight("ffn_gate_inp", g.width, scaled=False)])
    routing = g.route(scores)
    sparse = experts(g, g.rms_norm(x, "pre_ffw_norm_2"), routing, Function.GELU)
    return g.add(g.rms_norm(dense, "post_ffw_norm_1"), g.rms_norm(sparse, "post_ffw_norm_2"))
