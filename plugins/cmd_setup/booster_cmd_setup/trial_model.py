"""Runs a tiny quantized Llama on a backend, and compares its logits with those that numpy gives.

Loading a backend proves little: a driver compiles its kernels, and a CPU meets its instructions,
only in a forward pass. Prefill and decode use different kernels, so the trial runs both.
"""

import itertools
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as WeightType
from numpy.typing import NDArray

from booster_core import Backend, BoosterError, ModelSettings, Span, load_backend
from booster_core._hooks.registry import Plugins
from booster_core.testing import _tiny_model as tiny

Array = NDArray[Any]

_TYPES = (WeightType.Q8_0, WeightType.Q4_0, WeightType.Q4_K, WeightType.Q6_K)
_TOKENS = list(range(3, 41))
# The RMS error as a share of the logits' spread. Quantized activations cause about 0.015.
_TOLERANCE = 0.1


def check_backend(plugins: Plugins, name: str, options: dict[str, Any], folder: Path) -> Backend:
    """Returns the loaded backend, or raises BoosterError if its logits are wrong."""
    path = folder / "trial.gguf"
    writer = _QuantizingWriter(path)
    tiny.add_sizes(writer, context=256)
    tiny.add_vocabulary(writer)
    tiny.write_weights(writer, [tiny.add_transformer(writer)] * tiny.LAYERS)
    expected = _reference_logits(writer.weights)

    settings = ModelSettings(model=str(path), backend=name, backend_options=options, context=256)
    backend = load_backend(settings, plugins=plugins)
    for step, start, end in (("prefill", 0, 37), ("decode", 37, 38)):
        (logits,) = backend.forward([Span(seq=0, start=start, tokens=_TOKENS[start:end], logits=1)])
        error = (logits - expected[end - 1]).std() / expected[end - 1].std()
        if not np.isfinite(error) or error > _TOLERANCE:
            raise BoosterError(
                f"it computes wrong numbers on {backend.device}: the logits of a {step} step are "
                f"off by {error:.2g} of their spread"
            )
    return backend


class _QuantizingWriter(gguf.GGUFWriter):
    """Stores the matrices in each of `_TYPES` in turn, and keeps the values that they stand for."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "llama")
        self.weights: dict[str, Array] = {}
        self._types = itertools.cycle(_TYPES)
        self._rng = np.random.default_rng(0)

    def add_tensor(self, name: str, tensor: Array, *_: Any, **__: Any) -> None:
        kind = next(self._types) if tensor.ndim > 1 else WeightType.F32
        if kind in (WeightType.Q4_K, WeightType.Q6_K):
            data = self._random_blocks(kind, len(tensor))  # gguf cannot quantize to these
        else:
            data = gguf.quantize(tensor, kind)
        self.weights[name.removesuffix(".weight")] = gguf.dequantize(data, kind)
        super().add_tensor(name, data, raw_dtype=kind)

    def _random_blocks(self, kind: WeightType, rows: int) -> Array:
        """One block for each row. The fp16 scales give weights near 0 with a spread of 1/16."""
        blocks = self._rng.integers(0, 256, (rows, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
        sizes = self._rng.uniform(1, 1.5, (rows, 1))
        if kind == WeightType.Q4_K:  # it begins with the scales of its steps and of its minimums
            blocks[:, :4] = (sizes * [2e-4, 15e-4]).astype("<f2").view(np.uint8)
        else:  # Q6_K ends with its scale
            blocks[:, -2:] = (sizes * 4e-5).astype("<f2").view(np.uint8)
        return blocks


def _reference_logits(weights: dict[str, Array]) -> Array:
    """Llama's forward pass, with a row of logits for each of `_TOKENS`."""
    count, head_size = len(_TOKENS), tiny.WIDTH // tiny.HEADS
    angles = np.outer(range(count), 10_000 ** (-np.arange(0, head_size, 2) / head_size))
    causal_mask = np.tri(count)

    def matmul(x: Array, name: str) -> Array:
        return np.asarray(x @ weights[name].T, np.float64)

    def rms_norm(x: Array, name: str) -> Array:
        return np.asarray(x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[name])

    def heads(x: Array) -> Array:
        """Split into heads, and repeat each KV head for the query heads that share it."""
        split = x.reshape(count, -1, head_size).swapaxes(0, 1)
        return split.repeat(tiny.HEADS // len(split), axis=0)

    def rope(x: Array) -> Array:
        return np.asarray(x.view(np.complex128) * np.exp(1j * angles)).view(np.float64)

    x = weights["token_embd"][_TOKENS]
    for layer in (f"blk.{n}" for n in range(tiny.LAYERS)):
        normed = rms_norm(x, f"{layer}.attn_norm")
        q, k, v = (heads(matmul(normed, f"{layer}.attn_{part}")) for part in "qkv")
        scores = np.exp(rope(q) @ rope(k).swapaxes(1, 2) / head_size**0.5) * causal_mask
        attended = scores / scores.sum(-1, keepdims=True) @ v
        x = x + matmul(attended.swapaxes(0, 1).reshape(count, -1), f"{layer}.attn_output")
        normed = rms_norm(x, f"{layer}.ffn_norm")
        gate, up = matmul(normed, f"{layer}.ffn_gate"), matmul(normed, f"{layer}.ffn_up")
        x = x + matmul(gate / (1 + np.exp(-gate)) * up, f"{layer}.ffn_down")
    return matmul(rms_norm(x, "output_norm"), "output")
