"""BitNet, which normalizes the input of each half-layer's last ternary matrix too."""

from .._graph.graph import Graph
from .parts.attention import attention
from .parts.feed_forward import gated
from .parts.heads import read_heads
from .parts.rope import rope_angles


def bitnet(g: Graph) -> None:
    x = g.embed("token_embd", g.width)
    heads = read_heads(g)
    angles = rope_angles(g, heads)
    for _ in g.layers():
        mixed = attention(g, g.rms_norm(x, "attn_norm"), heads, angles)
        x = g.add(x, g.linear(g.rms_norm(mixed, "attn_sub_norm"), "attn_output"))
        hidden = gated(g, g.rms_norm(x, "ffn_norm"))
        x = g.add(x, g.linear(g.rms_norm(hidden, "ffn_sub_norm"), "ffn_down"))
    g.logits(g.rms_norm(x, "output_norm"))
