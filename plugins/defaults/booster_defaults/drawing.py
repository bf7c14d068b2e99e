"""What the built-in samplers share."""

import math

import numpy as np
from numpy.typing import NDArray

from booster_core._contracts.backend import Logits
from booster_core._contracts.errors import BoosterError

COLDEST = 1e-5  # below this temperature dividing overflows, and the best token wins anyway
_BLOCK = 256


def best_token(logits: Logits) -> int:
    best = int(logits.argmax())
    if not math.isfinite(logits[best]):
        raise BoosterError(
            "the model's output is not a number; its file or cache type may be unsuitable"
        )
    return best


def top_k(logits: Logits, k: int) -> NDArray[np.intp]:
    """Among equal logits, lower ids win."""
    # The k-th best of a sample is a floor for the k-th best of all.
    sample = logits[::16] if len(logits) >= 64 * k else logits
    tokens = np.flatnonzero(logits >= np.partition(sample, -k)[-k])
    values = logits[tokens]
    floor = np.partition(values, -k)[-k]
    return np.concatenate([tokens[values > floor], tokens[values == floor]])[:k]


def draw(weights: Logits, rng: np.random.Generator) -> tuple[int, float]:
    """An index, in proportion to its weight, and the total weight."""
    if len(weights) > 16 * _BLOCK:  # a running sum is slow, so first choose a block
        block, total = draw(np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK)), rng)
        start = block * _BLOCK
        return start + draw(weights[start : start + _BLOCK], rng)[0], total
    running = np.add.accumulate(weights, dtype=np.float64)
    total = float(running[-1])
    return int(running.searchsorted((1 - rng.random()) * total)), total
