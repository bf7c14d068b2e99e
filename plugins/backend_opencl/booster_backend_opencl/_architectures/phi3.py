"""Phi-3 and Phi-4: Llama with fused matrices, and LongRoPE in the long-context models.

Some files name a sliding window, often wrongly. llama.cpp ignores it, and so does this.
"""

from .._graph.graph import Graph
from .._graph.operations import Function
from .parts.attention import attention
from .parts.feed_forward import gate_and_up
from .parts.heads import read_heads
from .parts.rope import rope_angles


def phi3(g: Graph) -> None:
    x = g.embed("token_embd", g.width)
    heads = read_heads(g)
    angles = rope_angles(g, heads)
    for _ in g.layers():
        mixed = attention(g, g.rms_norm(x, "attn_norm"), heads, angles)
        x = g.add(x, g.linear(mixed, "attn_output"))
        gates, ups = g.matmul(g.rms_norm(x, "ffn_norm"), gate_and_up(g.weight("ffn_up", g.width)))
        x = g.add(x, g.linear(g.activate(gates, Function.SILU, ups), "ffn_down"))
    g.logits(g.rms_norm(x, "output_norm"))
