"""Granite: Llama with scales on its embeddings, scores, residuals and logits, and maybe experts."""

from .._graph.graph import Graph
from .parts.attention import attention
from .parts.feed_forward import dense_or_experts, feed_forward
from .parts.heads import read_heads
from .parts.rope import rope_angles


def granite(g: Graph) -> None:
    x = g.embed("token_embd", g.width, scale=g.keys.number("embedding_scale", 0) or 1)
    heads = read_heads(g, neighbours=True)
    # Converters use this key to say that a model has no RoPE at all.
    angles = rope_angles(g, heads) if g.keys.get("rope.scaling.finetuned", True) else None
    score_scale = g.keys.number("attention.scale", 0)
    residual_scale = g.keys.number("residual_scale", 0) or 1
    for _ in g.layers():
        mixed = attention(g, g.rms_norm(x, "attn_norm"), heads, angles, scale=score_scale)
        x = g.add(x, g.linear(mixed, "attn_output"), other_scale=residual_scale)
        normed = g.rms_norm(x, "ffn_norm")
        change = dense_or_experts(g, normed)
        if g.has("ffn_up_shexp.weight"):
            change = g.add(change, feed_forward(g, normed, suffix="_shexp"))
        x = g.add(x, change, other_scale=residual_scale)
    g.logits(g.scale(g.rms_norm(x, "output_norm"), 1 / g.keys.number("logit_scale", above=0)))
