"""The weighted random draw that the samplers share."""

import numpy as np
from numpy.typing import NDArray

from booster_core import Logits

_DRAW_BLOCK = 256


def cumulative_sum(weights: Logits) -> NDArray[np.float64]:
    return np.add.accumulate(weights.astype(np.float64))


def draw(weights: Logits, rng: np.random.Generator) -> tuple[int, float]:
    """A random index, in proportion to its weight, and the total weight."""
    if len(weights) > 16 * _DRAW_BLOCK:  # a cumulative sum is slow, so first choose a block
        block, total = draw(np.add.reduceat(weights, np.arange(0, len(weights), _DRAW_BLOCK)), rng)
        start = block * _DRAW_BLOCK
        return start + draw(weights[start : start + _DRAW_BLOCK], rng)[0], total
    cumulative = cumulative_sum(weights)
    total = float(cumulative[-1])
    return int(cumulative.searchsorted((1 - rng.random()) * total)), total
