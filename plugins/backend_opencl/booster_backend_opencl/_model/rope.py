"""The frequencies by which queries and keys turn, with linear, YaRN and Llama 3 scaling."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .architectures import Architecture
from .keys import Keys, unsupported


@dataclass(frozen=True, eq=False)
class Rope:
    frequencies: NDArray[np.float32]
    gain: float
    """On the turned values."""


def read_rope(
    keys: Keys, kind: Architecture, head: int, divisors: NDArray[np.float32] | None, *, window: bool
) -> Rope:
    """`divisors` is the file's tensor of them, which is how Llama 3's scaling is stored."""
    scaling = keys.get("rope.scaling.type", "linear")
    if scaling not in ("none", "linear", "yarn"):
        raise unsupported(f"a model with {scaling!r} RoPE scaling")
    base = keys.number("rope.freq_base", 10000, above=1)
    factor = keys.number("rope.scaling.factor", keys.number("rope.scale_linear", 1)) or 1
    factor = 1 if scaling == "none" else factor
    gain = keys.number("rope.scaling.attn_factor", 1)
    tuned = keys.number if kind.tunes_yarn else lambda key, default, above=0: default
    if window:
        own = kind.unscaled_window_rope
        base = keys.number("rope.freq_base_swa", 10000 if own else base, above=1)
        factor = 1 if own else factor

    pairs = np.arange(head // 2)
    frequencies = base ** (-2 * pairs / head) / (1 if divisors is None else divisors)
    if scaling != "yarn":
        return Rope((frequencies / factor).astype(np.float32), gain)

    def pair_that_turns(times: float) -> float:
        return head * math.log(original_context(keys) / (2 * math.pi * times)) / 2 / math.log(base)

    low = max(math.floor(pair_that_turns(tuned("rope.scaling.yarn_beta_fast", 32, above=0))), 0)
    high = math.ceil(pair_that_turns(tuned("rope.scaling.yarn_beta_slow", 1, above=0)))
    stretched = np.clip((pairs - low) / max(min(high, head - 1) - low, 0.001), 0, 1)
    frequencies *= 1 - stretched + stretched / factor
    growth = 0.1 * math.log(max(factor, 1))
    gain *= (1 + growth) / (1 + growth * tuned("rope.scaling.yarn_log_multiplier", 0))
    return Rope(frequencies.astype(np.float32), gain)


def original_context(keys: Keys) -> int:
    given = keys.count("rope.scaling.original_context_length", 0, least=0)
    return given or keys.count("context_length")
