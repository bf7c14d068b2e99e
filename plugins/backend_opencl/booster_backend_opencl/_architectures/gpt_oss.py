"""gpt-oss: attention sinks, a short window in every other layer, and experts with biases."""

from .._graph.graph import Graph
from .._graph.operations import Function
from .attention import attention, read_heads, read_windows
from .feed_forward import experts
from .rope import rope_angles, window_base


def gpt_oss(g: Graph) -> None:
    x = g.embed("token_embd", g.width)
    heads, windows = read_heads(g), read_windows(g, period=2)
    global_angles = rope_angles(g, heads)
    local_angles = rope_angles(g, heads, base=window_base(g))
    for layer in g.layers():
        normed, window = g.rms_norm(x, "attn_norm"), windows[layer]
        angles = local_angles if window else global_angles
        attended = attention(g, normed, heads, angles, window=window, sinks=True)
        x = g.add(x, g.linear(attended, "attn_output"))
        normed = g.rms_norm(x, "post_attention_norm")
        routing = g.route(g.linear(normed, "ffn_gate_inp"))
        x = g.add(x, experts(g, normed, routing, Function.CLAMPED_SWIGLU, limit=7))
    g.logits(g.rms_norm(x, "output_norm"))
