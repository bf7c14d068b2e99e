"""Writes a tiny Llama of random weights, in steps that the install trial and tests also use."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import DTypeLike

WIDTH, LAYERS, HEADS, KV_HEADS, FFN, CONTEXT = 256, 2, 4, 2, 256, 512
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"

Shapes = dict[str, tuple[int, ...]]


def write_tiny_model(path: str | os.PathLike[str]) -> Path:
    """Write a valid GGUF Llama of 4 MB, with a token for each byte and a chat template.

    Its weights are random, and the same each time, so it runs anywhere and says nothing sensible.
    """
    writer = gguf.GGUFWriter(path, "llama")
    add_sizes(writer, CONTEXT)
    add_vocabulary(writer)
    writer.add_chat_template(TEMPLATE)
    write_weights(writer, [add_transformer(writer)] * LAYERS)
    return Path(path)


def add_sizes(writer: gguf.GGUFWriter, context: int) -> None:
    writer.add_context_length(context)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_layer_norm_rms_eps(1e-5)


def add_vocabulary(writer: gguf.GGUFWriter) -> None:
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_scores([0.0] * len(TOKENS))
    writer.add_token_types([2, 3, 3, *[6] * 256, 1])  # unknown, control, byte and normal


def add_transformer(writer: gguf.GGUFWriter, kv_heads: int | Sequence[int] = KV_HEADS) -> Shapes:
    """Add a transformer's keys, and return the shapes of one layer's tensors."""
    writer.add_feed_forward_length(FFN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(kv_heads)
    kv = WIDTH // HEADS * KV_HEADS
    return {
        "attn_norm.weight": (WIDTH,),
        "ffn_norm.weight": (WIDTH,),
        "attn_k.weight": (kv, WIDTH),
        "attn_v.weight": (kv, WIDTH),
        "attn_q.weight": (WIDTH, WIDTH),
        "attn_output.weight": (WIDTH, WIDTH),
        "ffn_gate.weight": (FFN, WIDTH),
        "ffn_up.weight": (FFN, WIDTH),
        "ffn_down.weight": (WIDTH, FFN),
    }


def write_weights(
    writer: gguf.GGUFWriter,
    layers: Sequence[Mapping[str, tuple[int, ...]]],
    *,
    dtype: DTypeLike = np.float32,
    tied: bool = False,
) -> None:
    """Add random weights and finish the file. If `tied`, the embedding is the output too."""
    shapes: Shapes = {"token_embd.weight": (len(TOKENS), WIDTH), "output_norm.weight": (WIDTH,)}
    if not tied:
        shapes["output.weight"] = (len(TOKENS), WIDTH)
    for n, layer in enumerate(layers):
        shapes |= {f"blk.{n}.{name}": shape for name, shape in layer.items()}
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = rng.standard_normal(shape, np.float32) * np.float32(shape[-1] ** -0.5)
        if "norm" in name:
            values += 1
        elif name == "token_embd.weight" and not tied:
            values *= WIDTH**0.5
        elif name.endswith("ssm_a"):  # or a recurrent state would grow without end
            values = -np.abs(values)
        writer.add_tensor(name, values.astype(dtype) if len(shape) > 1 else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
