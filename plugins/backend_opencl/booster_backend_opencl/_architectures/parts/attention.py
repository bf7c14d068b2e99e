"""Grouped-query attention."""

from ..._graph.graph import Graph
from ..._graph.values import Value
from ..._model.keys import damaged
from ..._model.weights import Weight, take
from .heads import Heads


def attention(
    g: Graph,
    x: Value,
    heads: Heads,
    angles: Value | None,
    *,
    normed: bool = False,
    window: int = 0,
    scale: float = 0,
    cap: float = 0,
    sinks: bool = False,
    growth: float = 0,
    period: int = 0,
) -> Value:
    """All heads' results, before the output matrix. With `normed`, queries and keys have norms."""
    queries, keys, values = g.matmul(x, qkv_weights(g, heads))
    if normed:
        queries = paired_norm(g, queries, heads, "attn_q_norm")
        keys = paired_norm(g, keys, heads, "attn_k_norm")
    if angles:
        queries, keys = g.rotate(queries, angles), g.rotate(keys, angles)
    cache = g.new_cache(heads.kv_count, heads.padded_size, window)
    g.store(cache, keys, values)
    return g.attend(
        queries,
        cache,
        heads.size,
        scale or heads.size**-0.5,
        cap=cap,
        sinks=g.floats("attn_sinks.weight", heads.count) if sinks else None,
        growth=growth,
        period=period,
    )


def qkv_weights(g: Graph, heads: Heads, *, gated: bool = False) -> list[Weight]:
    """The matrices of the queries, keys and values, from three tensors or from one.

    With `gated`, each head of queries is followed in the file by the gate of its result. The gates'
    matrix then comes second.
    """
    size, step = heads.size, heads.size * (2 if gated else 1)
    queries_end = heads.count * step
    if g.has("attn_qkv.weight"):
        first, values_at = g.weight("attn_qkv", g.width), queries_end + heads.kv_count * size
        end = values_at + heads.kv_count * size
        keys = heads.pick(first, range(queries_end, values_at, size), heads.paired_order)
        values = heads.pick(first, range(values_at, end, size), heads.plain_order)
    else:
        first, end = g.weight("attn_q", g.width), queries_end
        keys, values = head_weight(g, heads, "attn_k"), head_weight(g, heads, "attn_v")
    _check_height(first, end)
    queries = heads.pick(first, range(0, queries_end, step), heads.paired_order)
    if not gated:
        return [queries, keys, values]
    return [
        queries,
        heads.pick(first, range(size, queries_end, step), heads.plain_order),
        keys,
        values,
    ]


def head_weight(g: Graph, heads: Heads, name: str) -> Weight:
    weight = g.weight(name, g.width)
    height = heads.size * (heads.count if name == "attn_q" else heads.kv_count)
    _check_height(weight, height)
    order = heads.plain_order if name == "attn_v" else heads.paired_order
    return heads.pick(weight, range(0, height, heads.size), order)


def paired_norm(g: Graph, x: Value, heads: Heads, name: str) -> Value:
    """RMSNorm of each head of queries or keys."""
    weight = take(g.floats(f"{name}.weight", heads.size), heads.paired_order)
    return g.head_norm(x, weight, heads.size)


def read_windows(g: Graph, period: int, window: int = 0) -> list[int]:
    """How far back each layer sees, or 0 for all the way, as one layer in `period` does.

    The arguments hold where the file does not say.
    """
    window = g.keys.count("attention.sliding_window", window, least=0)
    key = "attention.sliding_window_pattern"
    if isinstance(g.keys.get(key), list):
        return [window if slides else 0 for slides in g.keys.counts(key, g.layer_count, least=0)]
    period = g.keys.count(key, period, least=0)
    return [0 if period and (layer + 1) % period == 0 else window for layer in range(g.layer_count)]


def _check_height(weight: Weight, height: int) -> None:
    if weight.tensor.shape[1] != height:
        raise damaged(f"{weight.name} has {weight.tensor.shape[1]} rows, and its heads {height}")
