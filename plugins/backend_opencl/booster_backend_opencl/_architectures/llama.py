"""Llama, and the architectures that differ from it only in details."""

from typing import Any

from .._graph.graph import Graph
from .._graph.operations import Function
from .attention import attention, read_heads
from .feed_forward import dense_or_experts, feed_forward, gate_and_up, gated
from .rope import original_context, rope_angles


def llama(g: Graph) -> None:
    """Llama, and also Mistral before version 3, Mixtral and SmolLM2."""
    _decoder(g, interleaved=True)


def qwen2(g: Graph) -> None:
    _decoder(g)


def qwen3(g: Graph) -> None:
    _decoder(g, qk_normed=True)


def mistral3(g: Graph) -> None:
    """Beyond the original context, queries are scaled by the logarithm of their position."""
    scale = g.hparams.number("attention.temperature_scale", 0)
    period = original_context(g.hparams) if scale else 0
    _decoder(g, interleaved=True, own_yarn=True, temperature_scale=scale, temperature_period=period)


def _decoder(
    g: Graph, *, interleaved: bool = False, own_yarn: bool = False, **attention_options: Any
) -> None:
    x = g.embed("token_embd", g.width)
    heads = read_heads(g, interleaved=interleaved)
    angles = rope_angles(g, heads, own_yarn=own_yarn)
    for _ in g.layers():
        attended = attention(g, g.rms_norm(x, "attn_norm"), heads, angles, **attention_options)
        x = g.add(x, g.linear(attended, "attn_output"))
        x = g.add(x, dense_or_experts(g, g.rms_norm(x, "ffn_norm")))
    g.logits(g.rms_norm(x, "output_norm"))


def smollm3(g: Graph) -> None:
    """Every fourth layer has no RoPE."""
    x = g.embed("token_embd", g.width)
    heads = read_heads(g, interleaved=True)
    angles = rope_angles(g, heads)
    for layer in g.layers():
        layer_angles = None if layer % 4 == 3 else angles
        attended = attention(g, g.rms_norm(x, "attn_norm"), heads, layer_angles)
        x = g.add(x, g.linear(attended, "attn_output"))
        x = g.add(x, feed_forward(g, g.rms_norm(x, "ffn_norm")))
    g.logits(g.rms_norm(x, "output_norm"))


def granite(g: Graph) -> None:
    """Granite scales its embeddings, attention scores, residuals and logits."""
    x = g.embed("token_embd", g.width, scale=g.hparams.number("embedding_scale", 0) or 1)
    heads = read_heads(g, interleaved=True)
    # Converters use this key to say that a model has no RoPE at all.
    angles = rope_angles(g, heads) if g.hparams.get("rope.scaling.finetuned", True) else None
    score_scale = g.hparams.number("attention.scale", 0)
    residual_scale = g.hparams.number("residual_scale", 0) or 1
    for _ in g.layers():
        attended = attention(g, g.rms_norm(x, "attn_norm"), heads, angles, scale=score_scale)
        x = g.add(x, g.linear(attended, "attn_output"), other_scale=residual_scale)
        normed = g.rms_norm(x, "ffn_norm")
        ffn_output = dense_or_experts(g, normed)
        if g.has("ffn_up_shexp.weight"):
            ffn_output = g.add(ffn_output, feed_forward(g, normed, suffix="_shexp"))
        x = g.add(x, ffn_output, other_scale=residual_scale)
    g.logits(g.scale(g.rms_norm(x, "output_norm"), 1 / g.hparams.number("logit_scale", above=0)))


def phi3(g: Graph) -> None:
    """Phi-3 and Phi-4 fuse their matrices. The sliding window that some of their files name is
    often wrong, so it is ignored, as in llama.cpp."""
    x = g.embed("token_embd", g.width)
    heads = read_heads(g)
    angles = rope_angles(g, heads)
    for _ in g.layers():
        attended = attention(g, g.rms_norm(x, "attn_norm"), heads, angles)
        x = g.add(x, g.linear(attended, "attn_output"))
        gates, ups = g.matmul(g.rms_norm(x, "ffn_norm"), gate_and_up(g.weight("ffn_up", g.width)))
        x = g.add(x, g.linear(g.activate(gates, Function.SILU, ups), "ffn_down"))
    g.logits(g.rms_norm(x, "output_norm"))


def bitnet(g: Graph) -> None:
    """BitNet also normalizes the inputs of the attention output and of the down projection."""
    x = g.embed("token_embd", g.width)
    heads = read_heads(g)
    angles = rope_angles(g, heads)
    for _ in g.layers():
        attended = attention(g, g.rms_norm(x, "attn_norm"), heads, angles)
        x = g.add(x, g.linear(g.rms_norm(attended, "attn_sub_norm"), "attn_output"))
        hidden = gated(g, g.rms_norm(x, "ffn_norm"))
        x = g.add(x, g.linear(g.rms_norm(hidden, "ffn_sub_norm"), "ffn_down"))
    g.logits(g.rms_norm(x, "output_norm"))
