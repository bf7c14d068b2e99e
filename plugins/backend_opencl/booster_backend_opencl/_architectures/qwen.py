"""Qwen2, and Qwen3, which normalizes its queries and keys and may have experts."""

from .._graph.graph import Graph
from .parts.attention import attention
from .parts.feed_forward import dense_or_experts
from .parts.heads import read_heads
from .parts.rope import rope_angles


def qwen2(g: Graph) -> None:
    _qwen(g, normed=False)


def qwen3(g: Graph) -> None:
    _qwen(g, normed=True)


def _qwen(g: Graph, *, normed: bool) -> None:
    x = g.embed("token_embd", g.width)
    heads = read_heads(g)
    angles = rope_angles(g, heads)
    for _ in g.layers():
        mixed = attention(g, g.rms_norm(x, "attn_norm"), heads, angles, normed=normed)
        x = g.add(x, g.linear(mixed, "attn_output"))
        x = g.add(x, dense_or_experts(g, g.rms_norm(x, "ffn_norm")))
    g.logits(g.rms_norm(x, "output_norm"))
