"""The Gemma family. From Gemma 2 on, most layers have a sliding window, and outputs have norms."""

import numpy as np

from .._graph.graph import Graph, Head
from .._graph.head import HeadGraph, mismatch
from .._graph.operations import Function
from .._graph.values import KvCache, Value
from .._model.reader import damaged, unsupported
from .attention import Heads, attention, head_weight, qk_norm, qkv_weights, read_heads, read_windows
from .feed_forward import experts, feed_forward
from .rope import rope_angles, unscaled_window_angles, window_base


def gemma(g: Graph) -> None:
    x = g.embed("token_embd", g.width, scale=g.width**0.5)
    heads = read_heads(g)
    angles = rope_angles(g, heads)
    for _ in g.layers():
        attended = attention(g, g.rms_norm(x, "attn_norm"), heads, angles)
        x = g.add(x, g.linear(attended, "attn_output"))
        x = g.add(x, feed_forward(g, g.rms_norm(x, "ffn_norm"), Function.GELU))
    g.logits(g.rms_norm(x, "output_norm"))


def gemma2(g: Graph) -> None:
    x = g.embed("token_embd", g.width, scale=g.width**0.5)
    heads = read_heads(g)
    windows = read_windows(g, period=2, window=4096)
    global_angles = rope_angles(g, heads)
    local_angles = rope_angles(g, heads, base=window_base(g))
    scale = _score_scale(g, heads, layers_of_27b=46)
    softcap = g.hparams.number("attn_logit_softcapping", 50)
    for layer in g.layers():
        normed = g.rms_norm(x, "attn_norm")
        window = windows[layer]
        angles = local_angles if window else global_angles
        attended = attention(g, normed, heads, angles, window=window, scale=scale, softcap=softcap)
        x = _finish_layer(g, x, attended)
    g.logits(g.rms_norm(x, "output_norm"), softcap=g.hparams.number("final_logit_softcapping", 30))


def gemma3(g: Graph) -> None:
    x = g.embed("token_embd", g.width, scale=g.width**0.5)
    heads = read_heads(g)
    windows = read_windows(g, period=6)
    global_angles = rope_angles(g, heads)
    local_angles = unscaled_window_angles(g, heads)
    scale = _score_scale(g, heads, layers_of_27b=62)
    for layer in g.layers():
        normed = g.rms_norm(x, "attn_norm")
        window = windows[layer]
        angles = local_angles if window else global_angles
        attended = attention(g, normed, heads, angles, qk_normed=True, window=window, scale=scale)
        x = _finish_layer(g, x, attended)
    g.logits(g.rms_norm(x, "output_norm"), softcap=g.hparams.number("final_logit_softcapping", 0))


def _finish_layer(g: Graph, x: Value, attended: Value) -> Value:
    x = g.add(x, g.rms_norm(g.linear(attended, "attn_output"), "post_attention_norm"))
    ffn_output = feed_forward(g, g.rms_norm(x, "ffn_norm"), Function.GELU)
    return g.add(x, g.rms_norm(ffn_output, "post_ffw_norm"))


def _score_scale(g: Graph, heads: Heads, layers_of_27b: int) -> float:
    """The 27B models scale by the width over the heads, and their files do not say so."""
    size = g.width // heads.count if g.layer_count == layers_of_27b else heads.size
    return float(size**-0.5)


def gemma4(g: Graph) -> None:
    """Sliding-window layers and full layers have heads of different sizes.

    The small models' last layers attend to an earlier layer's KV cache, and each of their layers
    has a small embedding of its own. The 26B model has experts beside its dense FFN.
    """
    x = g.embed("token_embd", g.width, scale=g.width**0.5)
    layer_inputs = _per_layer_inputs(g, x)
    windows = read_windows(g, period=6)
    kv_counts = g.hparams.counts("attention.head_count_kv", g.layer_count)
    global_angles = rope_angles(g, read_heads(g, kv_count=1))
    local_angles = unscaled_window_angles(g, read_heads(g, kv_count=1, suffix="_swa"))
    first_shared = g.layer_count - g.hparams.count("attention.shared_kv_layers", 0, least=0)
    caches: dict[int, KvCache] = {}  # the latest one for each size of window
    for layer in g.layers():
        window = windows[layer]
        normed = g.rms_norm(x, "attn_norm")
        heads = read_heads(g, kv_count=kv_counts[layer], suffix="_swa" if window else "")
        angles = local_angles if window else global_angles
        if layer < first_shared:
            caches[window] = g.new_cache(heads.kv_count, heads.padded_size, window)
            queries = _project_and_store(g, normed, heads, angles, caches[window])
        else:
            queries = _project_queries(g, normed, heads, caches.get(window))
        queries = g.rope(qk_norm(g, queries, heads, "attn_q_norm"), angles)
        attended = g.attend(queries, caches[window], heads.size, scale=1)
        x = g.add(x, g.rms_norm(g.linear(attended, "attn_output"), "post_attention_norm"))
        x = g.add(x, g.rms_norm(_dense_and_experts(g, x), "post_ffw_norm"))
        if layer_inputs:
            gated = g.activate(g.linear(x, "inp_gate"), Function.GELU, layer_inputs[layer])
            x = g.add(x, g.rms_norm(g.linear(gated, "proj"), "post_norm"))
        if g.has("layer_output_scale.weight"):
            x = g.scale(x, float(g.floats("layer_output_scale.weight", 1)[0]))
    g.logits(g.rms_norm(x, "output_norm"), softcap=g.hparams.number("final_logit_softcapping", 30))


