"""Small transformers with seeded random weights, in any architecture and type of weights."""

import ctypes

import gguf
import numpy as np

from booster_backend_llamacpp._native import llama
from support.tiny_models import TEMPLATE, TOKENS

TOKEN_TYPES = [2, 3, 3, *[6] * 256, 1]
_POST = ("post_attention_norm", "post_ffw_norm")
_HEAD = ("attn_q_norm", "attn_k_norm")
_NORMS = {
    "gemma2": _POST,
    "gemma3": _POST + _HEAD,
    "qwen3": _HEAD,
    "bitnet": ("attn_sub_norm", "ffn_sub_norm"),
}


def write_transformer(
    path,
    arch="llama",
    *,
    kind="F32",
    dequantized=False,
    layers=2,
    width=256,
    hidden=512,
    heads=4,
    kv_heads=2,
    head=64,
    tied=False,
    keys=(),
    each_layer=(),
    tensors=(),
):
    """`kind` is a type, or a function from a matrix's name to one.

    With `dequantized` the file holds, as F32, exactly the values that the type would. `keys` are
    more of the architecture's keys. `each_layer` names more vectors, such as `attn_q.bias`, and
    `tensors` adds or replaces arrays by their full names. None leaves a key or a tensor out.
    """
    writer = gguf.GGUFWriter(path, arch)
    usual = {
        "context_length": 1024,
        "embedding_length": width,
        "feed_forward_length": hidden,
        "block_count": layers,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head,
        "attention.value_length": head,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    for key, value in (usual | dict(keys)).items():
        if value is not None:
            known = gguf.GGUFValueType.UINT32 if type(value) is int else None
            writer.add_key_value(
                f"{arch}.{key}", value, known or gguf.GGUFValueType.get_type(value)
            )
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_scores([0.0] * len(TOKENS))
    writer.add_token_types(TOKEN_TYPES)
    writer.add_chat_template(TEMPLATE)

    matrices = {
        "attn_q": (heads * head, width),
        "attn_k": (kv_heads * head, width),
        "attn_v": (kv_heads * head, width),
        "attn_output": (width, heads * head),
        "ffn_gate": (hidden, width),
        "ffn_up": (hidden, width),
        "ffn_down": (width, hidden),
    }
    layer = {f"{name}.weight": shape for name, shape in matrices.items()}
    for name in ("attn_norm", "ffn_norm", *_NORMS.get(arch, ())):
        layer[f"{name}.weight"] = (
            head if name in _HEAD else hidden if "ffn_sub" in name else width,
        )
    for name in each_layer:
        layer[name] = (1,) if name.endswith("scale") else matrices[name.removesuffix(".bias")][:1]
    shapes = {"token_embd.weight": (len(TOKENS), width), "output_norm.weight": (width,)}
    shapes |= {f"blk.{n}.{name}": shape for n in range(layers) for name, shape in layer.items()}
    if not (tied or arch.startswith(("gemma", "bitnet"))):
        shapes["output.weight"] = (len(TOKENS), width)
    rng = np.random.default_rng(0)
    arrays = {name: _draw(rng, name, shape) for name, shape in shapes.items()} | dict(tensors)
    for name, values in arrays.items():
        if values is not None:
            own = "F32" if values.ndim == 1 else kind(name) if callable(kind) else kind
            _add(writer, name, values, gguf.GGMLQuantizationType[own], dequantized)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _draw(rng, name, shape):
    values = rng.standard_normal(shape, np.float32)
    if len(shape) == 1:
        return values * 0.2 + (not name.endswith("bias"))
    # Blocks of unlike sizes, so that a scale taken from the wrong one shows.
    sizes = rng.uniform(0.3, 1.6, (shape[0], shape[1] // 16)).repeat(16, axis=1)
    return (values * sizes * shape[1] ** -0.5).astype(np.float32)


def _add(writer, name, values, kind, dequantized):
    block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    if kind.name != "F32":
        data = np.empty((len(values), values.shape[1] // block * block_bytes), np.uint8)
        quantize = llama._lib.ggml_quantize_chunk
        quantize.argtypes = [
            ctypes.c_int,
            *[ctypes.c_void_p] * 2,
            *[ctypes.c_int64] * 3,
            ctypes.c_void_p,
        ]
        quantize(kind, values.ctypes.data, data.ctypes.data, 0, *values.shape, None)
        if not dequantized:
            writer.add_tensor(name, data, raw_dtype=kind)
            return
        values = gguf.dequantize(data, kind)
    writer.add_tensor(name, values)
