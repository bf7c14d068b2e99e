"""A Llama of random weights, small enough to write each time that a backend is tried."""

import struct
from pathlib import Path

import numpy as np

_WIDTH, _HEADS = 64, 2
_PIECES = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]


def write_trial_model(path: Path) -> None:
    kinds = [2, 3, 3, *[6] * 256]  # unknown, control and byte
    keys = {
        "general.architecture": _value("llama"),
        "llama.context_length": _value(256),
        "llama.embedding_length": _value(_WIDTH),
        "llama.feed_forward_length": _value(_WIDTH),
        "llama.block_count": _value(1),
        "llama.attention.head_count": _value(_HEADS),
        "llama.attention.layer_norm_rms_epsilon": struct.pack("<If", 6, 1e-5),
        "tokenizer.ggml.model": _value("llama"),
        "tokenizer.ggml.tokens": _array(8, [_text(piece) for piece in _PIECES]),
        "tokenizer.ggml.scores": _array(6, [bytes(4)] * len(_PIECES)),
        "tokenizer.ggml.token_type": _array(5, [struct.pack("<i", kind) for kind in kinds]),
    }
    matrices = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    shapes: dict[str, tuple[int, ...]] = {
        "token_embd": (_WIDTH, len(_PIECES)),
        **dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), (_WIDTH,)),
        **{f"blk.0.{name}": (_WIDTH, _WIDTH) for name in matrices},
    }
    header = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(keys))
    header += b"".join(_text(key) + value for key, value in keys.items())
    weights, random = b"", np.random.default_rng(0)
    for name, shape in shapes.items():
        header += _text(f"{name}.weight")
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, len(weights))
        weights += random.normal(0, 0.1, shape).astype("<f4").tobytes()
    path.write_bytes(header + bytes(-len(header) % 32) + weights)


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def _value(value: str | int) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + _text(value)
    return struct.pack("<II", 4, value)


def _array(kind: int, items: list[bytes]) -> bytes:
    return struct.pack("<IIQ", 9, kind, len(items)) + b"".join(items)