def gemma4_head(g: HeadGraph) -> Head:
    """A few narrow layers with no keys or values. They attend to the model's last KV caches."""
    if g.hparams.count("embedding_length_out") != g.model_width:
        raise mismatch("width")
    g.check_vocabulary("token_embd")
    g.ignore("masked_embd_")  # these only narrow down the search for the best token
    layers = g.hparams.count("nextn_predict_layers")
    if layers > g.layer_count:
        raise mismatch("depth")
    windows = g.hparams.counts("attention.sliding_window_pattern", layers, least=0)
    caches = {bool(cache.window): cache for cache in g.caches}  # the last one of each kind
    global_angles = rope_angles(g, read_heads(g, kv_count=1))
    local_angles = unscaled_window_angles(g, read_heads(g, kv_count=1, suffix="_swa"))
    embedding = g.model_embedding(scale=g.model_width**0.5)
    x = g.linear(g.concatenate(embedding, g.hidden), "nextn.pre_projection")
    for layer, has_window in enumerate(map(bool, windows)):
        g.enter_layer(layer)
        if has_window not in caches:
            raise mismatch("attention")
        cache = caches[has_window]
        heads = read_heads(g, kv_count=cache.kv_heads, suffix="_swa" if has_window else "")
        if cache.head_size != heads.padded_size:
            raise mismatch("attention")
        queries = _project_queries(g, g.rms_norm(x, "attn_norm"), heads, cache)
        queries = qk_norm(g, queries, heads, "attn_q_norm")
        queries = g.rope(queries, local_angles if has_window else global_angles)
        x = _finish_layer(g, x, g.attend(queries, cache, heads.size, scale=1))
        x = g.scale(x, float(g.floats("layer_output_scale.weight", 1)[0]))
    g.enter_layer(None)
    x = g.rms_norm(x, "output_norm")
    next_hidden = g.linear(x, "nextn.post_projection")
    g.logits(x)
    return g.finish(next_hidden, cache=None)


def _per_layer_inputs(g: Graph, x: Value) -> list[Value]:
    """For each layer, a mix of the token's own small embedding and a projection of `x`."""
    size = g.hparams.count("embedding_length_per_layer_input", 0, least=0)
    if not size:
        return []
    if size % 16 or g.tensors.height("per_layer_token_embd.weight") != g.vocab_size:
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
    elif np.array_equal(heads.rope_order, heads.plain_order):
        queries, keys = g.matmul(x, [head_weight(g, heads, name) for name in ("attn_q", "attn_k")])
        values = keys
    else:
        raise unsupported("values that are made from keys that have partial RoPE")
    values = g.head_norm(values, np.ones(heads.padded_size, np.float32), heads.size)
    g.store(cache, g.rope(qk_norm(g, keys, heads, "attn_k_norm"), angles), values)
    return queries


def _project_queries(g: Graph, x: Value, heads: Heads, shared: KvCache | None) -> Value:
    if not shared or shared.kv_heads != heads.kv_count:
        raise damaged("a layer shares keys and values that no earlier layer has")
    g.ignore("attn_k")
    g.ignore("attn_v")
    if g.has("attn_qkv.weight"):
        weight = qkv_weights(g, heads)[0]
    else:
        weight = head_weight(g, heads, "attn_q")
    return g.matmul(x, [weight])[0]


def _dense_and_experts(g: Graph, x: Value) -> Value:
    dense = feed_forward(g, g.rms_norm(x, "ffn_norm"), Function.GELU)
    if not g.has("ffn_gate_inp.weight"):
        return dense
    router_input = g.rms_norm(x, g.floats("ffn_gate_inp.scale", g.width) * g.width**-0.5)
    (scores,) = g.matmul(router_input, [g.weight("ffn_gate_inp", g.width, scaled=False)])
    routing = g.route(scores)
    sparse = experts(g, g.rms_norm(x, "pre_ffw_norm_2"), routing, Function.GELU)
    return g.add(g.rms_norm(dense, "post_ffw_norm_1"), g.rms_norm(sparse, "post_ffw_norm_2"))
