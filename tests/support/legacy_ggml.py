"""Converts transformers' models to the files that came before GGUF."""

import re
import struct

import numpy as np

_GPT2_NAMES = (
    (r"transformer\.(wte|wpe)\.weight", r"model/\1"),
    (r"lm_head\.weight", "model/lm_head"),
    (r"transformer\.h\.", "model/h"),
    (r"transformer\.", "model/"),
    (r"(ln_\w)\.weight", r"\1.g"),
    ("weight", "w"),
    ("bias", "b"),
    (r"\.", "/"),
)
_LLAMA_NAMES = (
    ("model.embed_tokens", "tok_embeddings"),
    ("lm_head", "output"),
    (r"model\.", ""),
    (r"self_attn\.(\w)_proj", r"attention.w\1"),
    ("mlp.gate_proj", "feed_forward.w1"),
    ("mlp.down_proj", "feed_forward.w2"),
    ("mlp.up_proj", "feed_forward.w3"),
    ("input_layernorm", "attention_norm"),
    ("post_attention_layernorm", "ffn_norm"),
)


def write(path, start, pieces, tensors, scores=None, kind=1):
    """`start` is the magic and the header. Matrices get the type `kind`: F16, or 8 for Q8_0."""
    with path.open("wb") as file:
        file.write(start)
        for token, piece in enumerate(pieces):
            file.write(struct.pack("<I", len(piece)) + piece)
            file.write(struct.pack("<f", scores[token]) if scores else b"")
        for name, values in tensors.items():
            own = kind if values.ndim == 2 and name != "model/wpe" else 0
            numbers = (values.ndim, len(name), own, *values.shape[::-1])
            file.write(struct.pack(f"<{len(numbers)}I", *numbers) + name.encode())
            file.write(bytes(-file.tell() % 32 if start.startswith(b"tjgg") else 0))
            file.write(_q8_0(values) if own == 8 else values.astype(("<f4", "<f2")[own]).tobytes())
    return path


def byte_level_pieces(tokenizer):
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    byte_of = {chr(byte): byte for byte in shown}
    byte_of |= {chr(256 + n): byte for n, byte in enumerate(sorted({*range(256)} - {*shown}))}
    texts = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    return [bytes(byte_of[letter] for letter in text) for text in texts]


def convert(model, pieces, path, scores=None, kind=1):
    config, family = model.config, model.config.model_type
    tensors = {name: values.detach().numpy() for name, values in model.named_parameters()}
    vocab, width = config.vocab_size, config.hidden_size
    heads, layers = config.num_attention_heads, config.num_hidden_layers
    file_type = 7 if kind == 8 else kind
    if family == "llama":
        for name, values in tensors.items():
            if re.search("[qk]_proj", name):  # RoPE pairs neighbours here, and halves there
                halves = values.reshape(-1, 2, width // heads // 2, width)
                tensors[name] = halves.swapaxes(1, 2).reshape(values.shape)
        numbers = (3, vocab, width, 256, heads, layers, width // heads, file_type)
        start = b"tjgg" + struct.pack("<8I", *numbers)
        return write(path, start, pieces, _renamed(tensors, _LLAMA_NAMES), scores, kind)
    file_type += 2000  # the second revision of the quantized blocks
    if family == "mpt":
        numbers = (width, config.max_seq_len, heads, layers, vocab, 8.0, 0.0, file_type)
        pieces = [piece.decode("latin-1").encode() for piece in pieces]
        return write(path, b"lmgg" + struct.pack("<5I2fI", *numbers), pieces, tensors, kind=kind)
    numbers = (vocab, config.max_position_embeddings, width, heads, layers)
    if family == "gptj":
        numbers += (config.rotary_dim, file_type, vocab)
    elif family == "gpt_neox":
        rotated = int(width // heads * config.rope_parameters["partial_rotary_factor"])
        numbers += (rotated, config.use_parallel_residual, file_type)
        tensors = _renamed(tensors, [("lm_head", "embed_out")])
    else:
        numbers += (file_type, vocab)
        tensors = {name: v.T if ".c_" in name else v for name, v in tensors.items()}
        tensors = _renamed(tensors, _GPT2_NAMES)
    start = b"lmgg" + struct.pack(f"<{len(numbers)}I", *numbers)
    return write(path, start, pieces, tensors, kind=kind)


def _renamed(tensors, rules):
    for pattern, new in rules:
        tensors = {re.sub(pattern, new, name): values for name, values in tensors.items()}
    return tensors


def _q8_0(values):
    blocks = values.reshape(-1, 32)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / 127
    rounded = np.round(blocks / np.maximum(scales, 1e-30)).astype(np.int8)
    return np.hstack([scales.astype("<f2").view(np.int8), rounded]).tobytes()


def write_gpt2(path, *, layers=1, heads=2, width=32, file_type=1, kind=1, prefix="model/"):
    """A tiny file with GPT-2's header, or with the faults that the arguments give it."""
    tensors = {f"{prefix}wte": np.ones((3, 32))}
    tensors |= {f"{prefix}{number}": np.ones(32) for number in range(15)}
    start = b"lmgg" + struct.pack("<7I", 3, 64, width, heads, layers, file_type, 3)
    return write(path, start, [b"a", b"\0", b"\xff"], tensors, kind=kind)
