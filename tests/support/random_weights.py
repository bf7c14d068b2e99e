"""Draws random weights, and stores them in any type that llama.cpp's quantizer writes."""

import ctypes
from functools import lru_cache

import gguf
import numpy as np

# The `gguf` package cannot read these two, so each has its number, block size and block bytes here.
_NEW_TYPES = {"Q1_0": (41, 128, 18), "Q2_0": (42, 64, 18)}
_ALWAYS_F32 = (
    ".bias",
    "ffn_gate_inp.weight",
    "ssm_conv1d.weight",
    "shortconv.conv.weight",
    "per_layer_model_proj.weight",
    "position_embd.weight",
    "token_types.weight",
    "cls.output.weight",
)


def draw(rng, name, shape):
    """Vectors lie near 1 and biases near 0, and a matrix keeps the size of what it multiplies."""
    values = rng.standard_normal(shape, np.float32)
    if len(shape) == 1 or name.endswith("bias"):
        return values * 0.2 + (not name.endswith("bias"))
    if shape[-1] % 16:
        return values * shape[-1] ** -0.5
    # Blocks of unlike sizes, so that a scale taken from the wrong one shows.
    sizes = rng.uniform(0.3, 1.6, (*shape[:-1], shape[-1] // 16)).repeat(16, axis=-1)
    return (values * sizes * shape[-1] ** -0.5).astype(np.float32)


def write_gguf(writer, arrays, kind, dequantized=False):
    """Add the arrays, with the matrices in the type `kind` or `kind(name)`, and finish the file."""
    for name, values in arrays.items():
        if values is None:
            continue
        if values.ndim == 1 or name.endswith(_ALWAYS_F32):
            writer.add_tensor(name, values)
        else:
            _add(writer, name, values, kind(name) if callable(kind) else kind, dequantized)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add(writer, name, values, kind, dequantized):
    if kind == "F32":
        writer.add_tensor(name, values)
        return
    data = _quantize(values.astype(np.float32).tobytes(), values.shape[-1], kind)
    if dequantized:
        writer.add_tensor(name, _dequantize(data, values.size, kind).reshape(values.shape))
    else:
        # The writer takes the shape of signed bytes as given, and so needs no table of types.
        writer.add_tensor(name, data.view(np.int8), values.shape, layout(kind)[0])


def layout(kind):
    """The number of a type, and the values and bytes in one of its blocks."""
    if kind in _NEW_TYPES:
        return _NEW_TYPES[kind]
    number = gguf.GGMLQuantizationType[kind]
    return number, *gguf.GGML_QUANT_SIZES[number]


def _library():
    """It is imported late, so that F32 models can be written where llama.cpp is not installed."""
    from booster_backend_llamacpp._native import llama

    return llama._lib


@lru_cache(maxsize=64)  # The IQ types are slow, and a file's dequantized twin needs them again.
def _quantize(floats, columns, kind):
    number, block, block_bytes = layout(kind)
    if columns % block:
        raise ValueError(f"{kind} cannot hold rows of {columns} values")
    rows = len(floats) // 4 // columns
    data = np.zeros((rows, columns // block * block_bytes), np.uint8)
    importance = np.ones(columns, np.float32)
    needs_importance = kind in ("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS")
    _library()["ggml_quantize_chunk"](
        int(number),
        floats,
        data.ctypes,
        *map(ctypes.c_int64, (0, rows, columns)),
        importance.ctypes if needs_importance else None,
    )
    return data


def _dequantize(data, count, kind):
    if kind not in _NEW_TYPES:
        return gguf.dequantize(data, gguf.GGMLQuantizationType[kind])
    values = np.empty(count, np.float32)
    _library()[f"dequantize_row_{kind.lower()}"](data.ctypes, values.ctypes, ctypes.c_int64(count))
    return values
