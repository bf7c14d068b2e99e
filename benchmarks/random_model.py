"""Write a Q4_K_M model of random weights, with the layers of a real one.

    python benchmarks/random_model.py TARGET.gguf [--shape NAME] [--vocabulary FILE]

Its tokenizer and chat template are made up, unless `--vocabulary` names a model or one of the
vocabularies in llama.cpp's `models` folder. What it says is noise, so it is good for timing alone,
and only without drafts.
"""

import argparse
import math
from functools import cache
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from gguf import GGUFValueType
from random_shapes import SHAPES
from random_vocabulary import made_up_tokenizer, read_tokenizer, unsafe_tokens

POOL_BLOCKS = 4096
# The values of vectors, which are near 1 unless named here. Logits are spread widely, so that
# sampling all but never draws a token whose logit is 0.
LEVELS = {
    "output_norm.weight": 4,
    "attn_k_norm.weight": 0.125,
    "layer_output_scale.weight": 0.8,
    "ssm_a": -0.05,
}
# Where the embeddings are not also the output, they are this large. The token then outweighs what
# attention adds to every token alike, so that tokens choose different experts, as in a real model.
EMBEDDING_SIZE = 4.0


def choose_kinds(shapes):
    """The type that llama.cpp's quantizer gives each tensor for Q4_K_M."""
    kinds = {
        name: Kind.F32 if len(shape) == 1 or "conv1d" in name or "gate_inp" in name else Kind.Q4_K
        for name, shape in shapes.items()
    }
    for endings in (
        ("attn_v.weight", "attn_qkv.weight"),
        ("ffn_down.weight", "ffn_down_exps.weight"),
    ):
        group = [name for name in shapes if name.endswith(endings)]
        # The first and last eighths get more bits, and so does every third between them.
        start, end = len(group) // 8, len(group) * 7 // 8
        for name in (*group[:start], *group[start + 2 : end : 3], *group[end:]):
            kinds[name] = Kind.Q6_K
    tables = (output_name(shapes), "per_layer_token_embd.weight")
    kinds |= {name: Kind.Q6_K for name in shapes if name in tables}
    # The quantizer leaves this one as it was trained.
    return kinds | {name: Kind.BF16 for name in shapes if "per_layer_model_proj" in name}


def output_name(shapes):
    return "output.weight" if "output.weight" in shapes else "token_embd.weight"


def tensor_bytes(shapes):
    """The size of each tensor in the file."""
    return {
        name: math.prod(gguf.quant_shape_to_byte_shape(shapes[name], kind))
        for name, kind in choose_kinds(shapes).items()
    }


@cache
def pool(kind, size):
    """Blocks of 256 values, with a mean of 0 and a standard deviation of `size`."""
    rng = np.random.default_rng(kind.value)
    if kind == Kind.BF16:
        return gguf.quantize(rng.standard_normal((POOL_BLOCKS, 256), np.float32) * size, kind)
    blocks = rng.integers(256, size=(POOL_BLOCKS, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    if kind == Kind.Q4_K:
        # A value is d * scale * q - dmin * min, for q from 0 to 15. With each min equal to its
        # scale, and dmin at 7.5 times d, the values are centred.
        blocks[:, 8:12] = blocks[:, 4:8]
        blocks[:, 12:16] = (blocks[:, 12:16] & 0x0F) * 0x11
        factors = blocks[:, :4].view(np.float16)
        factors[:] = (1, 7.5)
    else:
        # Q6_K's scales are signed, so its values are centred already. Its d comes last.
        factors = blocks[:, -2:].view(np.float16)
        factors[:] = 1
    # A small d is subnormal in fp16. On a multiple of this step, 7.5 times d is not rounded either.
    step = 2.0**-23
    d = round(size / gguf.dequantize(blocks, kind).std() / step) * step
    factors[:] = factors.astype(np.float32) * d
    return blocks


def draw(rng, name, shape, kind, size):
    """Matrices are drawn from a pool, as making billions of weights one by one takes minutes."""
    if kind != Kind.F32:
        picks = rng.integers(POOL_BLOCKS, size=math.prod(shape) // 256)
        return pool(kind, size).take(picks, axis=0).reshape(shape[0], -1)
    if name == "rope_freqs.weight":  # A huge divisor stops all but a quarter of the pairs turning.
        return np.where(np.arange(shape[0]) < shape[0] // 4, 1, 1e30).astype(np.float32)
    values = rng.standard_normal(shape, np.float32)
    if len(shape) > 1:
        return values * size
    return (1 + values / 32) * LEVELS.get(name.split(".", 2)[-1] if "blk" in name else name, 1)


def write_model(target, shape, tokenizer):
    writer = gguf.GGUFWriter(target, shape.architecture)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for key, value in shape.keys.items():
        own = GGUFValueType.UINT32 if type(value) is int else GGUFValueType.get_type(value)
        writer.add_key_value(f"{shape.architecture}.{key}", value, own)
    for key, value in tokenizer.items():
        writer.add_key_value(key, *value)

    shapes = shape.tensors(len(tokenizer["tokenizer.ggml.tokens"][0]))
    kinds = choose_kinds(shapes)
    for name, size_bytes in tensor_bytes(shapes).items():
        writer.add_tensor_info(name, shapes[name], np.float32, size_bytes, kinds[name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    rng = np.random.default_rng(0)
    output = output_name(shapes)
    for name, sizes in shapes.items():
        only_embeds = name == "token_embd.weight" and name != output
        size = EMBEDDING_SIZE if only_embeds else sizes[-1] ** -0.5
        data = draw(rng, name, sizes, kinds[name], size)
        if name == output:
            data[unsafe_tokens(tokenizer)] = 0
        writer.write_tensor_data(data)
    writer.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", type=Path)
    parser.add_argument("--shape", choices=SHAPES, default="llama-1b")
    parser.add_argument("--vocabulary", type=Path, help="a GGUF file whose tokenizer to take")
    parser.add_argument("--tokens", type=int, help="the vocabulary's size, if not the real model's")
    parser.add_argument("--template", type=Path, help="a chat template, in place of its own")
    args = parser.parse_args()
    shape = SHAPES[args.shape]()
    size = shape.tokens if args.tokens is None else args.tokens
    if size < 512:
        parser.error("--tokens must be 512 or more, to leave room for the bytes and some words")
    tokenizer = (
        read_tokenizer(args.vocabulary, size) if args.vocabulary else made_up_tokenizer(size)
    )
    if args.template:
        template = args.template.read_text("utf-8")
        tokenizer["tokenizer.chat_template"] = (template, GGUFValueType.STRING)
    write_model(args.target, shape, tokenizer)


if __name__ == "__main__":
    main()
