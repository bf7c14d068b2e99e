"""Write a Q4_K_M model of random weights, with the layers of a real one.

    python benchmarks/random_model.py SOURCE.gguf TARGET.gguf [--shape NAME] [--template FILE]

It takes its tokenizer and chat template from SOURCE, which may be one of the vocabularies in
llama.cpp's `models` folder. What it says is noise, so it is good for timing alone, and only
without drafts.
"""

import argparse
import ctypes
import math
from functools import cache
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
from gguf import GGMLQuantizationType as Kind
from gguf import GGUFValueType, TokenType
from gguf.vocab import bytes_to_unicode
from random_shapes import SHAPES

POOL_BLOCKS = 4096
# The values of vectors, which are near 1 unless named here. Logits are spread widely, so that
# sampling all but never draws a token whose logit is 0.
LEVELS = {
    "output_norm.weight": 4,
    "attn_k_norm.weight": 0.125,
    "layer_output_scale.weight": 0.8,
    "ssm_a": -0.05,
}


def read_tokenizer(source, size):
    """The tokenizer's keys with their types, and with made-up words added to make `size` tokens."""
    fields = gguf.GGUFReader(source).fields
    keys = {
        name: (field.contents(), *field.types)
        for name, field in fields.items()
        if name.startswith("tokenizer.")
    }
    added = range(len(keys["tokenizer.ggml.tokens"][0]), size)
    keys["tokenizer.ggml.tokens"][0].extend(f"w{token}" for token in added)
    for name, value in (("token_type", TokenType.NORMAL.value), ("scores", -1000.0)):
        if key := keys.get(f"tokenizer.ggml.{name}"):
            key[0].extend([value] * len(added))
    return keys


def unsafe_tokens(tokenizer):
    """Control tokens, tags and parts of characters, which would end or break an answer."""
    tokens, types, model = (
        tokenizer[f"tokenizer.ggml.{name}"][0] for name in ("tokens", "token_type", "model")
    )
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}

    def is_safe(text, kind):
        if model == "gpt2":
            text = bytes(byte_of.get(letter, 0xFF) for letter in text).decode(errors="replace")
        return kind == TokenType.NORMAL and "<" not in text and "\ufffd" not in text

    return [n for n, token in enumerate(zip(tokens, types, strict=True)) if not is_safe(*token)]


def choose_kinds(shapes, layers):
    """The type that llama.cpp's quantizer gives each tensor of a tied model for Q4_K_M."""
    kinds = {
        name: Kind.F32 if len(shape) == 1 or "conv1d" in name else Kind.Q4_K
        for name, shape in shapes.items()
    }
    values = [name for name in shapes if name.endswith(("attn_v.weight", "attn_qkv.weight"))]
    for group in (values, [f"blk.{n}.ffn_down.weight" for n in range(layers)]):
        # The first and last eighths get more bits, and so does every third between them.
        start, end = len(group) // 8, len(group) * 7 // 8
        for name in (*group[:start], *group[start + 2 : end : 3], *group[end:]):
            kinds[name] = Kind.Q6_K
    kinds |= {name: Kind.Q6_K for name in shapes if name.endswith("token_embd.weight")}
    # The quantizer leaves this one as it was trained.
    return kinds | {name: Kind.BF16 for name in shapes if "per_layer_model_proj" in name}


@cache
def pool(kind, columns):
    """Blocks of 256 quantized values, of the size that suits rows of `columns`."""
    values = np.random.default_rng(columns).standard_normal((POOL_BLOCKS, 256), np.float32)
    values *= columns**-0.5
    blocks = np.empty(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    sizes = map(ctypes.c_int64, (0, *values.shape))
    quantize = llama_cpp.llama_cpp._lib.ggml_quantize_chunk
    quantize(kind.value, values.ctypes, blocks.ctypes, *sizes, None)
    return blocks


def draw(rng, name, shape, kind):
    """Matrices are drawn from a pool, as quantizing billions of weights takes many minutes."""
    if kind != Kind.F32:
        picks = rng.integers(POOL_BLOCKS, size=math.prod(shape) // 256)
        return pool(kind, shape[-1])[picks].reshape(shape[0], -1)
    if name == "rope_freqs.weight":  # A huge divisor stops all but a quarter of the pairs turning.
        return np.where(np.arange(shape[0]) < shape[0] // 4, 1, 1e30).astype(np.float32)
    values = rng.standard_normal(shape, np.float32)
    if len(shape) > 1:
        return values * shape[-1] ** -0.5
    return (1 + values / 32) * LEVELS.get(name.split(".", 2)[-1] if "blk" in name else name, 1)


def write_model(source, target, shape, template=None):
    tokenizer = read_tokenizer(source, shape.tokens)
    if template:
        tokenizer["tokenizer.chat_template"] = (template.read_text("utf-8"), GGUFValueType.STRING)
    writer = gguf.GGUFWriter(target, shape.architecture)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for key, value in shape.keys.items():
        own = GGUFValueType.UINT32 if type(value) is int else GGUFValueType.get_type(value)
        writer.add_key_value(f"{shape.architecture}.{key}", value, own)
    for key, value in tokenizer.items():
        writer.add_key_value(key, *value)

    shapes = shape.tensors(len(tokenizer["tokenizer.ggml.tokens"][0]))
    kinds = choose_kinds(shapes, len(shape.layers))
    for name, sizes in shapes.items():
        size_bytes = math.prod(gguf.quant_shape_to_byte_shape(sizes, kinds[name]))
        writer.add_tensor_info(name, sizes, np.float32, size_bytes, kinds[name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    rng = np.random.default_rng(0)
    for name, sizes in shapes.items():
        data = draw(rng, name, sizes, kinds[name])
        if name == "token_embd.weight":
            data[unsafe_tokens(tokenizer)] = 0
        writer.write_tensor_data(data)
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--shape", choices=SHAPES, default="llama-1b")
    parser.add_argument("--template", type=Path, help="a chat template, in place of the source's")
    args = parser.parse_args()
    write_model(args.source, args.target, SHAPES[args.shape](), args.template)
