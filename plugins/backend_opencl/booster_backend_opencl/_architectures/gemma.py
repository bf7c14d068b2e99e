"""Gemma 1, 2 and 3. From version 2 most layers see a window, and each result has its own norm."""

from .._graph.graph import Graph
from .._graph.operations import Function
from .._graph.values import Value
from .parts.attention import attention, read_windows
from .parts.feed_forward import feed_forward
from .parts.heads import Heads, read_heads
from .parts.rope import rope_angles, unscaled_window_angles, window_base


def gemma(g: Graph) -> None:
    x = g.embed("token_embd", g.width, scale=g.width**0.5)
    heads = read_heads(g)
    angles = rope_angles(g, heads)
    for _ in g.layers():
        mixed = attention(g, g.rms_norm(x, "attn_norm"), heads, angles)
        x = g.add(x, g.linear(mixed, "attn_output"))
        x = g.add(x, feed_forward(g, g.rms_norm(x, "ffn_norm"), Function.GELU))
    g.logits(g.rms_norm(x, "output_norm"))


def gemma2(g: Graph) -> None:
    x = g.embed("token_embd", g.width, scale=g.width**0.5)
    heads, windows = read_heads(g), read_windows(g, period=2, window=4096)
    far, near = rope_angles(g, heads), rope_angles(g, heads, base=window_base(g))
    scale, cap = _score_scale(g, heads, 46), g.keys.number("attn_logit_softcapping", 50)
    for layer in g.layers():
        normed, window = g.rms_norm(x, "attn_norm"), windows[layer]
        angles = near if window else far
        mixed = attention(g, normed, heads, angles, window=window, scale=scale, cap=cap)
        x = _finish_layer(g, x, mixed)
    g.logits(g.rms_norm(x, "output_norm"), cap=g.keys.number("final_logit_softcapping", 30))


def gemma3(g: Graph) -> None:
    x = g.embed("token_embd", g.width, scale=g.width**0.5)
    heads, windows = read_heads(g), read_windows(g, period=6)
    far, near = rope_angles(g, heads), unscaled_window_angles(g, heads)
    scale = _score_scale(g, heads, 62)
    for layer in g.layers():
        normed, window = g.rms_norm(x, "attn_norm"), windows[layer]
        angles = near if window else far
        mixed = attention(g, normed, heads, angles, normed=True, window=window, scale=scale)
        x = _finish_layer(g, x, mixed)
    g.logits(g.rms_norm(x, "output_norm"), cap=g.keys.number("final_logit_softcapping", 0))


def _finish_layer(g: Graph, x: Value, mixed: Value) -> Value:
    x = g.add(x, g.rms_norm(g.linear(mixed, "attn_output"), "post_attention_norm"))
    change = feed_forward(g, g.rms_norm(x, "ffn_norm"), Function.GELU)
    return g.add(x, g.rms_norm(change, "post_ffw_norm"))


def _score_scale(g: Graph, heads: Heads, layers_of_27b: int) -> float:
    """The 27B models scale by the width over the heads, and their files do not say so."""
    size = g.width // heads.count if g.layer_count == layers_of_27b else heads.size
    return float(size**-0.5)
