"""The angles by which queries and keys turn, with linear, YaRN, Llama 3 and LongRoPE scaling."""

import math

import numpy as np
from numpy.typing import NDArray

from ..._graph.graph import Graph
from ..._graph.values import Value
from ..._model.keys import Keys, unsupported
from ..._model.tensors import Vector
from .heads import Heads

Doubles = NDArray[np.float64]


def rope_angles(
    g: Graph, heads: Heads, *, base: float | None = None, tunes_yarn: bool = False
) -> Value:
    """Scaled as the file says. With `tunes_yarn`, it may set YaRN's ramp and gain too."""
    keys = g.keys
    scaling = keys.get("rope.scaling.type", "linear")
    if scaling not in ("none", "linear", "yarn", "longrope"):
        raise unsupported(f"a model with {scaling!r} RoPE scaling")
    base = base or keys.number("rope.freq_base", 10000, above=1)
    factor = keys.number("rope.scaling.factor", keys.number("rope.scale_linear", 1)) or 1
    factor = 1 if scaling == "none" else factor
    gain = keys.number("rope.scaling.attn_factor", 1)
    frequencies = _frequencies(heads, base)
    if scaling == "yarn":
        stretched = _yarn_ramp(keys, heads.rotated, base, tunes_yarn)
        frequencies *= 1 - stretched + stretched / factor
        growth = 0.1 * math.log(max(factor, 1))
        damping = keys.number("rope.scaling.yarn_log_multiplier", 0) if tunes_yarn else 0
        gain *= (1 + growth) / (1 + growth * damping)
    else:
        frequencies /= factor

    # Llama 3's scaling and LongRoPE's are stored as tensors of divisors.
    if "rope_factors_long.weight" in g.tensors:
        g.short_rope_tokens = original_context(keys)
        short, long = (
            frequencies / g.tensors.floats(f"rope_factors_{kind}.weight", len(frequencies))
            for kind in ("short", "long")
        )
        return _angles(g, heads, short, gain, long)
    if "rope_freqs.weight" in g.tensors:
        frequencies /= g.tensors.floats("rope_freqs.weight", len(frequencies))
    return _angles(g, heads, frequencies, gain)


def window_base(g: Graph) -> float:
    """For models whose sliding-window layers share the others' RoPE, unless the file says."""
    return g.keys.number("rope.freq_base_swa", g.keys.get("rope.freq_base", 10000), above=1)


def unscaled_window_angles(g: Graph, heads: Heads) -> Value:
    """A layer that sees only a short window needs no scaling for long contexts."""
    base = g.keys.number("rope.freq_base_swa", 10000, above=1)
    gain = g.keys.number("rope.scaling.attn_factor", 1)
    return _angles(g, heads, _frequencies(heads, base), gain)


def original_context(keys: Keys) -> int:
    given = keys.count("rope.scaling.original_context_length", 0, least=0)
    return given or keys.count("context_length")


def _frequencies(heads: Heads, base: float) -> Doubles:
    return base ** (-2.0 * np.arange(heads.rotated // 2) / heads.rotated)


def _yarn_ramp(keys: Keys, rotated: int, base: float, tuned: bool) -> Doubles:
    """How far each pair is slowed: not at all if it turns often in the original context."""

    def pair_that_turns(key: str, usual: float) -> float:
        times = keys.number(f"rope.scaling.{key}", usual, above=0) if tuned else usual
        wavelengths = original_context(keys) / (2 * math.pi * times)
        return rotated * math.log(wavelengths) / 2 / math.log(base)

    low, high = pair_that_turns("yarn_beta_fast", 32), pair_that_turns("yarn_beta_slow", 1)
    if keys.get("rope.scaling.yarn_truncate", True):  # gpt-oss says no, which llama.cpp ignores
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, rotated - 1)
    return np.clip((np.arange(rotated // 2) - low) / max(high - low, 0.001), 0, 1)


def _angles(
    g: Graph, heads: Heads, frequencies: Doubles, gain: float, long: Doubles | None = None
) -> Value:
    def for_all_pairs(values: Doubles, rest: float = 0) -> Vector:
        padding = heads.padded_size // 2 - len(values)
        return np.pad(values, (0, padding), constant_values=rest).astype(np.float32)

    gains = for_all_pairs(np.full(len(frequencies), gain), rest=1)
    return g.angles(
        for_all_pairs(frequencies), gains, None if long is None else for_all_pairs(long)
    )
