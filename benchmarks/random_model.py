"""Write a Q4_K_M model of 1.07 billion random weights, with the layers of Llama 3.2 1B.

    python benchmarks/random_model.py SOURCE.gguf TARGET.gguf

It takes its tokenizer and chat template from SOURCE. What it says is noise, so it is good for
timing alone, and only without drafts.
"""

import ctypes
import sys
import tempfile
from pathlib import Path

import gguf
import llama_cpp
import numpy as np

WIDTH, HIDDEN, LAYERS, HEADS, KV_HEADS = 2048, 8192, 16, 32, 8


def write_halves(source: str, target: Path) -> None:
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    fields = gguf.GGUFReader(source).fields
    for name, field in fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types)
    kv = WIDTH // HEADS * KV_HEADS
    layer = {
        "attn_norm": (WIDTH,),
        "attn_q": (WIDTH, WIDTH),
        "attn_k": (kv, WIDTH),
        "attn_v": (kv, WIDTH),
        "attn_output": (WIDTH, WIDTH),
        "ffn_norm": (WIDTH,),
        "ffn_gate": (HIDDEN, WIDTH),
        "ffn_up": (HIDDEN, WIDTH),
        "ffn_down": (WIDTH, HIDDEN),
    }
    tokens = len(fields["tokenizer.ggml.tokens"].data)
    shapes = {"token_embd": (tokens, WIDTH), "output_norm": (WIDTH,)}
    shapes |= {f"blk.{n}.{name}": shape for n in range(LAYERS) for name, shape in layer.items()}
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = rng.standard_normal(shape, np.float32) * np.float32(shape[-1] ** -0.5)
        if name == "token_embd":
            values[:256] = 0  # control tokens and lone bytes, which would end or break an answer
        writer.add_tensor(f"{name}.weight", values + 1 if "norm" in name else values.astype("<f2"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    source, target = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        write_halves(source, halves := Path(folder, "f16.gguf"))
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M
        sys.exit(
            llama_cpp.llama_model_quantize(bytes(halves), target.encode(), ctypes.byref(options))
        )
