"""LFM2, in which most layers mix neighbouring tokens by a short, gated convolution."""

from .._graph.graph import Graph
from .._graph.operations import Function
from .._graph.values import Value
from .._model.reader import damaged, unsupported
from .attention import attention, read_heads
from .feed_forward import experts, feed_forward
from .rope import rope_angles

_SIGMOID_GATING = 2


def lfm2(g: Graph) -> None:
    x = g.embed("token_embd", g.width)
    kv_counts = g.hparams.counts("attention.head_count_kv", g.layer_count, least=0)
    window = g.hparams.count("attention.sliding_window", 0, least=0)
    angles = rope_angles(g, read_heads(g, kv_count=1))
    for layer in g.layers():
        normed = g.rms_norm(x, "attn_norm")
        if kv_counts[layer]:
            heads = read_heads(g, kv_count=kv_counts[layer])
            attended = attention(g, normed, heads, angles, qk_normed=True, window=window)
            x = g.add(x, g.linear(attended, "attn_output"))
        else:
            x = g.add(x, _short_convolution(g, normed))
        normed = g.rms_norm(x, "ffn_norm")
        is_sparse = g.has("ffn_gate_inp.weight")
        x = g.add(x, _experts(g, normed) if is_sparse else feed_forward(g, normed))
    g.logits(g.rms_norm(x, "token_embd_norm"))  # despite its name, this is the final norm


def _short_convolution(g: Graph, x: Value) -> Value:
    projected = g.linear(x, "shortconv.in_proj")
    if projected.width != 3 * g.width:
        raise damaged("a convolution's input is not three times the model's width")
    in_gate, out_gate, inner = (projected.columns(n * g.width, g.width) for n in range(3))
    taps = g.hparams.count("shortconv.l_cache", least=2)
    convolved = g.convolve(g.multiply(in_gate, inner), "shortconv.conv", taps)
    return g.linear(g.multiply(convolved, out_gate), "shortconv.out_proj")


def _experts(g: Graph, x: Value) -> Value:
    if g.hparams.count("expert_gating_func") != _SIGMOID_GATING:
        raise unsupported("an LFM2 model whose router is not a sigmoid")
    scores = g.activate(g.linear(x, "ffn_gate_inp"), Function.SIGMOID)
    bias = g.floats("exp_probs_b.bias", g.hparams.count("expert_count"))
    return experts(g, x, g.route(scores, softmax=False, bias=bias))
