"""Draws a token from a shortlist, with exactly the chances that the whole row would give.

The tokens that a shortlist leaves out are its tail. Their logits are unknown, but their weight in
all has bounds. So this is rejection sampling: draw from the listed tokens and the tail, and accept
the draw if top-p and min-p keep it. Only a draw that the bounds cannot settle needs the whole row.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from booster_core import Logits, Sampling, Shortlist

from .drawing import cumulative_sum, draw

_ROUNDING = 1e-4  # the share by which a backend's total weight may be off

Ids = NDArray[np.integer[Any]]


@dataclass
class Head:
    """The best tokens of a row. Weights are relative to the best token's."""

    tokens: Ids
    weights: Logits
    least_tail: float = 0.0
    most_tail: float = 0.0


def greedy(tokens: Ids, logits: Logits) -> int:
    """The best token. Among equal logits the lowest id wins, as in a whole row."""
    return int(min(tokens[logits == logits[logits.argmax()]].tolist()))


def top_k_head(tokens: Ids, logits: Logits, k: int, temperature: float) -> Head:
    """The k best tokens, which leave no tail. Among equal logits, lower ids win."""
    kept = (logits >= np.partition(logits, -k)[-k]).nonzero()[0]
    if len(kept) > k:
        kept = kept[np.lexsort((tokens[kept], -logits[kept]))[:k]]
    return Head(tokens[kept], _weights(logits[kept], temperature))


def whole_head(shortlist: Shortlist) -> Head:
    """All of a shortlist, where no bias or penalty applies."""
    weights = _weights(shortlist.logits, shortlist.temperature)
    tail = shortlist.total_weight - float(np.add.reduce(weights))
    error = _ROUNDING * shortlist.total_weight
    return Head(shortlist.tokens, weights, max(tail - error, 0), max(tail, 0) + error)


def lowered_head(
    shortlist: Shortlist, logits: Logits, floor: float, num_lowered: int, vocabulary_size: int
) -> Head:
    """The head after at most `num_lowered` tokens, listed or not, were made less likely.

    `logits` are the shortlist's new ones. Those that fell below `floor`, its lowest before, can no
    longer be ranked, and join the tail.
    """
    before, temperature = whole_head(shortlist), shortlist.temperature
    best = float(logits[logits.argmax()])
    best_before = float(shortlist.logits[shortlist.logits.argmax()])
    # Past this cap the bounds still hold, as the rounding error alone outweighs any vocabulary.
    scale = math.exp(min((best_before - best) / temperature, 50))
    floor_weight = math.exp((floor - best) / temperature)
    ranked = logits >= floor
    tokens = shortlist.tokens[ranked]
    most_tail = before.most_tail * scale + (len(logits) - len(tokens)) * floor_weight
    return Head(
        tokens,
        _weights(logits[ranked], temperature),
        least_tail=max(before.least_tail * scale - num_lowered * floor_weight, 0),
        most_tail=min(most_tail, vocabulary_size * floor_weight),
    )


def draw_from_head(
    head: Head, sampling: Sampling, rng: np.random.Generator
) -> tuple[int | None, bool]:
    """A token, or None for the tail, and whether it is accepted. If not, `settle` decides."""
    tokens, weights, tail = head.tokens, head.weights, head.most_tail
    cumulative = cumulative_sum(weights)
    listed, min_p = float(cumulative[-1]), sampling.min_p or 0
    # Top-p keeps a token if those that are heavier weigh less than a mass between these two.
    least_mass = most_mass = math.inf
    if sampling.top_p is not None and sampling.top_p < 1:
        least_mass = sampling.top_p * (listed + head.least_tail)
        most_mass = sampling.top_p * (listed + head.most_tail)
    if listed >= most_mass or (min_p and weights[weights.argmin()] < min_p):
        tail = 0  # none of it is kept

    while True:
        at = int(cumulative.searchsorted((1 - rng.random()) * (listed + tail)))
        if at == len(tokens):
            return None, False
        token, weight = int(tokens[at]), float(weights[at])
        if weight == 1 or (weight >= min_p and listed - weight < least_mass):
            return token, True
        heavier = weights > weight
        tokens, weights = tokens[heavier], weights[heavier]
        cumulative = cumulative_sum(weights)
        listed = float(cumulative[-1])
        if weight >= min_p and listed < most_mass:
            return token, listed < least_mass
        tail = 0  # the token is rejected, and so is all that is no heavier


def settle(
    head: Head, token: int | None, logits: Logits, sampling: Sampling, rng: np.random.Generator
) -> int | None:
    """Finish an open draw with the whole row. None means that it is rejected.

    Simply drawing anew would favour the listed tokens, as they would get two tries.
    """
    weights = _weights(logits, sampling.temperature or 1)
    if token is None:
        weights[head.tokens] = 0
        token, tail = draw(weights, rng)
        weights[head.tokens] = head.weights
        if rng.random() * head.most_tail >= tail:  # the bound gave the tail too much weight
            return None
    weight = weights[token]
    if weight < (sampling.min_p or 0):
        return None
    if sampling.top_p is not None and sampling.top_p < 1:
        heavier = (weights * (weights > weight)).sum()
        if heavier >= sampling.top_p * weights.sum():
            return None
    return token


def _weights(logits: Logits, temperature: float) -> Logits:
    weights: Logits = logits - logits[logits.argmax()]
    weights *= 1 / temperature
    return np.exp(weights, out=weights)
