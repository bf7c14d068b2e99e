"""Llama, which Mistral before version 3, Mixtral and SmolLM2 are too, and two close relatives."""

from .._graph.graph import Graph
from .parts.attention import attention
from .parts.feed_forward import dense_or_experts, feed_forward
from .parts.heads import read_heads
from .parts.rope import original_context, rope_angles


def llama(g: Graph) -> None:
    x = g.embed("token_embd", g.width)
    heads = read_heads(g, neighbours=True)
    angles = rope_angles(g, heads)
    for _ in g.layers():
        mixed = attention(g, g.rms_norm(x, "attn_norm"), heads, angles)
        x = g.add(x, g.linear(mixed, "attn_output"))
        x = g.add(x, dense_or_experts(g, g.rms_norm(x, "ffn_norm")))
    g.logits(g.rms_norm(x, "output_norm"))


def mistral3(g: Graph) -> None:
    """Its queries grow with the logarithm of their position, beyond the original context."""
    x = g.embed("token_embd", g.width)
    heads = read_heads(g, neighbours=True)
    angles = rope_angles(g, heads, tunes_yarn=True)
    growth = g.keys.number("attention.temperature_scale", 0)
    period = original_context(g.keys) if growth else 0
    for _ in g.layers():
        normed = g.rms_norm(x, "attn_norm")
        mixed = attention(g, normed, heads, angles, growth=growth, period=period)
        x = g.add(x, g.linear(mixed, "attn_output"))
        x = g.add(x, dense_or_experts(g, g.rms_norm(x, "ffn_norm")))
    g.logits(g.rms_norm(x, "output_norm"))


def smollm3(g: Graph) -> None:
    """Every fourth layer has no RoPE."""
    x = g.embed("token_embd", g.width)
    heads = read_heads(g, neighbours=True)
    angles = rope_angles(g, heads)
    for layer in g.layers():
        mixed = attention(g, g.rms_norm(x, "attn_norm"), heads, None if layer % 4 == 3 else angles)
        x = g.add(x, g.linear(mixed, "attn_output"))
        x = g.add(x, feed_forward(g, g.rms_norm(x, "ffn_norm")))
    g.logits(g.rms_norm(x, "output_norm"))
