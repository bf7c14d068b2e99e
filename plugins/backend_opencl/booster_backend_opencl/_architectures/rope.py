"""The rotation angles of RoPE, with linear, YaRN, Llama 3 and LongRoPE scaling."""

import math

import numpy as np
from numpy.typing import NDArray

from .._graph.graph import Graph
from .._graph.values import Value
from .._model.reader import Hparams, Vector, unsupported
from .attention import Heads

Doubles = NDArray[np.float64]


def rope_angles(
    g: Graph, heads: Heads, *, base: float | None = None, own_yarn: bool = False
) -> Value:
    """The angles, scaled as the file says. `own_yarn` also reads YaRN's ramp and gain from it."""
    hparams = g.hparams
    scaling = hparams.get("rope.scaling.type", "linear")
    if scaling not in ("none", "linear", "yarn", "longrope"):
        raise unsupported(f"a model with {scaling!r} RoPE scaling")
    base = base or hparams.number("rope.freq_base", 10000, above=1)
    factor = hparams.number("rope.scaling.factor", hparams.number("rope.scale_linear", 1)) or 1
    factor = 1 if scaling == "none" else factor
    gain = hparams.number("rope.scaling.attn_factor", 1)
    frequencies = _frequencies(heads, base)
    if scaling == "yarn":
        interpolation = _yarn_ramp(hparams, heads.rotated, base, own_yarn)
        frequencies *= 1 - interpolation + interpolation / factor
        growth = 0.1 * math.log(max(factor, 1))
        damping = hparams.number("rope.scaling.yarn_log_multiplier", 0) if own_yarn else 0
        gain *= (1 + growth) / (1 + growth * damping)
    else:
        frequencies /= factor

    # Llama 3's scaling and LongRoPE's are stored as tensors of divisors.
    if "rope_factors_long.weight" in g.tensors:
        g.short_rope_tokens = original_context(hparams)
        short, long = (
            frequencies / g.tensors.floats(f"rope_factors_{kind}.weight", len(frequencies))
            for kind in ("short", "long")
        )
        return _angles(g, heads, short, gain, long)
    if "rope_freqs.weight" in g.tensors:
        frequencies /= g.tensors.floats("rope_freqs.weight", len(frequencies))
    return _angles(g, heads, frequencies, gain)


def window_base(g: Graph) -> float:
    """The frequency base of sliding-window layers, which by default is that of the other layers."""
    return g.hparams.number("rope.freq_base_swa", g.hparams.get("rope.freq_base", 10000), above=1)


def unscaled_window_angles(g: Graph, heads: Heads) -> Value:
    """A layer that sees only a short window needs no scaling for long contexts."""
    base = g.hparams.number("rope.freq_base_swa", 10000, above=1)
    gain = g.hparams.number("rope.scaling.attn_factor", 1)
    return _angles(g, heads, _frequencies(heads, base), gain)


def original_context(hparams: Hparams) -> int:
    given = hparams.count("rope.scaling.original_context_length", 0, least=0)
    return given or hparams.count("context_length")


def _frequencies(heads: Heads, base: float) -> Doubles:
    return base ** (-2.0 * np.arange(heads.rotated // 2) / heads.rotated)


def _yarn_ramp(hparams: Hparams, rotated: int, base: float, tuned: bool) -> Doubles:
    """How much YaRN interpolates each pair: 0 for a fast frequency, and 1 for a slow one."""

    def pair_index(key: str, default: float) -> float:
        rotations = hparams.number(f"rope.scaling.{key}", default, above=0) if tuned else default
        wavelengths = original_context(hparams) / (2 * math.pi * rotations)
        return rotated * math.log(wavelengths) / 2 / math.log(base)

    low, high = pair_index("yarn_beta_fast", 32), pair_index("yarn_beta_slow", 1)
    if hparams.get("rope.scaling.yarn_truncate", True):  # gpt-oss says no, which llama.cpp ignores
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, rotated - 1)
    return np.clip((np.arange(rotated // 2) - low) / max(high - low, 0.001), 0, 1)


def _angles(
    g: Graph, heads: Heads, frequencies: Doubles, gain: float, long: Doubles | None = None
) -> Value:
    def pad(values: Doubles, rest: float = 0) -> Vector:
        padding = heads.padded_size // 2 - len(values)
        return np.pad(values, (0, padding), constant_values=rest).astype(np.float32)

    gains = pad(np.full(len(frequencies), gain), rest=1)
    return g.angles(pad(frequencies), gains, None if long is None else pad(long))
