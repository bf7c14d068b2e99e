"""The cuts that samplers make in a row of logits: top-k, top-p, min-p and typical.

A weight is a probability that is not normalized: the best token's weight is 1.
"""

import math

import numpy as np
from numpy.typing import NDArray

from booster_core import BoosterError, Logits, Sampling

MIN_TEMPERATURE = 1e-5  # below this dividing overflows, and the best token wins anyway
_SORT_AT_MOST = 4096

Tokens = NDArray[np.intp] | None
"""The ids that a list of weights stands for. None is the whole vocabulary."""


def truncate(tokens: Tokens, weights: Logits, sampling: Sampling) -> tuple[Tokens, Logits]:
    """The tokens that top-p, min-p and typical sampling keep, with their weights."""

    def keep(mask: NDArray[np.bool_]) -> None:
        nonlocal tokens, weights
        kept = np.flatnonzero(mask)
        tokens = kept if tokens is None else tokens[kept]
        weights = weights[kept]

    if sampling.top_p is not None and sampling.top_p < 1:
        total = float(weights.sum())
        # Even all together, tokens this light weigh less than what top-p leaves out.
        keep(weights >= min((1 - sampling.top_p) * total / len(weights), 1))
        keep(weights >= _cutoff(weights, weights, sampling.top_p * total))
    if sampling.min_p:
        keep(weights >= sampling.min_p)
    if sampling.typical_p is not None and sampling.typical_p < 1:
        keep(weights > 0)
        shares = weights / weights.sum()
        logs = np.log(weights)
        typicality = -np.abs(logs - (shares * logs).sum())
        keep(typicality >= _cutoff(typicality, shares, sampling.typical_p))
    return tokens, weights


def _cutoff(scores: Logits, weights: Logits, mass: float) -> float:
    """The score at which the weights, taken by falling score, add up to `mass`."""
    # Quickselect narrows the tokens down until they are few enough to sort.
    while len(scores) > _SORT_AT_MOST:
        pivot = np.median(scores[:: len(scores) // 63][:63])
        above = np.flatnonzero(scores > pivot)
        if len(above) and weights[above].sum() >= mass:
            side = above
        else:
            side = np.flatnonzero(scores < pivot)
            mass -= float(weights[scores >= pivot].sum())
            if mass <= 0 or not len(side):
                return float(pivot)
        scores, weights = scores[side], weights[side]
    order = np.argsort(scores)[::-1]
    reached = int(np.searchsorted(np.cumsum(weights[order], dtype=np.float64), mass))
    return float(scores[order[min(reached, len(order) - 1)]])


def best_token(logits: Logits) -> int:
    best = int(logits.argmax())
    if not math.isfinite(logits[best]):
        raise BoosterError(
            "the model's output is not a number; its file or cache type may be unsuitable"
        )
    return best


def top_k(logits: Logits, k: int) -> NDArray[np.intp]:
    """The ids of the k best tokens. Among equal logits, lower ids win."""
    # The k-th best of a sample is a floor for the k-th best of all.
    sample = logits[::16] if len(logits) >= 64 * k else logits
    tokens = np.flatnonzero(logits >= np.partition(sample, -k)[-k])
    values = logits[tokens]
    floor = np.partition(values, -k)[-k]
    return np.concatenate([tokens[values > floor], tokens[values == floor]])[:k]
