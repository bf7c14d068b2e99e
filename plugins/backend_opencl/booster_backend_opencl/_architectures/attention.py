"""Grouped-query attention.

The kernels have one layout for a head: its size is padded to a multiple of 32, and RoPE pairs
dimension i with dimension i + size / 2. Reordering the rows of the Q and K matrices at load time
brings every model to that layout.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._graph.graph import Graph
from .._graph.sizes import MAX_HEAD_SIZE
from .._graph.values import Value
from .._model.reader import damaged, unsupported
from .._model.weights import Rows, Weight, padded, take

_MAX_HEADS = 4096


@dataclass(frozen=True)
class Heads:
    """The shape of a layer's attention heads."""

    count: int
    kv_count: int
    size: int
    rotated: int
    """The number of a head's first dimensions that RoPE rotates."""
    interleaved: bool = False
    """Whether RoPE pairs adjacent dimensions (GPT-J style), and not the two halves (NeoX style)."""

    def __post_init__(self) -> None:
        bad_count = self.count % self.kv_count or self.count > _MAX_HEADS
        bad_size = self.size % 2 or self.rotated % 2 or self.rotated > self.size
        if bad_count or bad_size:
            raise damaged("its counts and sizes of heads cannot be right")
        if self.size > MAX_HEAD_SIZE:
            raise unsupported(f"heads of {self.size} values, only up to {MAX_HEAD_SIZE}")

    @property
    def padded_size(self) -> int:
        return padded(self.size)

    @property
    def plain_order(self) -> Rows:
        """The order of a value head's dimensions, with -1 for padding."""
        return np.pad(np.arange(self.size), (0, self.padded_size - self.size), constant_values=-1)

    @property
    def rope_order(self) -> Rows:
        """The order of a query's or key's dimensions. Those without RoPE get an angle of 0."""
        rotated = np.arange(self.rotated)
        pairs = rotated.reshape(-1, 2).T if self.interleaved else rotated.reshape(2, -1)
        unrotated = np.arange(self.rotated, self.size).reshape(2, -1)
        order = np.full((2, self.padded_size // 2), -1)
        order[:, : self.size // 2] = np.concatenate([pairs, unrotated], axis=1)
        return order.ravel()

    def pick(self, weight: Weight, starts: range, order: Rows) -> Weight:
        """Select the rows of the heads that begin at `starts`, each head in the given order."""
        if starts[-1] + self.size > weight.tensor.shape[1]:
            raise damaged(f"{weight.name} has too few rows for its heads")
        rows = np.where(order < 0, -1, np.array(starts)[:, None] + order)
        return replace(weight.take(rows.ravel()), kv_heads=self.kv_count)


def read_heads(
    g: Graph, *, interleaved: bool = False, kv_count: int | None = None, suffix: str = ""
) -> Heads:
    """`suffix` is `_swa` for the keys that describe layers with a sliding window."""
    count = g.hparams.count("attention.head_count")
    kv_count = kv_count or g.hparams.count("attention.head_count_kv", count)
    size = g.hparams.count(f"attention.key_length{suffix}", g.width // count)
    if g.hparams.count(f"attention.value_length{suffix}", g.width // count) != size:
        raise unsupported("a model whose keys and values differ in size")
    rotated = g.hparams.count(f"rope.dimension_count{suffix}", size)
    return Heads(count, kv_count, size, rotated, interleaved)


def attention(
    g: Graph,
    x: Value,
    heads: Heads,
    angles: Value | None,
    *,
    qk_normed: bool = False,
    window: int = 0,
    scale: float = 0,
    sinks: bool = False,
    **scoring: Any,
) -> Value:
    """Self-attention without the output projection. `scoring` is passed on to `Graph.attend`."""
    queries, keys, values = g.matmul(x, qkv_weights(g, heads))
    if qk_normed:
        queries = qk_norm(g, queries, heads, "attn_q_norm")
        keys = qk_norm(g, keys, heads, "attn_k_norm")
    if angles:
        queries, keys = g.rope(queries, angles), g.rope(keys, angles)
    cache = g.new_cache(heads.kv_count, heads.padded_size, window)
    g.store(cache, keys, values)
    sink_scores = g.floats("attn_sinks.weight", heads.count) if sinks else None
    return g.attend(queries, cache, heads.size, scale or heads.size**-0.5, sink_scores, **scoring)


def qkv_weights(g: Graph, heads: Heads, *, gated: bool = False) -> list[Weight]:
    """The matrices of the queries, keys and values, from three tensors or from one.

    With `gated`, each head of queries is followed in the file by the gate of its result. The gates'
    matrix then comes second.
    """
    size = heads.size
    step = 2 * size if gated else size
    queries_end = heads.count * step
    if g.has("attn_qkv.weight"):
        weight = g.weight("attn_qkv", g.width)
        keys_end = queries_end + heads.kv_count * size
        end = keys_end + heads.kv_count * size
        keys = heads.pick(weight, range(queries_end, keys_end, size), heads.rope_order)
        values = heads.pick(weight, range(keys_end, end, size), heads.plain_order)
    else:
        weight, end = g.weight("attn_q", g.width), queries_end
        keys, values = head_weight(g, heads, "attn_k"), head_weight(g, heads, "attn_v")
    _check_height(weight, end)
    queries = heads.pick(weight, range(0, queries_end, step), heads.rope_order)
    if not gated:
        return [queries, keys, values]
    gates = heads.pick(weight, range(size, queries_end, step), heads.plain_order)
    return [queries, gates, keys, values]


def head_weight(g: Graph, heads: Heads, name: str) -> Weight:
    weight = g.weight(name, g.width)
    height = heads.size * (heads.count if name == "attn_q" else heads.kv_count)
    _check_height(weight, height)
    order = heads.plain_order if name == "attn_v" else heads.rope_order
    return heads.pick(weight, range(0, height, heads.size), order)


def qk_norm(g: Graph, x: Value, heads: Heads, name: str) -> Value:
    """RMSNorm of each head of queries or keys."""
    weight = take(g.floats(f"{name}.weight", heads.size), heads.rope_order)
    return g.head_norm(x, weight, heads.size)


def read_windows(g: Graph, period: int, window: int = 0) -> list[int]:
    """Each layer's sliding window, or 0 for full attention, which every `period`th layer has.

    The arguments are defaults, for a file that lacks the keys.
    """
    window = g.hparams.count("attention.sliding_window", window, least=0)
    key = "attention.sliding_window_pattern"
    if isinstance(g.hparams.get(key), list):
        return [window if slides else 0 for slides in g.hparams.counts(key, g.layer_count, least=0)]
    period = g.hparams.count(key, period, least=0)
    return [0 if period and (layer + 1) % period == 0 else window for layer in range(g.layer_count)]


def _check_height(weight: Weight, height: int) -> None:
    if weight.tensor.shape[1] != height:
        raise damaged(f"{weight.name} has {weight.tensor.shape[1]} rows, and its heads {height}")
